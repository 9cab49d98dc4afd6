#ifndef TFLQ_CONVERTER_CORE_CHOICE_H_
#define TFLQ_CONVERTER_CORE_CHOICE_H_

#include <string>
#include <vector>

#include "graph/precision.h"

namespace tflq {

// The form that is asked of one operator.
struct Choice {
  Precision precision = Precision::kInt8;
  int weight_bits = 8;
  bool per_channel = true;
  // Not 0: a scale for each block of so many weights along a row.
  int block_size = 0;
  // Smaller weights stay float in the forms that have float activations.
  int64_t min_weight_elements = 0;
  // Int8 activations with a zero point of 0.
  bool symmetric_activations = false;
  // Not 0: a layer with float activations has its inputs rotated, in groups of at most so many,
  // whether or not that seems to pay.
  int forced_rotation = 0;
  // Who asked, where it was not the mode: "--keep-float 'head'". Shown as the reason.
  std::string reason;

  friend bool operator==(const Choice&, const Choice&) = default;
};

// For each subgraph, for each node.
using Choices = std::vector<std::vector<Choice>>;

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_CHOICE_H_
