#include <numeric>

#include "converter/quantize/apply_plan.h"
#include "graph/edit.h"

namespace tflq {
namespace {

class PairInserter {
 public:
  explicit PairInserter(GraphEditor& editor)
      : editor_(editor), graph_(editor.graph()), latest_(graph_.tensors.size()) {
    std::iota(latest_.begin(), latest_.end(), 0);
  }

  void Insert(const GraphPlan& plan) {
    const auto count = static_cast<int32_t>(plan.nodes.size());
    const auto move_before = [&](int32_t id) { next_ = id < count ? id : -1; };
    move_before(0);
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const int32_t input = graph_.inputs[i];
      if (!plan.inputs[i].is_float()) {
        editor_.SetGraphInput(i, NewTensor(input, plan.inputs[i], ""));
        latest_[input] = Convert(input, graph_.inputs[i], {}, "_float");
      }
      KeepTrainedRounding(input);
    }
    for (int32_t id = 0; id < count; ++id) {
      editor_.Edit(id, [&](Node& node) {
        node.float_node = id;
        for (size_t i = 0; i < node.inputs.size(); ++i) {
          if (node.inputs[i] != kNoTensor)
            node.inputs[i] = Pair(node.inputs[i], plan.nodes[id].inputs[i]);
        }
      });
      move_before(id + 1);
      const std::vector<int32_t>& outputs = editor_.node(id).outputs;
      for (size_t i = 0; i < outputs.size(); ++i) {
        // The integer tensor inherits the name, since the float one will be gone.
        latest_[outputs[i]] = Pair(outputs[i], plan.nodes[id].outputs[i], /*inherit_name=*/true);
        KeepTrainedRounding(outputs[i]);
      }
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const int32_t output = graph_.outputs[i];
      const Encoding& encoding = plan.outputs[i];
      editor_.SetGraphOutput(i, encoding.is_float()
                                    ? latest_[output]
                                    : Convert(output, latest_[output], encoding, Suffix(encoding)));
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
    editor_.InsertBefore(next_, ConversionNode(from, result, to.type));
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

  GraphEditor& editor_;
  Subgraph& graph_;
  // Conversions go before this node.
  int32_t next_ = -1;
  // For each original tensor, the float tensor that its readers now take.
  std::vector<int32_t> latest_;
};

}  // namespace

void InsertPairs(const GraphPlan& plan, GraphEditor& editor) { PairInserter(editor).Insert(plan); }

}  // namespace tflq
