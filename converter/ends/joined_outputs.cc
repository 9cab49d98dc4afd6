#include "converter/ends/joined_outputs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "converter/normalize/common.h"
#include "graph/pattern.h"
#include "runtime/node_runner.h"
#include "runtime/registry.h"
#include "verification/parts.h"

namespace tflq {
namespace {

// As far as FindParts looks.
constexpr int kMostCutDepth = 24;

int64_t ElementsAfter(const Shape& shape, size_t axis) {
  return NumElements(std::span(shape).subspan(axis + 1));
}

// The lengths of the runs of indices along an axis within which the parts do not change.
std::vector<int32_t> RunsAlong(const std::vector<int32_t>& part_of, const Shape& shape,
                               size_t axis) {
  const int64_t stride = ElementsAfter(shape, axis);
  std::vector<bool> changes(shape[axis]);
  for (int64_t i = 0; i < std::ssize(part_of); ++i) {
    const int64_t index = i / stride % shape[axis];
    if (index == 0 || part_of[i] != part_of[i - stride]) changes[index] = true;
  }
  std::vector<int32_t> runs;
  for (const bool starts : changes) ++(starts ? runs.emplace_back() : runs.back());
  return runs;
}

// The indices from `begin` up to `end` along one axis of a tensor.
struct Band {
  int32_t tensor = kNoTensor;
  int32_t axis = 0;
  int32_t begin = 0;
  int32_t end = 0;

  Band In(int32_t other, int64_t its_axis) const {
    return {other, static_cast<int32_t>(its_axis), begin, end};
  }
};

// Moves a slice up through copies and elementwise operators, to where its values are made.
class BandCutter {
 public:
  BandCutter(const Model& model, Subgraph& graph, const RuntimeOptions& runtime)
      : model_(model), graph_(graph), runtime_(runtime), uses_(graph), places_(graph.nodes.size()) {
    std::iota(places_.begin(), places_.end(), 0);
  }

  // A slice of a joined tensor may feed operators that no band passes, such as a softmax. It takes
  // its values from before the join too, so that the joined tensor is not needed any more.
  void Finish() {
    std::set<std::pair<int32_t, int32_t>> joined;
    for (const auto& [band, apart] : cut_) {
      if (apart) joined.emplace(std::get<0>(band), std::get<1>(band));
    }
    std::map<int32_t, int32_t> sources;
    for (const auto& [tensor, axis] : joined) {
      for (const Use use : uses_.consumers[tensor]) {
        const std::vector<int32_t> outputs = graph_.nodes[use.node].outputs;
        const Shape shape = outputs.size() == 1 ? graph_.tensors[outputs[0]].shape : Shape();
        if (shape.size() != graph_.tensors[tensor].shape.size() ||
            shape[axis] >= graph_.tensors[tensor].shape[axis])
          continue;
        if (const auto apart = Apart({outputs[0], axis, 0, shape[axis]}, 0))
          sources[use.node] = *apart;
      }
    }
    for (const auto& [n, source] : sources) {
      Node copy = Identity(source);
      copy.outputs = graph_.nodes[n].outputs;
      graph_.nodes[n] = std::move(copy);
    }
    std::multimap<int32_t, Node> ordered;
    for (size_t n = 0; n < places_.size(); ++n) ordered.emplace(places_[n], graph_.nodes[n]);
    graph_.nodes.clear();
    for (auto& [place, node] : ordered) graph_.nodes.push_back(std::move(node));
  }

  int32_t Cut(const Band& band, int depth = 0) {
    const std::optional<int32_t> apart = Apart(band, depth);
    if (apart || band.end - band.begin == graph_.tensors[band.tensor].shape[band.axis])
      return apart.value_or(band.tensor);
    Shape first(graph_.tensors[band.tensor].shape.size()), sizes(first.size(), -1);
    first[band.axis] = band.begin;
    sizes[band.axis] = band.end - band.begin;
    return Emit(band,
                MakeNode(OpCode::kSlice, {band.tensor, Ints(band, first), Ints(band, sizes)}));
  }

 private:
  // Empty if the band's values share no tensor with unlike ones on their way.
  std::optional<int32_t> Apart(const Band& band, int depth) {
    const int32_t producer = uses_.producer[band.tensor];
    if (producer < 0 || depth == kMostCutDepth ||
        graph_.tensors[band.tensor].open_shape()[band.axis] < 0)
      return std::nullopt;
    const std::tuple key = {band.tensor, band.axis, band.begin, band.end};
    if (const auto found = cut_.find(key); found != cut_.end()) return found->second;
    const Node node = graph_.nodes[producer];
    const OpDef* def = FindOp(node, runtime_);
    if (def == nullptr) return std::nullopt;
    const bool by_element = def->broadcast_inputs != 0 || def->flow == Flow::kElementwise ||
                            def->flow == Flow::kClamp || def->flow == Flow::kRectifier;
    return cut_[key] = node.code == OpCode::kConcatenation ? FromJoin(band, node, depth + 1)
                       : by_element                        ? FromElementwise(band, node, depth + 1)
                       : def->flow == Flow::kCopy          ? FromCopy(band, node, *def, depth + 1)
                                                           : std::nullopt;
  }

  std::optional<int32_t> FromJoin(const Band& band, Node node, int depth) {
    const int64_t rank = std::ssize(graph_.tensors[band.tensor].shape);
    const auto has_rank = [&](int32_t t) { return std::ssize(graph_.tensors[t].shape) == rank; };
    if (!std::ranges::all_of(node.inputs, has_rank)) return std::nullopt;
    if ((node.options.Int("axis") + rank) % rank != band.axis)
      return FromElementwise(band, node, depth);
    int32_t at = 0;
    for (const int32_t input : std::exchange(node.inputs, {})) {
      const int32_t extent = graph_.tensors[input].shape[band.axis];
      const Band own = {input, band.axis, std::max(band.begin - at, 0),
                        std::min(band.end - at, extent)};
      if (own.begin < own.end) node.inputs.push_back(Cut(own, depth));
      at += extent;
    }
    const bool is_idle = node.inputs.size() == 1 && FusedActivation(node) == Activation::kNone;
    return is_idle ? node.inputs[0] : Emit(band, node);
  }

  // A factor for each index makes unlike values too, as when only boxes are scaled to pixels.
  std::optional<int32_t> FromElementwise(const Band& band, Node node, int depth) {
    const Shape shape = graph_.tensors[band.tensor].shape;
    std::map<size_t, Band> operands;
    bool separates = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Shape own = graph_.tensors[node.inputs[i]].shape;
      const int64_t axis = band.axis + std::ssize(own) - std::ssize(shape);
      if (axis < 0 || own[axis] != shape[band.axis]) continue;
      operands[i] = band.In(node.inputs[i], axis);
      separates |= Apart(operands[i], depth) ||
                   (node.code == OpCode::kMul && own[axis] > band.end - band.begin &&
                    NumElements(own) == own[axis] && own != shape);
    }
    if (!separates) return std::nullopt;
    for (const auto& [i, operand] : operands) node.inputs[i] = Cut(operand, depth);
    return Emit(band, node);
  }

  std::optional<int32_t> FromCopy(const Band& band, Node node, const OpDef& def, int depth) {
    const std::vector<int32_t> data = DataInputs(node, def);
    if (data.size() != 1) return std::nullopt;
    const Tensor output = graph_.tensors[band.tensor];
    const Shape from = graph_.tensors[data[0]].shape;
    std::optional<int32_t> source;
    if (node.code == OpCode::kTranspose) {
      const Tensor& order = graph_.tensors[node.inputs[1]];
      if (order.type != DType::kInt32 || order.data.As<int32_t>().size() != output.shape.size())
        return std::nullopt;
      const int32_t axis = order.data.As<int32_t>()[band.axis];
      if (axis >= 0 && axis < std::ssize(from)) source = Apart(band.In(data[0], axis), depth);
    } else if (IsReshape(node.code)) {
      Shape extents = output.open_shape();
      // The file may leave an extent open here without declaring it.
      if (node.code == OpCode::kReshape && node.input(1) != kNoTensor &&
          graph_.tensors[node.inputs[1]].type == DType::kInt32) {
        const std::span<const int32_t> stated = graph_.tensors[node.inputs[1]].data.As<int32_t>();
        if (stated.size() == extents.size()) extents.assign(stated.begin(), stated.end());
      }
      extents[band.axis] = band.end - band.begin;
      for (size_t axis = 0; axis < from.size() && std::ranges::count(extents, -1) < 2; ++axis) {
        if (!source && from[axis] == output.shape[band.axis] &&
            ElementsAfter(from, axis) == ElementsAfter(output.shape, band.axis))
          source = Apart(band.In(data[0], static_cast<int64_t>(axis)), depth);
      }
      if (source) node = MakeNode(OpCode::kReshape, {*source, Ints(band, extents)});
    } else if (const std::optional<int32_t> offset = OffsetOfSlice(band, node, data[0])) {
      return Apart({data[0], band.axis, band.begin + *offset, band.end + *offset}, depth);
    }
    if (!source) return std::nullopt;
    node.inputs[0] = *source;
    return Emit(band, node);
  }

  // Where the band's tensor starts in `source`, if the node does no more than cut it out of that
  // along the band's axis. Running the node on the elements' numbers shows it.
  std::optional<int32_t> OffsetOfSlice(const Band& band, const Node& node, int32_t source) const {
    const Shape& shape = graph_.tensors[band.tensor].shape;
    Shape from = graph_.tensors[source].shape;
    if (from.size() != shape.size() || NumElements(from) > (1 << 24)) return std::nullopt;
    Array numbers;
    numbers.Reset(DType::kFloat32, from);
    float next = 1;
    for (float& number : numbers.As<float>()) number = next++;
    const int64_t extent = std::exchange(from[band.axis], shape[band.axis]);
    std::vector<const Array*> inputs;
    for (const int32_t t : node.inputs) inputs.push_back(t == source ? &numbers : nullptr);
    const auto moved = MoveLabels({model_, graph_, node, runtime_}, inputs);
    if (from != shape || !moved.ok()) return std::nullopt;
    const std::span<const float> got =
        (*moved)[std::ranges::find(node.outputs, band.tensor) - node.outputs.begin()].As<float>();
    const int64_t stride = ElementsAfter(shape, band.axis), run = stride * shape[band.axis];
    const int64_t offset = got.empty() ? -1 : (static_cast<int64_t>(got[0]) - 1) / stride;
    for (int64_t i = 0; i < std::ssize(got); ++i) {
      const int64_t place = (i / run * extent + offset) * stride + i % run;
      if (got[i] != static_cast<float>(place + 1)) return std::nullopt;
    }
    return offset < 0 ? std::nullopt : std::optional(static_cast<int32_t>(offset));
  }

  std::string NameOf(const Band& band) const {
    return Cat(graph_.tensors[band.tensor].name, "/", band.begin, ":", band.end);
  }

  int32_t Ints(const Band& band, const Shape& values) {
    return AddTensor(graph_, ConstantTensor(NameOf(band) + "/extents", DType::kInt32,
                                            {static_cast<int32_t>(values.size())}, values));
  }

  int32_t Emit(const Band& band, Node node) {
    const Tensor& whole = graph_.tensors[band.tensor];
    Tensor part = TensorLike(whole, NameOf(band), whole.type, whole.quant);
    part.shape[band.axis] = band.end - band.begin;
    if (!part.shape_signature.empty()) part.shape_signature[band.axis] = part.shape[band.axis];
    node.outputs = {AddTensor(graph_, std::move(part))};
    places_.push_back(uses_.producer[band.tensor]);
    return graph_.nodes.emplace_back(std::move(node)).outputs[0];
  }

  const Model& model_;
  Subgraph& graph_;
  const RuntimeOptions& runtime_;
  // Of the graph as it was given. Bands are only taken of its tensors.
  const UseIndex uses_;
  // For each node, the given one after which it runs.
  std::vector<int32_t> places_;
  std::map<std::tuple<int32_t, int32_t, int32_t, int32_t>, std::optional<int32_t>> cut_;
};

}  // namespace

std::optional<SplitOutput> SplitJoinedOutput(const Entry& entry, const NamedTensor& output,
                                             const RuntimeOptions& runtime, Model& model) {
  const OutputParts found = FindParts(model, entry.subgraph, output.tensor, runtime);
  Subgraph& graph = model.subgraphs[entry.subgraph];
  const Tensor whole = graph.tensors[output.tensor];
  SplitOutput split = {entry.key, output.name};
  // A detector also joins its levels, along the longer axis of its boxes. Those hold like values.
  for (int32_t axis = 0; axis < std::ssize(whole.shape) && found.names.size() > 1; ++axis) {
    std::vector<int32_t> runs = RunsAlong(found.part_of, whole.shape, axis);
    if (runs.size() < 2 || whole.open_shape()[axis] < 0 ||
        (!split.extents.empty() && whole.shape[axis] > whole.shape[split.axis]))
      continue;
    split.axis = axis;
    split.extents = std::move(runs);
  }
  if (split.extents.empty()) return std::nullopt;
  BandCutter cutter(model, graph, runtime);
  std::vector<int32_t> bands;
  for (int32_t at = 0; const int32_t extent : split.extents) {
    bands.push_back(cutter.Cut({output.tensor, split.axis, at, at + extent}));
    at += extent;
  }
  cutter.Finish();
  std::vector<NamedTensor> parts;
  for (const int32_t band : bands) {
    // The band may be a tensor of the file, which keeps its name.
    Node& copy = graph.nodes.emplace_back(Identity(band));
    const std::string name = split.PartName(parts.size());
    copy.outputs = {AddTensor(graph, TensorLike(graph.tensors[band], name, whole.type))};
    parts.push_back({name, copy.outputs[0]});
  }
  ReplaceOutputs(entry, {&output, 1}, parts, model);
  return split;
}

}  // namespace tflq
