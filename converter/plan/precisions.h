#ifndef TFLQ_CONVERTER_PLAN_PRECISIONS_H_
#define TFLQ_CONVERTER_PLAN_PRECISIONS_H_

#include <string>
#include <vector>

#include "converter/plan/plan.h"
#include "graph/query.h"

namespace tflq {

// Gives each node the form that was asked for, or the nearest that its operator, the target and
// the data allow, with the reason.
absl::StatusOr<Choices> ChoosePrecisions(const CalibratedModel& calibrated, const Choices& wanted,
                                         const PlanOptions& options);

// The steps of ChoosePrecisions.

// Looks at one node alone.
absl::StatusOr<Choice> SupportedChoice(const CalibratedModel& calibrated,
                                       const PlanOptions& options, const UseIndex& uses, NodeId id,
                                       Choice wanted);
// A table that is also a dense layer's weights takes one form in both, so that it is stored once,
// unless different ones were asked for.
absl::Status AgreeOnTiedTables(const CalibratedModel& calibrated, const Choices& wanted,
                               const PlanOptions& options, Choices& choices);
// All callers of a subgraph, and all nodes that touch a variable, must have one precision.
void AgreeAcrossCrossings(const Model& model, const RuntimeOptions& runtime, Choices& choices);
// Copies that touch float operators and no integer one would gain nothing but two conversions.
void KeepIdleCopiesInFloat(const Subgraph& graph, const RuntimeOptions& runtime,
                           std::vector<Choice>& choices);

inline Choice InFloat(std::string reason) {
  return {.precision = Precision::kFloat, .reason = std::move(reason)};
}

// A float constant that is large enough to be worth a conversion after the operator that reads it.
inline bool IsLargeConstant(const Tensor& tensor) {
  constexpr int64_t kLeastElements = 1024;
  return tensor.type == DType::kFloat32 && tensor.is_constant() && tensor.size() >= kLeastElements;
}

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_PRECISIONS_H_
