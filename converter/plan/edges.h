#ifndef TFLQ_CONVERTER_PLAN_EDGES_H_
#define TFLQ_CONVERTER_PLAN_EDGES_H_

#include <vector>

#include "converter/plan/plan.h"
#include "converter/plan/scale_groups.h"

namespace tflq {

inline constexpr int32_t kFloatEdge = -1;

// The scale group of each input and output, or kFloatEdge.
struct Ports {
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
};

struct GraphEdges {
  std::vector<Ports> nodes;
  Ports ends;
};

struct Edges {
  ScaleGroups groups;
  std::vector<GraphEdges> graphs;
};

// Puts every integer edge into a scale group. Groups spread forward and backward through
// same-scale operators, across subgraph boundaries and over the uses of a variable.
absl::StatusOr<Edges> GroupEdges(const CalibratedModel& calibrated, const Choices& choices,
                                 const PlanOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_EDGES_H_
