#include <numeric>

#include "converter/quantize/apply_plan.h"
#include "graph/edit.h"

namespace tflq {
namespace {

class PairInserter {
 public:
  explicit PairInserter(Subgraph& graph) : graph_(graph), latest_(graph.tensors.size()) {
    std::iota(latest_.begin(), latest_.end(), 0);
  }

  void Insert(const GraphPlan& plan) {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const int32_t input = graph_.inputs[i];
      if (!plan.inputs[i].is_float()) {
        graph_.inputs[i] = NewTensor(input, plan.inputs[i], "");
        latest_[input] = Convert(input, graph_.inputs[i], {}, "_float");
      }
      KeepTrainedRounding(input);
    }
    for (int32_t n = 0; n < nodes.size(); ++n) {
      Node& node = nodes[n];
      node.origin = n;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != kNoTensor)
          node.inputs[i] = Pair(node.inputs[i], plan.nodes[n].inputs[i]);
      }
      graph_.nodes.push_back(node);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        // The integer tensor inherits the name, since the float one will be gone.
        latest_[node.outputs[i]] =
            Pair(node.outputs[i], plan.nodes[n].outputs[i], /*inherit_name=*/true);
        KeepTrainedRounding(node.outputs[i]);
      }
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const int32_t output = graph_.outputs[i];
      const Encoding& encoding = plan.outputs[i];
      graph_.outputs[i] = encoding.is_float()
                              ? latest_[output]
                              : Convert(output, latest_[output], encoding, Suffix(encoding));
    }
  }

 private:
  static std::string Suffix(const Encoding& encoding) { return Cat("_", TypeName(encoding.type)); }

  int32_t NewTensor(int32_t original, const Encoding& encoding, const std::string& suffix) {
    const Tensor& like = graph_.tensors[original];
    return AddTensor(
        graph_, TensorLike(like, like.name + suffix, encoding.type,
                           encoding.is_float() ? QuantParams() : QuantParams::Of(encoding.params)));
  }

  int32_t Convert(int32_t original, int32_t from, const Encoding& to, const std::string& suffix) {
    const int32_t result = NewTensor(original, to, suffix);
    graph_.nodes.push_back(ConversionNode(from, result, to.type));
    return result;
  }

  // The float tensor that holds the values of `original` after a round trip through `encoding`.
  int32_t Pair(int32_t original, const Encoding& encoding, bool inherit_name = false) {
    if (encoding.is_float()) return latest_[original];
    const bool plain = inherit_name || graph_.tensors[original].is_constant();
    const int32_t stored =
        Convert(original, latest_[original], encoding, plain ? "" : Suffix(encoding));
    return Convert(original, stored, {}, "_float");
  }

  void KeepTrainedRounding(int32_t original) {
    if (const std::optional<Encoding> trained = TrainedEncoding(graph_.tensors[original])) {
      latest_[original] = Pair(original, *trained);
    }
  }

  Subgraph& graph_;
  // For each original tensor, the float tensor that its readers now take.
  std::vector<int32_t> latest_;
};

}  // namespace

void InsertPairs(const GraphPlan& plan, Subgraph& graph) { PairInserter(graph).Insert(plan); }

}  // namespace tflq
