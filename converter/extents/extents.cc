#include "converter/extents/extents.h"

#include <algorithm>

#include "graph/pattern.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Of an int32 or int64 constant, with negative ones counted from the end. Empty for other tensors.
std::vector<int64_t> ListedAxes(const Tensor& list, size_t rank) {
  std::vector<int64_t> axes;
  if (list.type == DType::kInt32)
    axes.assign(list.data.As<int32_t>().begin(), list.data.As<int32_t>().end());
  if (list.type == DType::kInt64)
    axes.assign(list.data.As<int64_t>().begin(), list.data.As<int64_t>().end());
  for (int64_t& axis : axes) axis += axis < 0 ? static_cast<int64_t>(rank) : 0;
  return axes;
}

bool KeepsShape(const Node& node, const OpDef& def) {
  return def.flow == Flow::kElementwise || def.flow == Flow::kClamp ||
         def.flow == Flow::kRectifier || def.flow == Flow::kSoftmax ||
         def.flow == Flow::kConversion || def.broadcast_inputs != 0 || node.code == OpCode::kCast ||
         node.code == OpCode::kL2Normalization;
}

uint8_t CauseAt(const Tensor& tensor, size_t axis) {
  if (axis == 0 && tensor.shape.size() > 1) return Extents::kBatch;
  return tensor.open_shape()[axis] < 0 ? Extents::kDeclared : Extents::kSize;
}

}  // namespace

Extents::Extents(const Subgraph& graph, const RuntimeOptions& runtime)
    : graph_(graph), axes_(graph.tensors.size()) {
  AddSymbol({});
  for (const int32_t input : graph.inputs) {
    const Tensor& tensor = graph.tensors[input];
    axes_[input].clear();
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      const bool assumed = graph.assumes_input_shapes && tensor.open_shape()[axis] >= 0;
      axes_[input].push_back(assumed ? kFixed : AddSymbol({CauseAt(tensor, axis)}));
    }
  }
  for (const Node& node : graph.nodes) {
    const OpDef* def = FindOp(node, runtime);
    for (const int32_t output : node.outputs) {
      const Tensor& tensor = graph.tensors[output];
      Symbols axes =
          def == nullptr || node.input(0) == kNoTensor ? Symbols() : Follow(node, *def, tensor);
      axes_[output] =
          axes.size() == tensor.shape.size() ? std::move(axes) : FollowAny(node, tensor);
    }
  }
  Settle();
}

void Extents::Pin(int32_t tensor, size_t axis) {
  equal_.Join(kFixed, Of(tensor, axis));
  Settle();
}

int32_t Extents::Of(int32_t tensor, size_t axis) const {
  return tensor < axes_.size() && axis < axes_[tensor].size() ? axes_[tensor][axis] : kFixed;
}

int32_t Extents::AddSymbol(Symbol symbol) {
  symbols_.push_back(std::move(symbol));
  return equal_.Add();
}

int32_t Extents::FunctionOf(Symbols sources) {
  std::erase_if(sources, [&](int32_t source) { return equal_.Find(source) == kFixed; });
  return sources.empty() ? kFixed : AddSymbol({0, std::move(sources)});
}

void Extents::PinBatchBehind(Symbols open) {
  std::vector<bool> seen(symbols_.size());
  while (!open.empty()) {
    const int32_t id = open.back();
    open.pop_back();
    if (seen[id] || equal_.Find(id) == kFixed) continue;
    seen[id] = true;
    if (symbols_[id].cause == kBatch) equal_.Join(kFixed, id);
    open.insert(open.end(), symbols_[id].sources.begin(), symbols_[id].sources.end());
  }
}

// Gives a list of another length than the output's rank where it has no rule.
Extents::Symbols Extents::Follow(const Node& node, const OpDef& def, const Tensor& output) {
  const size_t rank = output.shape.size();
  const int32_t first = node.inputs[0];
  const size_t first_rank = graph_.tensors[first].shape.size();
  const bool has_list = node.input(1) != kNoTensor && graph_.tensors[node.inputs[1]].is_constant();
  if (def.flow == Flow::kShapeOnly) return Symbols(rank, kFixed);
  if (KeepsShape(node, def)) return FollowBroadcast(node.inputs, rank);
  if (IsReshape(node.code)) return FollowReshape(node, output);
  if (def.flow == Flow::kDotProduct || node.code == OpCode::kEmbeddingLookup)
    return FollowLayer(node, def, rank);
  Symbols axes;
  if (node.code == OpCode::kTranspose && has_list) {
    for (const int64_t axis : ListedAxes(graph_.tensors[node.inputs[1]], rank))
      axes.push_back(Of(first, axis));
  } else if (def.axes_input == 1 && has_list) {
    const std::vector<int64_t> reduced = ListedAxes(graph_.tensors[node.inputs[1]], first_rank);
    for (size_t axis = 0; axis < first_rank; ++axis) {
      const bool stays = std::ranges::count(reduced, axis) == 0;
      if (stays || rank == first_rank) axes.push_back(stays ? Of(first, axis) : kFixed);
    }
  } else if (node.code == OpCode::kGather && node.input(1) != kNoTensor &&
             node.options.Int("batch_dims") == 0) {
    const int64_t along = node.options.Int("axis");
    for (size_t axis = 0; axis < first_rank; ++axis) {
      const bool picked = axis == along || axis == along + first_rank;
      for (size_t i = 0; i < (picked ? graph_.tensors[node.inputs[1]].shape.size() : 1); ++i)
        axes.push_back(picked ? Of(node.inputs[1], i) : Of(first, axis));
    }
  } else if ((node.code == OpCode::kResizeBilinear ||
              node.code == OpCode::kResizeNearestNeighbor) &&
             has_list) {
    axes = {Of(first, 0), kFixed, kFixed, Of(first, 3)};
  }
  return axes;
}

// Leaves out the last `skipped` axes. An extent of 1 beside a larger one is taken to stay 1.
Extents::Symbols Extents::FollowBroadcast(std::span<const int32_t> operands, size_t rank,
                                          size_t skipped) {
  Symbols axes;
  for (size_t back = rank; back > skipped; --back) {
    Symbols spanning;
    Symbols single;
    for (const int32_t operand : operands) {
      if (operand == kNoTensor || graph_.tensors[operand].shape.size() < back) continue;
      const Shape& shape = graph_.tensors[operand].shape;
      (shape[shape.size() - back] == 1 ? single : spanning)
          .push_back(Of(operand, shape.size() - back));
    }
    for (const int32_t symbol : spanning) equal_.Join(spanning[0], symbol);
    std::erase(single, kFixed);
    axes.push_back(!spanning.empty()    ? spanning[0]
                   : single.size() == 1 ? single[0]
                                        : FunctionOf(single));
  }
  return axes;
}

Extents::Symbols Extents::FollowReshape(const Node& node, const Tensor& output) {
  Symbols axes = axes_[node.inputs[0]];
  const Shape& before = graph_.tensors[node.inputs[0]].shape;
  axes.resize(before.size(), kFixed);
  const Tensor* list = node.input(1) == kNoTensor ? nullptr : &graph_.tensors[node.inputs[1]];
  if (list != nullptr && !list->is_constant()) return {};
  if (node.code == OpCode::kExpandDims) {
    const std::vector<int64_t> place =
        list == nullptr ? std::vector<int64_t>() : ListedAxes(*list, axes.size() + 1);
    if (place.size() != 1 || place[0] < 0 || place[0] > std::ssize(axes)) return {};
    axes.insert(axes.begin() + place[0], kFixed);
    return axes;
  }
  if (node.code == OpCode::kSqueeze) {
    const std::vector<int64_t> listed = node.options.Ints("squeeze_dims");
    for (auto axis = std::ssize(before); axis-- > 0;) {
      const bool named =
          std::ranges::count(listed, axis) + std::ranges::count(listed, axis - std::ssize(before)) >
          0;
      if (named) equal_.Join(kFixed, axes[axis]);
      if (named || (listed.empty() && before[axis] == 1 &&
                    (axis > 0 || output.shape.empty() || output.shape[0] != 1)))
        axes.erase(axes.begin() + axis);
    }
    return axes;
  }
  const std::vector<int64_t> asked =
      list == nullptr ? node.options.Ints("new_shape") : ListedAxes(*list, 0);
  Symbols result;
  for (const int64_t extent : asked) result.push_back(extent < 0 ? FunctionOf(axes) : kFixed);
  if (std::ranges::count(asked, -1) > 0) return result;
  // The number of elements is fixed. No app trades one image of a batch for twice the size.
  PinBatchBehind(axes);
  std::erase_if(axes, [&](int32_t symbol) { return equal_.Find(symbol) == kFixed; });
  if (axes.size() == 1) equal_.Join(kFixed, axes[0]);
  return result;
}

Extents::Symbols Extents::FollowLayer(const Node& node, const OpDef& def, size_t rank) {
  const int32_t data = node.inputs[0];
  const int32_t weights = node.input(1);
  if (weights == kNoTensor) return {};
  const size_t data_rank = graph_.tensors[data].shape.size();
  const size_t weights_rank = graph_.tensors[weights].shape.size();
  Symbols axes = axes_[data];
  axes.resize(data_rank, kFixed);
  switch (def.weights.layout) {
    case WeightLayout::kConvolution:
    case WeightLayout::kDepthwise:
      if (data_rank != 4) return {};
      equal_.Join(kFixed, axes[3]);
      return {axes[0], FunctionOf({axes[1]}), FunctionOf({axes[2]}), kFixed};
    case WeightLayout::kDense:
      if (data_rank == 0 || weights_rank != 2) return {};
      if (graph_.tensors[data].shape.back() == graph_.tensors[weights].shape.back())
        equal_.Join(axes.back(), Of(weights, 1));
      if (rank != data_rank) return {FunctionOf(axes), Of(weights, 0)};
      axes.back() = Of(weights, 0);
      return axes;
    case WeightLayout::kMatrix: {
      if (data_rank < 2 || weights_rank < 2) return {};
      const size_t left = node.options.Bool("adj_x") ? 1 : 0;
      const size_t right = node.options.Bool("adj_y") ? 1 : 0;
      equal_.Join(Of(data, data_rank - 1 - left), Of(weights, weights_rank - 2 + right));
      axes = FollowBroadcast(node.inputs, rank, 2);
      axes.insert(axes.end(),
                  {Of(data, data_rank - 2 + left), Of(weights, weights_rank - 1 - right)});
      return axes;
    }
    case WeightLayout::kTransposed:
      return graph_.tensors[data].is_constant() && node.code == OpCode::kTransposeConv
                 ? Symbols(rank, kFixed)
                 : Symbols();
    case WeightLayout::kTable:
      axes.resize(rank, kFixed);
      return axes;
    default:
      return {};
  }
}

// An axis follows the same axis of inputs of the same rank. Of other inputs, the first axis follows
// the first, and the rest follow all others.
Extents::Symbols Extents::FollowAny(const Node& node, const Tensor& output) {
  const size_t rank = output.shape.size();
  std::vector<Symbols> sources(rank);
  bool shape_is_computed = false;
  for (const int32_t input : node.inputs) {
    if (input == kNoTensor) continue;
    const Tensor& tensor = graph_.tensors[input];
    shape_is_computed |= !tensor.is_constant() && !tensor.quant.quantized() &&
                         tensor.shape.size() <= 1 &&
                         (tensor.type == DType::kInt32 || tensor.type == DType::kInt64);
    for (size_t from = 0; from < tensor.shape.size(); ++from) {
      for (size_t to = 0; to < rank; ++to) {
        const bool follows =
            tensor.shape.size() == rank
                ? to == from
                : (to == 0) == (from == 0) || tensor.shape.size() == 1 || rank == 1;
        if (follows) sources[to].push_back(Of(input, from));
      }
    }
  }
  // Only the file can tell what depends on values. Some exporters mark only the inputs.
  const auto is_open = [&](int32_t t) { return !graph_.tensors[t].shape_signature.empty(); };
  const bool unknown = shape_is_computed && output.shape_signature.empty() &&
                       std::ranges::any_of(graph_.inputs, is_open);
  Symbols axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const bool declared = output.open_shape()[axis] < 0;
    if (declared || unknown) {
      axes.push_back(AddSymbol({declared ? CauseAt(output, axis) : uint8_t{kDeclared}}));
    } else {
      axes.push_back(shape_is_computed && !output.shape_signature.empty() && IsReshape(node.code)
                         ? AddSymbol({kSize})
                         : FunctionOf(sources[axis]));
    }
  }
  return axes;
}

// Fixing and causes both spread forward, and backward through equal symbols.
void Extents::Settle() {
  const auto is_fixed = [&](int32_t symbol) { return equal_.Find(symbol) == kFixed; };
  for (bool changed = true; std::exchange(changed, false);) {
    for (int32_t id = 0; id < symbols_.size(); ++id) {
      if (symbols_[id].cause != 0 || is_fixed(id) ||
          !std::ranges::all_of(symbols_[id].sources, is_fixed))
        continue;
      equal_.Join(kFixed, id);
      changed = true;
    }
  }
  causes_.assign(symbols_.size(), 0);
  for (bool changed = true; std::exchange(changed, false);) {
    for (int32_t id = 0; id < symbols_.size(); ++id) {
      if (is_fixed(id)) continue;
      uint8_t causes = causes_[equal_.Find(id)] | symbols_[id].cause;
      for (const int32_t source : symbols_[id].sources) causes |= causes_[equal_.Find(source)];
      changed |= std::exchange(causes_[equal_.Find(id)], causes) != causes;
    }
  }
}

absl::StatusOr<int64_t> MarkFreeExtents(Model& model, RewriteContext& context) {
  for (Subgraph& graph : model.subgraphs) {
    graph.assumes_input_shapes &= !context.static_shapes;
    if (context.static_shapes) continue;
    Extents extents(graph, context.runtime);
    for (int32_t t = 0; t < graph.tensors.size(); ++t) {
      Tensor& tensor = graph.tensors[t];
      Shape open = tensor.open_shape();
      for (size_t axis = 0; axis < std::min<size_t>(open.size(), 32); ++axis) {
        const uint8_t causes = extents.CausesOf(t, axis);
        if (causes == 0 || open[axis] < 0) continue;
        tensor.undeclared_axes |= 1U << axis;
        if (causes != Extents::kSize) open[axis] = -1;
      }
      if (open != tensor.open_shape()) tensor.shape_signature = std::move(open);
    }
  }
  return 0;
}

void RestoreDeclaredExtents(Model& model) {
  for (Subgraph& graph : model.subgraphs) {
    for (Tensor& tensor : graph.tensors) {
      const uint32_t undeclared = std::exchange(tensor.undeclared_axes, 0);
      if (undeclared == 0 || tensor.shape_signature.empty()) continue;
      for (size_t axis = 0; axis < std::min<size_t>(tensor.shape.size(), 32); ++axis) {
        if ((undeclared >> axis & 1) != 0) tensor.shape_signature[axis] = tensor.shape[axis];
      }
      if (tensor.shape_signature == tensor.shape) tensor.shape_signature.clear();
    }
  }
}

}  // namespace tflq
