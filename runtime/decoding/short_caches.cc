#include "runtime/decoding/short_caches.h"

#include <algorithm>
#include <set>

#include "graph/edit.h"
#include "runtime/node_runner.h"

namespace tflq {
namespace {

// Of one length of cache.
class CacheShortener {
 public:
  CacheShortener(int32_t from, int32_t to, CallGraph& call) : from_(from), to_(to), call_(call) {}

  // False leaves the graph half changed.
  bool Shorten() {
    Subgraph& graph = call_.graph;
    const UseIndex uses(graph);
    std::vector<int32_t> open;
    for (const CallGraph::State& state : call_.states) {
      if (state.axis && graph.tensors[state.inputs[0]].shape[*state.axis] == from_)
        open.insert(open.end(), state.inputs.begin(), state.inputs.end());
    }
    std::set<int32_t> marked;
    const auto mark = [&](int32_t n) {
      if (n < 0 || !marked.insert(n).second) return;
      open.insert(open.end(), graph.nodes[n].inputs.begin(), graph.nodes[n].inputs.end());
      open.insert(open.end(), graph.nodes[n].outputs.begin(), graph.nodes[n].outputs.end());
    };
    std::set<int32_t> shortened;
    while (!open.empty()) {
      const int32_t t = open.back();
      open.pop_back();
      if (t == kNoTensor || graph.tensors[t].is_constant() || shortened.contains(t)) continue;
      Shape& shape = graph.tensors[t].shape;
      const int64_t long_axes =
          std::ranges::count_if(shape, [&](int32_t e) { return Short(e) != e; });
      if (long_axes > 1) return false;
      if (long_axes == 0) continue;
      shape = Short(shape);
      shortened.insert(t);
      mark(uses.producer[t]);
      for (const Use& use : uses.consumers[t]) mark(use.node);
    }
    return std::ranges::all_of(marked, [&](int32_t n) { return ShortenConstants(n); });
  }

 private:
  int32_t Short(int32_t extent) const {
    return extent == from_ || extent == int64_t{from_} + call_.length ? extent - from_ + to_
                                                                      : extent;
  }

  Shape Short(Shape extents) const {
    for (int32_t& extent : extents) extent = Short(extent);
    return extents;
  }

  // Other nodes may read the same constants, so it gets new ones.
  bool ShortenConstants(int32_t n) {
    constexpr int64_t kLongestShape = 8;
    for (int32_t& input : call_.graph.nodes[n].inputs) {
      if (input == kNoTensor || !call_.graph.tensors[input].is_constant()) continue;
      Tensor constant = call_.graph.tensors[input];
      if (const Shape shape = Short(constant.shape); shape != constant.shape) {
        if (TypeBits(constant.type) < 8 || constant.sparsity || constant.quant.per_channel())
          return false;
        constant.data = Bytes::Of(Cropped(constant.data.span(), constant.shape, shape));
        constant.shape = shape;
      } else if (constant.type == DType::kInt32 && constant.size() <= kLongestShape) {
        const std::span<const int32_t> extents = constant.data.As<int32_t>();
        constant.data = Bytes::Of(Short(Shape(extents.begin(), extents.end())));
      } else {
        continue;
      }
      input = AddTensor(call_.graph, std::move(constant));
      call_.tensor_sources.emplace_back();
    }
    return true;
  }

  int32_t from_;
  int32_t to_;
  CallGraph& call_;
};

void CopyCorner(std::span<const uint8_t> from, std::span<const int32_t> from_shape,
                std::span<uint8_t> to, std::span<const int32_t> to_shape) {
  if (from.empty() || to.empty()) return;
  if (from_shape.empty() || std::ranges::equal(from_shape.subspan(1), to_shape.subspan(1))) {
    std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
    return;
  }
  const size_t from_row = from.size() / from_shape[0], to_row = to.size() / to_shape[0];
  for (int32_t i = 0; i < std::min(from_shape[0], to_shape[0]); ++i) {
    CopyCorner(from.subspan(i * from_row, from_row), from_shape.subspan(1),
               to.subspan(i * to_row, to_row), to_shape.subspan(1));
  }
}

}  // namespace

std::vector<uint8_t> Cropped(std::span<const uint8_t> bytes, const Shape& from, const Shape& to) {
  std::vector<uint8_t> cropped(bytes.size() / std::max<int64_t>(NumElements(from), 1) *
                               NumElements(to));
  CopyCorner(bytes, from, cropped, to);
  return cropped;
}

absl::Status InferShapes(const Model& model, const RuntimeOptions& runtime, CallGraph& call) {
  Subgraph& graph = call.graph;
  std::vector<Slot> slots = MakeSlots(graph);
  for (const Node& node : graph.nodes) {
    TFLQ_ASSIGN_OR_RETURN(const PreparedNode prepared,
                          PrepareNode({model, graph, node, runtime}, slots, false));
    for (size_t i = 0; prepared.kernel && i < node.outputs.size(); ++i)
      graph.tensors[node.outputs[i]].shape = slots[node.outputs[i]].view.shape =
          prepared.output_shapes[i];
  }
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.is_constant()) continue;
    TFLQ_RETURN_IF_ERROR(
        Annotate(CheckShape(tensor.type, tensor.shape, runtime.limits), tensor.name));
  }
  for (const CallGraph::State& state : call.states) {
    for (const int32_t input : state.inputs) {
      TFLQ_ENSURE(graph.tensors[input].shape == graph.tensors[state.output].shape, "the state '",
                  graph.tensors[input].name, "' comes back with another shape");
    }
  }
  return absl::OkStatus();
}

void ShortenCaches(const Model& model, int64_t positions, const RuntimeOptions& runtime,
                   CallGraph& call) {
  std::set<int32_t> lengths;
  for (const CallGraph::State& state : call.states) {
    if (state.axis) lengths.insert(call.graph.tensors[state.inputs[0]].shape[*state.axis]);
  }
  for (const int32_t length : lengths) {
    if (length <= positions) continue;
    CallGraph shorter = call;
    if (CacheShortener(length, static_cast<int32_t>(positions), shorter).Shorten() &&
        InferShapes(model, runtime, shorter).ok() &&
        (call.logits == kNoTensor || shorter.BytesOf(call.logits) == call.BytesOf(call.logits))) {
      call = std::move(shorter);
    }
  }
}

}  // namespace tflq
