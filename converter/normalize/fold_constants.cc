#include <algorithm>
#include <cmath>
#include <utility>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/query.h"
#include "runtime/node_runner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A result may be this much larger than the constants it comes from.
constexpr int64_t kMostGrowth = 16 << 10;

// A custom kernel may resize its outputs, and a variable has whichever shape was last written.
bool HasShapeFromValues(const Node& node, const OpDef& def) {
  return def.shape_from_values || def.flow == Flow::kVariable || node.code == OpCode::kCustom;
}

// Working out shapes means preparing every kernel, which most models can do without.
bool NeedsShapes(const Subgraph& graph, const RuntimeOptions& options) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return FindOp(node, options)->flow == Flow::kShapeOnly || node.code == OpCode::kTile ||
           node.code == OpCode::kZerosLike || node.code == OpCode::kBroadcastTo;
  });
}

Bytes RoundedToGrid(const Tensor& values, const TrainedParams& grid) {
  const QuantParams& quant = grid.quant;
  const int64_t run = quant.per_channel()
                          ? NumElements(std::span(values.shape).subspan(quant.axis + 1))
                          : values.size();
  const IntegerBounds bounds = BoundsOf(grid.type);
  std::vector<float> rounded(values.data.As<float>().begin(), values.data.As<float>().end());
  for (size_t start = 0; start < rounded.size(); start += run) {
    const size_t channel = start / run % quant.scale.size();
    const float scale = quant.scale[channel];
    const Range steps = {static_cast<float>(bounds.lo - quant.zero_point[channel]),
                         static_cast<float>(bounds.hi - quant.zero_point[channel])};
    for (float& value : std::span(rounded).subspan(start, run)) {
      value = scale * steps.Clamp(std::round(value / scale));
    }
  }
  return Bytes::Of(std::move(rounded));
}

// The grid of a constant after a copy, where it still has one.
std::optional<TrainedParams> GridAfterCopy(const Subgraph& graph, const Node& node,
                                           const OpDef& def) {
  const std::vector<int32_t> data = DataInputs(node, def);
  if (def.flow != Flow::kCopy || data.size() != 1) return std::nullopt;
  std::optional<TrainedParams> grid = graph.tensors[data[0]].trained;
  if (!grid || !grid->quant.per_channel()) return grid;
  if (node.code != OpCode::kTranspose || graph.tensors[node.inputs[1]].type != DType::kInt32) {
    return std::nullopt;
  }
  const std::span<const int32_t> order = graph.tensors[node.inputs[1]].data.As<int32_t>();
  const auto found = std::ranges::find(order, grid->quant.axis);
  if (found == order.end()) return std::nullopt;
  grid->quant.axis = static_cast<int32_t>(found - order.begin());
  return grid;
}

class Folder {
 public:
  // `bytes_left` bounds the results of all folds together, and so the time that they take.
  Folder(const Model& model, Subgraph& graph, const RewriteContext& context, int64_t& bytes_left)
      : model_(model),
        graph_(graph),
        options_(context.runtime),
        fixed_subgraphs_(context.fixed_subgraphs),
        bytes_left_(bytes_left),
        editor_(graph),
        slots_(MakeSlots(graph)),
        fixed_(graph.tensors.size()) {}

  std::vector<bool> TakeFixedShapes() { return std::move(fixed_); }

  // Returns the number of nodes that were folded.
  int64_t Run(bool infer_shapes) {
    for (int32_t t = 0; t < graph_.tensors.size(); ++t) {
      const Tensor& tensor = graph_.tensors[t];
      const bool ranked = tensor.has_rank || !tensor.shape.empty();
      fixed_[t] = IsKnown(t) || (infer_shapes && editor_.producer(t) < 0 && ranked &&
                                 tensor.shape_signature.empty());
    }
    return ApplyRule(editor_, [&](int32_t id) {
      if (Fold(editor_.node(id))) editor_.Erase(id);
      return editor_.erased(id);
    });
  }

 private:
  bool IsKnown(int32_t t) const {
    if (t == kNoTensor || graph_.tensors[t].is_constant()) return true;
    return editor_.producer(t) < 0 && !editor_.is_input(t) && graph_.tensors[t].size() == 0;
  }

  // Returns whether the node's outputs are constants now.
  bool Fold(const Node& node) {
    const OpDef& def = *FindOp(node, options_);
    // The ends of a graph stay computed, as its callers expect.
    const bool may_fold =
        !def.stateful && !node.outputs.empty() &&
        std::ranges::none_of(node.outputs, [&](int32_t t) { return editor_.is_output(t); });
    if (IsIdentity(graph_, node)) return FoldIdentity(node, may_fold);
    if (def.flow == Flow::kCall) FixResults(node, def);
    if (HasShapeFromValues(node, def) || !InferShapes(node) || !may_fold) return false;
    if (node.code == OpCode::kZerosLike) return FoldZeros(node);
    const bool known = def.flow == Flow::kShapeOnly ||
                       std::ranges::all_of(node.inputs, [&](int32_t t) { return IsKnown(t); });
    graph_.assumes_input_shapes |= node.code == OpCode::kShape && !IsKnown(node.inputs[0]);
    return known && Afford(node) && Evaluate(node, def);
  }

  void FixResults(const Node& call, const OpDef& def) {
    const std::vector<int32_t> callees = CalledSubgraphs(call);
    if (callees.empty()) return;
    const Subgraph& callee = model_.subgraphs[callees.back()];
    const std::vector<int32_t>& ends =
        def.control == Control::kLoop ? callee.inputs : callee.outputs;
    if (!fixed_subgraphs_.contains(callee.origin) || ends.size() != call.outputs.size()) return;
    for (size_t i = 0; i < ends.size(); ++i) Fix(call.outputs[i], callee.tensors[ends[i]].shape);
  }

  bool FoldZeros(const Node& node) {
    if (!Afford(node)) return false;
    graph_.assumes_input_shapes |= !IsKnown(node.inputs[0]);
    const Tensor& output = graph_.tensors[node.outputs[0]];
    SetData(node.outputs[0], Bytes::Of(std::vector<uint8_t>(ByteSize(output.type, output.size()))));
    return true;
  }

  bool FoldIdentity(const Node& node, bool may_fold) {
    const Tensor& input = graph_.tensors[node.inputs[0]];
    Tensor& output = graph_.tensors[node.outputs[0]];
    // Scales along an axis only make sense for the shape that they came with.
    if (output.trained && output.trained->quant.per_channel() && output.shape != input.shape) {
      return false;
    }
    if (fixed_[node.inputs[0]]) Fix(node.outputs[0], input.shape);
    if (!may_fold || !input.is_constant() || input.sparsity || input.quant.blocks) return false;
    if (!output.trained) {
      output.trained = input.trained;
      output.quant = input.quant;
      SetData(node.outputs[0], input.data);
      return true;
    }
    if (!Afford(node)) return false;
    SetData(node.outputs[0], RoundedToGrid(input, *output.trained));
    // Values on a narrower grid lie on the int8 one of the same scale.
    if (TypeBits(output.trained->type) < 8) output.trained->type = DType::kInt8;
    return true;
  }

  // A node that cannot be prepared stays as it is: the interpreter reports it if it is needed.
  bool InferShapes(const Node& node) {
    if (!std::ranges::all_of(node.inputs, [&](int32_t t) { return t == kNoTensor || fixed_[t]; })) {
      return false;
    }
    const absl::StatusOr<PreparedNode> prepared =
        PrepareNode({model_, graph_, node, options_}, slots_, /*values_known=*/false);
    if (!prepared.ok() || !prepared->kernel || prepared->used_values) return false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Tensor& output = graph_.tensors[node.outputs[i]];
      const Shape& shape = prepared->output_shapes[i];
      if (shape != output.shape && (output.quant.per_channel() || output.quant.blocks))
        return false;
      Fix(node.outputs[i], shape);
    }
    return true;
  }

  bool Afford(const Node& node) {
    int64_t growth = 0;
    int64_t bytes = 0;
    for (const int32_t t : node.outputs) {
      const Tensor& output = graph_.tensors[t];
      // A file cannot mark an empty tensor as a constant.
      if (output.size() == 0 || output.type == DType::kResource) return false;
      bytes += ByteSize(output.type, output.size());
      growth += output.size();
    }
    for (const int32_t t : node.inputs) {
      if (t != kNoTensor && IsKnown(t)) growth -= graph_.tensors[t].size();
    }
    if (growth > kMostGrowth / int64_t{sizeof(float)} || bytes > bytes_left_) return false;
    bytes_left_ -= bytes;
    return true;
  }

  bool Evaluate(const Node& node, const OpDef& def) {
    // An operator that reads only shapes gets one byte in place of its input's values.
    std::vector<Array> stand_ins;
    std::vector<const Array*> inputs;
    stand_ins.reserve(node.inputs.size());
    for (const int32_t t : node.inputs) {
      if (!IsKnown(t)) stand_ins.push_back({graph_.tensors[t].type, graph_.tensors[t].shape, {0}});
      inputs.push_back(IsKnown(t) ? nullptr : &stand_ins.back());
    }
    absl::StatusOr<std::vector<Array>> results =
        EvaluateNode({model_, graph_, node, options_}, inputs);
    if (!results.ok()) return false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if ((*results)[i].shape != graph_.tensors[node.outputs[i]].shape) return false;
    }
    const Bytes first = node.input(0) == kNoTensor ? Bytes() : graph_.tensors[node.inputs[0]].data;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Tensor& output = graph_.tensors[node.outputs[i]];
      std::vector<uint8_t>& bytes = (*results)[i].bytes;
      if (!output.trained) output.trained = GridAfterCopy(graph_, node, def);
      const bool same = !first.empty() && output.type == graph_.tensors[node.inputs[0]].type &&
                        std::ranges::equal(bytes, first.span());
      SetData(node.outputs[i], same ? first : Bytes::Of(std::move(bytes)));
    }
    return true;
  }

  void Fix(int32_t t, const Shape& shape) {
    Tensor& tensor = graph_.tensors[t];
    if (tensor.shape != shape) tensor.shape_signature.clear();
    tensor.shape = slots_[t].view.shape = shape;
    fixed_[t] = true;
  }

  void SetData(int32_t t, Bytes data) {
    Tensor& tensor = graph_.tensors[t];
    tensor.data = std::move(data);
    tensor.shape_signature.clear();
    slots_[t].view.data = const_cast<uint8_t*>(tensor.data.data());
  }

  const Model& model_;
  Subgraph& graph_;
  const RuntimeOptions& options_;
  const std::set<int32_t>& fixed_subgraphs_;
  int64_t& bytes_left_;
  GraphEditor editor_;
  std::vector<Slot> slots_;
  std::vector<bool> fixed_;
};

// Returns whether there were any.
bool DropShapeSignatures(Subgraph& graph) {
  bool any = false;
  for (Tensor& tensor : graph.tensors) any |= !std::exchange(tensor.shape_signature, {}).empty();
  return any;
}

}  // namespace

RewriteCount FoldConstants(Model& model, RewriteContext& context) {
  // A caller decides the shapes of a subgraph's inputs, whatever the file says of them.
  std::vector<bool> called(model.subgraphs.size());
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      for (const int32_t callee : CalledSubgraphs(node)) called[callee] = true;
    }
  }
  int64_t bytes_left = 8 * ConstantBytes(model) + (64 << 20);
  int64_t folded = 0;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    Subgraph& graph = model.subgraphs[s];
    const bool dropped = context.static_shapes && DropShapeSignatures(graph);
    const bool infer_shapes =
        called[s] ? context.fixed_subgraphs.contains(graph.origin)
                  : dropped || context.infer_all_shapes || NeedsShapes(graph, context.runtime);
    Folder folder(model, graph, context, bytes_left);
    folded += folder.Run(infer_shapes);
    context.fixed_shapes.push_back(folder.TakeFixedShapes());
  }
  return folded;
}

}  // namespace tflq
