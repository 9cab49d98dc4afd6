#ifndef TFLQ_CONVERTER_PLAN_HAZARDS_H_
#define TFLQ_CONVERTER_PLAN_HAZARDS_H_

#include <string>
#include <vector>

#include "converter/plan/crossings.h"
#include "converter/plan/plan.h"

namespace tflq {

// A place where integers would break a model rather than blur it. A figure on calibration data
// need not show it, so it is found from the graph and its ranges.
struct Hazard {
  // The operators that avoid it by staying in float.
  std::vector<NodeId> nodes;
  // A clause that names the tensor.
  std::string reason;
  // Only activations are at risk, so layers among the nodes may keep their narrow weights.
  bool layers_are_dynamic = false;
};

// Each has at least one node that `choices` makes integer.
std::vector<Hazard> FindHazards(const CalibratedModel& calibrated, const Choices& choices,
                                const RuntimeOptions& runtime);

// Whether a tensor of this range has a mask such as -1e9 beside real values, all of which would
// then fall into one step.
bool HoldsMask(Range range);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_HAZARDS_H_
