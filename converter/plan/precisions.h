#ifndef TFLQ_CONVERTER_PLAN_PRECISIONS_H_
#define TFLQ_CONVERTER_PLAN_PRECISIONS_H_

#include "converter/plan/plan.h"

namespace tflq {

// Gives each node the form that was asked for, or the nearest that its operator, the target and
// the data allow, with the reason.
absl::StatusOr<Choices> ChoosePrecisions(const Evidence& evidence, const Choices& wanted,
                                         const PlanOptions& options);

inline Choice InFloat(std::string reason) {
  return {.precision = Precision::kFloat, .reason = std::move(reason)};
}

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_PRECISIONS_H_
