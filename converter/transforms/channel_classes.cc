#include "converter/transforms/channel_classes.h"

#include "converter/core/layer.h"
#include "converter/core/roles.h"
#include "runtime/node_runner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Labels are floats, which count exactly up to here.
constexpr int32_t kMostMembers = 1 << 24;

class ClassFinder {
 public:
  // Without statistics, calibration is taken to see the channels of every computed tensor.
  ClassFinder(const Model& model, int32_t subgraph, const Statistics* statistics,
              const std::set<const uint8_t*>& shared, const RuntimeOptions& runtime)
      : model_(model), graph_(model.subgraphs[subgraph]), runtime_(runtime), shared_(shared) {
    classes_.sets.Add();
    for (size_t t = 0; t < graph_.tensors.size(); ++t) {
      const Tensor& tensor = graph_.tensors[t];
      const int32_t channels = tensor.shape.empty() ? 0 : tensor.shape.back();
      const bool seen = statistics != nullptr
                            ? statistics->tensors[subgraph][t].channel_lo.size() == channels
                            : tensor.type == DType::kFloat32 && !tensor.is_constant();
      const bool has_channels =
          channels > 0 && seen && !tensor.trained && classes_.sets.size() < kMostMembers - channels;
      classes_.first.push_back(has_channels ? classes_.sets.size() : -1);
      for (int32_t c = 0; has_channels && c < channels; ++c) classes_.sets.Add();
    }
  }

  ChannelClasses Find(const std::vector<Choice>& choices) && {
    for (const int32_t input : graph_.inputs) Fix(input);
    for (const int32_t output : graph_.outputs) Fix(output);
    for (int32_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      const OpDef& def = *FindOp(node, runtime_);
      if (def.flow == Flow::kShapeOnly) continue;
      std::vector<int> passed = Link(n, def, choices[n]);
      if (passed.empty() || !PassesActivation(node, def)) {
        for (const int32_t output : node.outputs) Fix(output);
      }
      for (int i = 0; i < node.inputs.size(); ++i) {
        if (std::ranges::count(passed, i) == 0) Fix(node.inputs[i]);
      }
    }
    return std::move(classes_);
  }

 private:
  int32_t Channels(int32_t tensor) const {
    const Shape& shape = graph_.tensors[tensor].shape;
    return shape.empty() ? 1 : shape.back();
  }

  void Fix(int32_t tensor) {
    if (tensor == kNoTensor || classes_.first[tensor] < 0) return;
    for (int32_t c = 0; c < Channels(tensor); ++c)
      classes_.sets.Join(ChannelClasses::kFixed, classes_.first[tensor] + c);
  }

  // One of them may have a single channel that is broadcast.
  void Tie(int32_t a, int32_t b) {
    for (int32_t c = 0;
         c < std::max(Channels(a), Channels(b)) && Channels(a) > 0 && Channels(b) > 0; ++c) {
      classes_.sets.Join(classes_.ClassOf(a, c % Channels(a)),
                         classes_.ClassOf(b, c % Channels(b)));
    }
  }

  bool PassesActivation(const Node& node, const OpDef& def) {
    const Activation fused = FusedActivation(node);
    if (fused == Activation::kTanh || fused == Activation::kSignBit) return false;
    const Range bounds = def.flow == Flow::kClamp ? def.responsive : ActivationBounds(fused);
    if (bounds.lo != 0 && bounds.lo != -kInfinity) return false;
    if (bounds.hi != kInfinity) classes_.ceilings.emplace_back(node.outputs[0], bounds.hi);
    return true;
  }

  // Returns the inputs whose channels may be scaled; with none, the outputs' may not be either.
  std::vector<int> Link(int32_t n, const OpDef& def, const Choice& choice) {
    const Node& node = graph_.nodes[n];
    const std::vector<int> data = DataOperands(graph_, node, def);
    if (data.empty() || node.outputs.empty() || !IsFloat(graph_, node.outputs.back())) return {};
    switch (def.flow) {
      case Flow::kDotProduct:
        return LinkLayer(n, def, choice);
      case Flow::kCopy:
        return LinkCopy(node, data) ? data : std::vector<int>();
      case Flow::kProduct:
        return LinkProduct(node);
      case Flow::kRectifier:
      case Flow::kClamp:
        Tie(node.inputs[0], node.outputs[0]);
        return {0};
      case Flow::kAverage:
      case Flow::kExtremum:
      case Flow::kSum:
      case Flow::kDifference:
        return LinkAll(n, def, data) ? data : std::vector<int>();
      default:
        return {};
    }
  }

  std::vector<int> LinkLayer(int32_t n, const OpDef& def, const Choice& choice) {
    const std::optional<WeightedLayer> layer = LayerOf(graph_, graph_.nodes[n], def);
    if (!layer || layer->weights->trained || shared_.contains(layer->weights->data.data()) ||
        layer->in_channels % Channels(layer->input) != 0 ||
        layer->outputs != Channels(graph_.nodes[n].outputs[0])) {
      return {};
    }
    classes_.layers.push_back(n);
    // With one scale for all weights, a channel that grows coarsens all the others.
    if (!choice.per_channel || def.weights.axis < 0) Fix(graph_.nodes[n].outputs[0]);
    return {layer->input_operand};
  }

  bool LinkAll(int32_t n, const OpDef& def, const std::vector<int>& data) {
    const Node& node = graph_.nodes[n];
    if (def.axes_input >= 0 && !KeepsLastAxis(node, def)) return false;
    for (const int i : data) {
      const bool constant = graph_.tensors[node.inputs[i]].is_constant();
      if (!constant) {
        Tie(node.inputs[i], node.outputs[0]);
      } else if (Channels(node.inputs[i]) == Channels(node.outputs[0]) &&
                 !graph_.tensors[node.inputs[i]].trained) {
        classes_.followers.push_back({n, i});
      } else if (!IsAllZero(node.inputs[i])) {
        Fix(node.outputs[0]);
      }
    }
    return true;
  }

  bool KeepsLastAxis(const Node& node, const OpDef& def) const {
    const Tensor& axes = graph_.tensors[node.inputs[def.axes_input]];
    const auto last = static_cast<int32_t>(graph_.tensors[node.inputs[0]].shape.size()) - 1;
    return axes.is_constant() && axes.type == DType::kInt32 &&
           std::ranges::none_of(axes.data.As<int32_t>(),
                                [&](int32_t axis) { return axis == last || axis == -1; });
  }

  // The larger operand carries the factor, as the feature map does in squeeze-and-excite.
  std::vector<int> LinkProduct(const Node& node) {
    const auto weight = [&](int i) {
      const Tensor& tensor = graph_.tensors[node.inputs[i]];
      return tensor.is_constant() ? -1 : tensor.size();
    };
    const int carrier = weight(1) > weight(0) ? 1 : 0;
    Tie(node.inputs[carrier], node.outputs[0]);
    return {carrier};
  }

  bool IsAllZero(int32_t constant) const {
    return std::ranges::all_of(graph_.tensors[constant].data.As<float>(),
                               [](float value) { return value == 0; });
  }

  // Running the operator on the channels' numbers shows where each one goes, whatever it is.
  bool LinkCopy(const Node& node, const std::vector<int>& data) {
    std::vector<Array> labels(node.inputs.size());
    std::vector<const Array*> inputs(node.inputs.size());
    for (const int i : data) {
      const int32_t tensor = node.inputs[i];
      labels[i].Reset(DType::kFloat32, graph_.tensors[tensor].shape);
      inputs[i] = &labels[i];
      if (graph_.tensors[tensor].is_constant() && IsAllZero(tensor)) continue;
      const std::span<float> values = labels[i].As<float>();
      for (size_t at = 0; at < values.size(); ++at) {
        values[at] = at < Channels(tensor) ? static_cast<float>(classes_.ClassOf(tensor, at) + 1)
                                           : values[at - Channels(tensor)];
      }
    }
    absl::StatusOr<std::vector<Array>> outputs =
        MoveLabels({model_, graph_, node, runtime_}, inputs);
    if (!outputs.ok()) return false;
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      const int32_t channels = Channels(node.outputs[o]);
      const std::span<const float> values = (*outputs)[o].As<float>();
      for (size_t at = 0; at < values.size(); ++at) {
        if (values[at] == 0 || (at >= channels && values[at] == values[at - channels])) continue;
        classes_.sets.Join(classes_.ClassOf(node.outputs[o], at % channels),
                           static_cast<int32_t>(values[at]) - 1);
      }
    }
    return true;
  }

  const Model& model_;
  const Subgraph& graph_;
  const RuntimeOptions& runtime_;
  const std::set<const uint8_t*>& shared_;
  ChannelClasses classes_;
};

}  // namespace

std::vector<ChannelClasses> FindChannelClasses(const Model& model, const Statistics& statistics,
                                               const Choices& choices,
                                               const RuntimeOptions& runtime) {
  const std::set<const uint8_t*> shared = SharedConstants(model);
  std::vector<ChannelClasses> classes;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s)
    classes.push_back(ClassFinder(model, s, &statistics, shared, runtime).Find(choices[s]));
  return classes;
}

std::set<TensorId> RescalableTensors(const Model& model, const Choices& choices,
                                     const RuntimeOptions& runtime) {
  const std::set<const uint8_t*> shared = SharedConstants(model);
  std::set<TensorId> tensors;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    ChannelClasses classes = ClassFinder(model, s, nullptr, shared, runtime).Find(choices[s]);
    for (int32_t t = 0; t < classes.first.size(); ++t) {
      if (classes.first[t] < 0) continue;
      const int32_t channels = model.subgraphs[s].tensors[t].shape.back();
      int32_t c = 0;
      while (c < channels && classes.ClassOf(t, c) == ChannelClasses::kFixed) ++c;
      if (c < channels) tensors.insert({s, t});
    }
  }
  return tensors;
}

}  // namespace tflq
