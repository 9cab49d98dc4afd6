#include "converter/ends/leading_normalization.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/normalize/common.h"
#include "graph/constants.h"
#include "graph/pattern.h"

namespace tflq {
namespace {

// Bounds the memory for an input whose stated shape is absurd.
constexpr int64_t kMostFollowedElements = 1 << 24;

std::vector<int64_t> DenseStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

// Where an element of a tensor with this shape comes from, if its source has these strides.
int64_t SourceIndex(int64_t element, const Shape& shape, const std::vector<int64_t>& strides) {
  int64_t index = 0;
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis])
    index += element % shape[axis] * strides[axis];
  return index;
}

// Follows each element of an input, and keeps what has become of it: gain * x + offset.
class AffineTracer {
 public:
  AffineTracer(const Subgraph& graph, int32_t input)
      : graph_(graph),
        uses_(graph),
        current_(input),
        shape_(graph.tensors[input].shape),
        source_(NumElements(shape_)),
        gain_(source_.size(), 1),
        offset_(source_.size()) {
    std::iota(source_.begin(), source_.end(), 0);
  }

  // Returns the nodes that scale or shift.
  std::vector<int32_t> Follow() {
    std::vector<int32_t> nodes;
    while (!uses_.is_output[current_]) {
      std::vector<Use> readers = uses_.consumers[current_];
      std::erase_if(readers,
                    [&](Use use) { return graph_.nodes[use.node].code == OpCode::kShape; });
      if (readers.size() != 1) break;
      const Node& node = graph_.nodes[readers[0].node];
      if (node.outputs.size() != 1 || graph_.tensors[node.outputs[0]].type != DType::kFloat32 ||
          graph_.tensors[node.outputs[0]].size() != std::ssize(source_)) {
        break;
      }
      if (Apply(node, readers[0].operand)) {
        nodes.push_back(readers[0].node);
      } else if (readers[0].operand != 0 || !(IsReshape(node.code) || Transpose(node))) {
        break;
      }
      current_ = node.outputs[0];
    }
    return nodes;
  }

  LiftedInput Constants() const {
    const std::vector<int64_t> strides = DenseStrides(shape_);
    LiftedInput lifted = {.shape = Shape(shape_.size(), 1)};
    int64_t run = 1;
    std::optional<size_t> first;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (!VariesAlong(strides[axis], shape_[axis])) continue;
      first = first.value_or(axis);
      std::copy(shape_.begin() + *first, shape_.begin() + axis + 1, lifted.shape.begin() + *first);
      run = strides[axis];
    }
    for (int64_t channel = 0; channel < NumElements(lifted.shape); ++channel) {
      // Adding zero gives a mean of -0 its usual sign.
      lifted.mean.push_back(static_cast<float>(-offset_[channel * run] / gain_[channel * run]) +
                            0.0f);
      lifted.std.push_back(static_cast<float>(1 / gain_[channel * run]));
    }
    return lifted;
  }

 private:
  bool VariesAlong(int64_t stride, int32_t extent) const {
    for (int64_t i = 0; i < std::ssize(gain_); ++i) {
      if (i / stride % extent > 0 &&
          (gain_[i] != gain_[i - stride] || offset_[i] != offset_[i - stride]))
        return true;
    }
    return false;
  }

  // Also of one that is stored narrow. Empty for a computed tensor.
  std::vector<float> ConstantValues(int32_t t) const {
    if (const int32_t n = uses_.producer[t]; n >= 0 && graph_.nodes[n].code == OpCode::kDequantize)
      t = graph_.nodes[n].input(0);
    if (t == kNoTensor || !graph_.tensors[t].is_constant()) return {};
    return RealValues(graph_, graph_.tensors[t]).value_or(std::vector<float>());
  }

  bool Apply(const Node& node, int operand) {
    using enum OpCode;
    const bool scales = node.code == kMul || (node.code == kDiv && operand == 0);
    if ((!scales && node.code != kAdd && node.code != kSub) || node.inputs.size() != 2 ||
        node.inputs[1 - operand] == kNoTensor || FusedActivation(node) != Activation::kNone) {
      return false;
    }
    const Shape& shape = graph_.tensors[current_].shape;
    Shape own = graph_.tensors[node.inputs[1 - operand]].shape;
    const std::vector<float> values = ConstantValues(node.inputs[1 - operand]);
    const auto usable = [&](float v) { return scales ? std::isnormal(v) : std::isfinite(v); };
    if (values.empty() || std::ssize(values) != NumElements(own) || own.size() > shape.size() ||
        !std::ranges::all_of(values, usable)) {
      return false;
    }
    // What follows a step by channels and has more values, such as a position's embedding, stays.
    if (channels_ > 1 && values.size() > channels_) return false;
    own.insert(own.begin(), shape.size() - own.size(), 1);
    std::vector<int64_t> strides = DenseStrides(own);
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis] == 1) strides[axis] = 0;
      if (own[axis] != 1 && own[axis] != shape[axis]) return false;
    }
    channels_ = std::max(channels_, values.size());
    for (int64_t i = 0; i < std::ssize(source_); ++i) {
      const double value = values[SourceIndex(i, shape, strides)];
      const bool subtracts = node.code == kSub;
      const double factor = node.code == kDiv           ? 1 / value
                            : scales                    ? value
                            : subtracts && operand == 1 ? -1
                                                        : 1;
      const double term = scales ? 0 : subtracts && operand == 0 ? -value : value;
      gain_[source_[i]] *= factor;
      offset_[source_[i]] = offset_[source_[i]] * factor + term;
    }
    return true;
  }

  bool Transpose(const Node& node) {
    if (node.code != OpCode::kTranspose || node.input(1) == kNoTensor) return false;
    const Tensor& order = graph_.tensors[node.inputs[1]];
    const Shape& from = graph_.tensors[current_].shape;
    Shape axes(from.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (order.type != DType::kInt32 || !std::ranges::is_permutation(order.data.As<int32_t>(), axes))
      return false;
    Shape shape;
    std::vector<int64_t> strides;
    for (const int32_t axis : order.data.As<int32_t>()) {
      shape.push_back(from[axis]);
      strides.push_back(DenseStrides(from)[axis]);
    }
    const std::vector<int32_t> before = source_;
    for (int64_t i = 0; i < std::ssize(source_); ++i)
      source_[i] = before[SourceIndex(i, shape, strides)];
    return true;
  }

  const Subgraph& graph_;
  UseIndex uses_;
  int32_t current_;
  // Of the input.
  Shape shape_;
  // For each element of the current tensor, that of the input.
  std::vector<int32_t> source_;
  std::vector<double> gain_;
  std::vector<double> offset_;
  size_t channels_ = 0;
};

}  // namespace

std::optional<LeadingNormalization> FindLeadingNormalization(const Model& model, const Entry& entry,
                                                             size_t position) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  const int32_t t = entry.inputs[position].tensor;
  const Tensor& input = graph.tensors[t];
  if (input.type != DType::kFloat32 || input.size() == 0 || input.size() > kMostFollowedElements)
    return std::nullopt;
  AffineTracer tracer(graph, t);
  LeadingNormalization found = {.nodes = tracer.Follow()};
  if (found.nodes.empty()) return std::nullopt;
  found.constants = tracer.Constants();
  found.constants.signature = entry.key;
  found.constants.position = position;
  const bool usable =
      std::ranges::all_of(found.constants.std, [](float v) { return std::isnormal(v); }) &&
      std::ranges::all_of(found.constants.mean, [](float v) { return std::isfinite(v); });
  return usable ? std::optional(std::move(found)) : std::nullopt;
}

void RemoveNormalization(const LeadingNormalization& found, Subgraph& graph) {
  const UseIndex uses(graph);
  for (const int32_t n : found.nodes) {
    Node& node = graph.nodes[n];
    const int32_t from = uses.producer[node.inputs[0]];
    const bool constant_first = graph.tensors[node.inputs[0]].is_constant() ||
                                (from >= 0 && graph.nodes[from].code == OpCode::kDequantize);
    Node identity = Identity(node.inputs[constant_first ? 1 : 0]);
    identity.outputs = node.outputs;
    node = std::move(identity);
  }
}

void PrependInverse(const LiftedInput& lifted, const Entry& entry, Model& model) {
  Subgraph& graph = model.subgraphs[entry.subgraph];
  const int32_t input = entry.inputs[lifted.position].tensor;
  const std::string name = graph.tensors[input].name;
  const auto add = [&](std::string_view step) {
    return AddTensor(graph, TensorLike(graph.tensors[input], Cat(name, step), DType::kFloat32));
  };
  const auto constant = [&](std::string_view step, const std::vector<float>& values) {
    return AddTensor(graph, ConstantTensor(Cat(name, step), DType::kFloat32, lifted.shape, values));
  };
  std::vector<Node> steps;
  int32_t raw = input;
  if (std::ranges::count(lifted.std, 1.0f) < std::ssize(lifted.std)) {
    steps.push_back(MakeNode(OpCode::kMul, {raw, constant("/std", lifted.std)}));
    steps.back().outputs = {raw = add("/centred")};
  }
  if (std::ranges::count(lifted.mean, 0.0f) < std::ssize(lifted.mean)) {
    steps.push_back(MakeNode(OpCode::kAdd, {raw, constant("/mean", lifted.mean)}));
    steps.back().outputs = {raw = add("/raw")};
  }
  for (Node& node : graph.nodes) std::ranges::replace(node.inputs, input, raw);
  graph.nodes.insert(graph.nodes.begin(), steps.begin(), steps.end());
}

LiftedInput MakeInputTakeBytes(const LiftedInput& pixels, DType type, const Entry& entry,
                               Model& model) {
  // The input's own scale and zero point do as much of the normalization as all channels share.
  const auto average = [](const std::vector<float>& values) {
    return static_cast<float>(std::accumulate(values.begin(), values.end(), 0.0) /
                              static_cast<double>(values.size()));
  };
  const float spread = std::abs(pixels.std[0]);
  const float centre = std::clamp(std::round(average(pixels.mean)), 0.0f, 255.0f);
  LiftedInput rest = pixels;
  rest.takes_bytes = true;
  for (size_t c = 0; c < rest.mean.size(); ++c) {
    rest.mean[c] = (centre - pixels.mean[c]) / pixels.std[c];
    rest.std[c] = spread / pixels.std[c];
  }
  Subgraph& graph = model.subgraphs[entry.subgraph];
  const int32_t input = entry.inputs[pixels.position].tensor;
  // Signatures can share a subgraph.
  if (graph.tensors[input].type == type) return rest;
  PrependInverse(rest, entry, model);
  const int32_t real = AddTensor(
      graph,
      TensorLike(graph.tensors[input], graph.tensors[input].name + "/real", DType::kFloat32));
  for (Node& node : graph.nodes) std::ranges::replace(node.inputs, input, real);
  graph.nodes.insert(graph.nodes.begin(),
                     {.code = OpCode::kDequantize, .inputs = {input}, .outputs = {real}});
  graph.tensors[input].type = type;
  graph.tensors[input].quant = QuantParams::Of(
      {1 / spread, static_cast<int32_t>(static_cast<int64_t>(centre) + BoundsOf(type).lo)});
  return rest;
}

}  // namespace tflq
