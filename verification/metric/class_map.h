#ifndef TFLQ_VERIFICATION_METRIC_CLASS_MAP_H_
#define TFLQ_VERIFICATION_METRIC_CLASS_MAP_H_

#include <map>
#include <span>
#include <string>

#include "calibration/labels.h"

namespace tflq {

// From the categories of labelled boxes to the model's classes.
struct ClassMap {
  // To a category that is not here, `offset` is added.
  std::map<int32_t, int32_t> classes;
  int64_t offset = 0;

  int64_t operator()(int32_t category) const {
    const auto found = classes.find(category);
    return found == classes.end() ? category + offset : found->second;
  }
};

// `classes` is 0 and `names` is empty where the model does not tell. An offset overrides all else.
ClassMap MapCategories(const Labels& labels, int32_t classes, std::span<const std::string> names,
                       int32_t offset);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_METRIC_CLASS_MAP_H_
