#include "converter/targets/target.h"

namespace tflq {

std::string TargetObstacle(Target, const Subgraph& graph, const Node& node, const OpDef& def,
                           const Choice& choice) {
  const Support form = choice.precision == Precision::kInt8      ? kInt8
                       : choice.precision == Precision::kInt16   ? kInt16
                       : choice.precision == Precision::kDynamic ? kDynamic
                                                                 : kFloat;
  if ((def.litert & form) == 0)
    return Cat("it has no ", PrecisionName(choice.precision), " kernel");
  return def.obstacle != nullptr ? def.obstacle(graph, node, form, Runtime::kLiteRt) : "";
}

absl::Status CheckTarget(Target, const Model&, const RuntimeOptions&) { return absl::OkStatus(); }

}  // namespace tflq
