#include "runtime/decoding/call_graph.h"

#include "graph/edit.h"
#include "graph/replacement.h"
#include "runtime/decoding/short_caches.h"

namespace tflq {
namespace {

// Composites that nest could write a small file out to any size. Real calls have some ten thousand.
constexpr size_t kMostCallNodes = 1 << 20;

class CallWriter {
 public:
  CallWriter(const Model& model, const Limits& limits) : model_(model), limits_(limits) {}

  absl::StatusOr<CallGraph> Write(const DecoderCall& call) && {
    result_ = {.length = call.length, .window = call.window};
    for (const DecoderState& state : call.states)
      result_.states.push_back({.axis = state.axis, .local = state.local});
    // For each stage, a frame for each of its runs.
    std::vector<std::vector<Frame>> stages;
    for (const DecoderStage& stage : call.stages) {
      std::vector<Frame> runs(stage.repeats, FrameOf(stage.subgraph));
      for (size_t run = 0; run < runs.size(); ++run) {
        for (const DecoderInput& input : stage.inputs) {
          const int32_t tensor = Place(runs[run], input.tensor);
          if (input.supply == Supply::kHandedOn) {
            HandOn(stages[input.source], input.output, tensor);
          } else if (input.supply == Supply::kState) {
            result_.states[input.source].inputs.push_back(tensor);
          } else {
            const size_t source = input.supply == Supply::kRaw ? input.source : run;
            result_.inputs.push_back({input.supply, tensor, source});
          }
        }
        TFLQ_RETURN_IF_ERROR(WriteOut(runs[run], 0));
      }
      stages.push_back(std::move(runs));
    }
    for (size_t s = 0; s < call.states.size(); ++s)
      result_.states[s].output = Place(stages[call.states[s].stage][0], call.states[s].output);
    if (call.logits != kNoTensor) result_.logits = Place(stages[call.main][0], call.logits);
    return std::move(result_);
  }

 private:
  // One copy of a subgraph, with the place of each of its tensors that has one so far.
  struct Frame {
    int32_t subgraph = 0;
    std::vector<int32_t> places;
  };

  Frame FrameOf(int32_t subgraph) const {
    return {subgraph, std::vector(model_.subgraphs[subgraph].tensors.size(), kNoTensor)};
  }

  int32_t Add(Tensor tensor) {
    result_.tensor_sources.emplace_back();
    return AddTensor(result_.graph, std::move(tensor));
  }

  void Add(Node node, std::optional<NodeId> source) {
    if (source) result_.nodes.emplace(*source, result_.graph.nodes.size());
    result_.node_sources.push_back(source);
    result_.graph.nodes.push_back(std::move(node));
  }

  void Alias(Frame& frame, int32_t tensor, int32_t place) {
    frame.places[tensor] = place;
    result_.tensor_sources[place].push_back({frame.subgraph, tensor});
    result_.tensors.emplace(TensorId{frame.subgraph, tensor}, place);
  }

  int32_t Place(Frame& frame, int32_t tensor) {
    if (tensor == kNoTensor) return kNoTensor;
    if (frame.places[tensor] != kNoTensor) return frame.places[tensor];
    const Tensor& original = model_.subgraphs[frame.subgraph].tensors[tensor];
    const int32_t place = Add(original);
    Alias(frame, tensor, place);
    if (std::optional<BlockScales> blocks = original.quant.blocks) {
      blocks->scales = Place(frame, blocks->scales);
      blocks->zero_points = Place(frame, blocks->zero_points);
      result_.graph.tensors[place].quant.blocks = std::move(blocks);
    }
    return place;
  }

  int32_t AddJoint(Node node, Tensor output) {
    output.data = {};
    const int32_t place = node.outputs.emplace_back(Add(std::move(output)));
    Add(std::move(node), std::nullopt);
    return place;
  }

  // An engine hands bytes on as they are, so scales that differ show as errors here too.
  void HandOn(std::vector<Frame>& runs, int32_t output, int32_t input) {
    std::vector<int32_t> parts;
    for (Frame& run : runs) parts.push_back(Place(run, output));
    int32_t value = parts[0];
    const Tensor taken = result_.graph.tensors[input];
    if (parts.size() > 1) {
      Node join = MakeNode(OpCode::kConcatenation, parts);
      value = AddJoint(std::move(join), result_.graph.tensors[value]);
    }
    if (result_.graph.tensors[value].type != taken.type) {
      const OpCode code = taken.type == DType::kFloat32 ? OpCode::kDequantize : OpCode::kQuantize;
      value = AddJoint(MakeNode(code, {value}), taken);
    }
    const auto rank = static_cast<int32_t>(taken.shape.size());
    Node copy = MakeNode(OpCode::kReshape,
                         {value, Add(ConstantTensor("shape", DType::kInt32, {rank}, taken.shape))});
    copy.outputs = {input};
    Add(std::move(copy), std::nullopt);
  }

  absl::Status WriteOut(Frame& frame, int64_t depth) {
    const Subgraph& graph = model_.subgraphs[frame.subgraph];
    if (depth > limits_.subgraph_depth || result_.graph.nodes.size() > kMostCallNodes)
      return OverLimit("its composite operators nest too deeply, or are too many");
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      Node node = graph.nodes[n];
      for (int32_t& input : node.inputs) input = Place(frame, input);
      if (node.code == OpCode::kStablehloComposite) {
        TFLQ_RETURN_IF_ERROR(Annotate(WriteOutComposite(frame, node, depth), OpName(node)));
        continue;
      }
      for (int32_t& output : node.outputs) output = Place(frame, output);
      for (int32_t& inner : node.intermediates) inner = Place(frame, inner);
      Add(std::move(node), NodeId{frame.subgraph, n});
    }
    return absl::OkStatus();
  }

  // The node's inputs have their places already.
  absl::Status WriteOutComposite(Frame& frame, const Node& node, int64_t depth) {
    const std::vector<int32_t> called = CalledSubgraphs(node);
    TFLQ_ENSURE(called.size() == 1 && called[0] >= 0 && called[0] < model_.subgraphs.size(),
                "it has no decomposition");
    const Subgraph& body = model_.subgraphs[called[0]];
    TFLQ_ENSURE(body.inputs.size() == node.inputs.size() &&
                    body.outputs.size() == node.outputs.size() &&
                    std::ranges::count(node.inputs, kNoTensor) == 0,
                "its decomposition has other inputs or outputs");
    Frame inner = FrameOf(called[0]);
    for (size_t i = 0; i < body.inputs.size(); ++i) Alias(inner, body.inputs[i], node.inputs[i]);
    TFLQ_RETURN_IF_ERROR(WriteOut(inner, depth + 1));
    for (size_t i = 0; i < body.outputs.size(); ++i)
      Alias(frame, node.outputs[i], Place(inner, body.outputs[i]));
    return absl::OkStatus();
  }

  const Model& model_;
  const Limits& limits_;
  CallGraph result_;
};

}  // namespace

absl::StatusOr<CallGraph> MakeCallGraph(const Model& model, const DecoderCall& call,
                                        int64_t positions, const RuntimeOptions& runtime) {
  absl::StatusOr<CallGraph> graph = CallWriter(model, runtime.limits).Write(call);
  const absl::Status status = graph.ok() ? InferShapes(model, runtime, *graph) : graph.status();
  TFLQ_RETURN_IF_ERROR(Annotate(status, Cat("signature '", call.key(), "'")));
  ShortenCaches(model, positions, runtime, *graph);
  return graph;
}

}  // namespace tflq
