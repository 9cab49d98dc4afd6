#ifndef TFLQ_CONVERTER_PLAN_WEIGHT_SETS_H_
#define TFLQ_CONVERTER_PLAN_WEIGHT_SETS_H_

#include <optional>
#include <vector>

#include "converter/core/weights.h"
#include "converter/plan/plan.h"
#include "graph/model.h"

namespace tflq {

// Weights that are stored once, with all the nodes that read them. A model's signatures usually
// share their weights, and a language model's table of embeddings is often its last layer too.
struct WeightSet {
  // The float constant of the first reader.
  const Tensor* weights = nullptr;
  WeightGrouping grouping;
  // In the float model, and in its order.
  std::vector<NodeId> readers;
  // Of a set with one scale: the scale, where an integer lookup among its readers fixes that.
  std::optional<float> fixed_scale = {};
};

// All the weights that a plan makes integers. Readers are in one set if their weights have equal
// values and are to have the same form.
std::vector<WeightSet> FindWeightSets(const Model& model, const Choices& choices,
                                      const RuntimeOptions& runtime);
// Also has the int8 lookups that can read a set's bytes as they are.
std::vector<WeightSet> FindWeightSets(const Model& model, const Plan& plan,
                                      const RuntimeOptions& runtime);

// The position of a reader's weights or table.
int WeightsOperand(const OpDef& def);
// The table of a node that looks up whole rows of a float constant, or null.
const Tensor* TableOf(const Subgraph& graph, const Node& node);
bool HaveEqualValues(const Tensor& a, const Tensor& b);

// For each scale of a set, the least at which the bias of every reader fits its accumulator.
std::vector<float> LeastScales(const Model& model, const Plan& plan, const WeightSet& set,
                               const RuntimeOptions& runtime);

// A node's constant bias in float; empty without one.
std::span<const float> FloatBias(const Subgraph& graph, const Node& node, const OpDef& def);

// How a planned layer reads its data.
const Encoding& DataEncoding(const NodePlan& plan, const OpDef& def);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_WEIGHT_SETS_H_
