#include "converter/gradients/backward.h"

#include <algorithm>

#include "converter/core/roles.h"
#include "converter/gradients/rules.h"
#include "graph/query.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// For each tensor, whether rounding a real value anywhere before it could change it.
std::vector<bool> FindSensitiveTensors(const Subgraph& graph, const RuntimeOptions& runtime) {
  std::vector<bool> sensitive(graph.tensors.size());
  for (size_t t = 0; t < sensitive.size(); ++t)
    sensitive[t] = graph.tensors[t].type == DType::kFloat32;
  for (const Node& node : graph.nodes) {
    const OpDef& def = *FindOp(node, runtime);
    const auto is_sensitive = [&](int32_t t) { return t != kNoTensor && sensitive[t]; };
    if (def.flow == Flow::kShapeOnly || std::ranges::none_of(node.inputs, is_sensitive)) continue;
    for (const int32_t t : node.outputs) sensitive[t] = true;
  }
  return sensitive;
}

bool IsOpaque(const Node& node, const OpDef& def) {
  return def.stateful || IsPlumbing(def) || IsSequenceOperator(node);
}

}  // namespace

bool HasGradient(const Subgraph& graph, const Node& node, const OpDef& def) {
  return !IsOpaque(node, def) && RuleFor(node, def) != nullptr && IsFloat(graph, node.outputs[0]);
}

void Tape::Restrict(int32_t first_node, int32_t end_node) {
  first_node_ = first_node;
  end_node_ = end_node;
  wanted_.assign(arrays_.size(), false);
  for (const Node& node : std::span(graph_.nodes).subspan(first_node, end_node - first_node)) {
    for (const auto* side : {&node.inputs, &node.outputs}) {
      for (const int32_t t : *side) {
        if (t != kNoTensor) wanted_[t] = true;
      }
    }
  }
  for (const int32_t t : graph_.outputs) wanted_[t] = true;
  for (size_t t = 0; t < arrays_.size(); ++t) {
    if (!wanted_[t]) arrays_[t] = {};
  }
}

Tape::Ranges Tape::Split(const Subgraph& graph, std::span<const int64_t> tensor_bytes,
                         int64_t most_bytes) {
  std::vector<int32_t> ends = {static_cast<int32_t>(graph.nodes.size())};
  int64_t bytes = 0;
  for (int32_t n = ends[0] - 1; n >= 0; --n) {
    if (bytes > most_bytes) {
      ends.push_back(n + 1);
      bytes = 0;
    }
    for (const int32_t t : graph.nodes[n].outputs) bytes += tensor_bytes[t];
  }
  ends.push_back(0);
  return {ends, ends.size() > 2 ? most_bytes : bytes};
}

Gradient Tape::Spare(size_t size) const {
  // A small gradient would keep a large buffer from those that need it.
  const auto fitting = spare_.lower_bound(size);
  if (fitting == spare_.end() || fitting->first > 4 * size) return {};
  return std::move(spare_.extract(fitting).mapped());
}

Gradient Tape::Zeros(size_t size) const {
  Gradient gradient = Spare(size);
  gradient.clear();
  gradient.resize(size);
  return gradient;
}

Gradient Tape::CopyOf(std::span<const float> values) const {
  Gradient gradient = Spare(values.size());
  gradient.assign(values.begin(), values.end());
  return gradient;
}

void Tape::Recycle(Gradient& gradient) const {
  constexpr size_t kLeastKept = 4096, kMostBuffers = 16;
  if (const size_t capacity = gradient.capacity(); capacity >= kLeastKept)
    spare_.emplace_hint(spare_.lower_bound(capacity), capacity, std::move(gradient));
  if (spare_.size() > kMostBuffers) spare_.erase(spare_.begin());
  gradient = Gradient();
}

void Tape::OnTensor(int32_t, int32_t tensor, const TensorView& view) {
  if (!wanted_.empty() && !wanted_[tensor]) return;
  Array& array = arrays_[tensor];
  array.type = view.type;
  array.shape = view.shape;
  array.bytes.assign(view.As<uint8_t>(), view.As<uint8_t>() + view.bytes());
}

const Array* Tape::Computed(int32_t tensor) const {
  return tensor == kNoTensor || graph_.tensors[tensor].is_constant() ? nullptr : &arrays_[tensor];
}

std::span<const float> Tape::Values(int32_t tensor) const {
  return Computed(tensor) != nullptr ? arrays_[tensor].As<float>()
                                     : graph_.tensors[tensor].data.As<float>();
}

const Shape& Tape::ShapeOf(int32_t tensor) const {
  return Computed(tensor) != nullptr ? arrays_[tensor].shape : graph_.tensors[tensor].shape;
}

absl::StatusOr<BackwardPass> BackwardPass::Create(const Model& model, int32_t subgraph,
                                                  std::span<const int32_t> outputs,
                                                  const RuntimeOptions& runtime, bool holds_steps) {
  BackwardPass pass;
  pass.model_ = model;
  pass.subgraph_ = subgraph;
  pass.runtime_ = runtime;
  Subgraph& graph = pass.model_.subgraphs[subgraph];
  // Rules run single nodes, and need them without rounding and activation.
  for (Tensor& tensor : graph.tensors) tensor.trained.reset();
  const std::vector<bool> sensitive = FindSensitiveTensors(graph, runtime);
  const UseIndex uses(graph);
  // No run shows such a tensor to the tape.
  const auto is_unwritten = [&](int32_t t) {
    return t != kNoTensor && uses.producer[t] < 0 && !graph.tensors[t].is_constant() &&
           std::ranges::count(graph.inputs, t) == 0;
  };
  std::vector<bool> needed(graph.tensors.size());
  for (const int32_t t : outputs) needed[t] = true;
  for (auto n = static_cast<int32_t>(graph.nodes.size()) - 1; n >= 0; --n) {
    Node& node = graph.nodes[n];
    const OpDef& def = *FindOp(node, runtime);
    const auto is_needed = [&](int32_t t) { return needed[t] && sensitive[t]; };
    const auto is_sensitive = [&](int32_t t) { return t != kNoTensor && sensitive[t]; };
    if (!IsOpaque(node, def) && (std::ranges::none_of(node.outputs, is_needed) ||
                                 std::ranges::none_of(node.inputs, is_sensitive)))
      continue;
    if (holds_steps && !IsOpaque(node, def) && !HasGradient(graph, node, def)) continue;
    if (!HasGradient(graph, node, def))
      return Unsupported(Describe(graph, node), " has no gradient");
    if (std::ranges::any_of(node.inputs, is_unwritten))
      return Unsupported(Describe(graph, node), " reads a tensor that nothing writes");
    for (const int32_t t : node.inputs) {
      if (t != kNoTensor) needed[t] = true;
    }
    pass.steps_.emplace_back(n, ActivationBounds(FusedActivation(node)));
    if (node.options.Has("fused_activation_function"))
      node.options.Set("fused_activation_function", 0);
  }
  return pass;
}

absl::Status BackwardPass::Run(const Tape& tape, std::vector<Gradient>& gradients,
                               const Visitor& visit) const {
  const Subgraph& graph = model_.subgraphs[subgraph_];
  for (const auto& [n, active] : steps_) {
    if (!tape.Covers(n)) continue;
    const Node& node = graph.nodes[n];
    const OpDef& def = *FindOp(node, runtime_);
    std::vector<Gradient> outputs, inputs(node.inputs.size());
    for (const int32_t t : node.outputs) outputs.push_back(std::move(gradients[t]));
    if (std::ranges::all_of(outputs, &Gradient::empty)) continue;
    if (active != kAllReals) KeepWithin(tape.Values(node.outputs[0]).data(), active, outputs[0]);
    TFLQ_RETURN_IF_ERROR(RuleFor(node, def)(
        {{model_, graph, node, runtime_}, def, tape, outputs, inputs, visit != nullptr}));
    if (visit) visit(n, outputs, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].empty() && tape.Computed(node.inputs[i]) != nullptr) {
        Gradient& sum = gradients[node.inputs[i]];
        if (sum.empty()) {
          sum.swap(inputs[i]);
        } else {
          AddScaled({inputs[i].data(), 1, std::ssize(sum)}, 1, {sum.data()});
        }
      }
      tape.Recycle(inputs[i]);
    }
    for (Gradient& output : outputs) tape.Recycle(output);
  }
  return absl::OkStatus();
}

}  // namespace tflq
