#include "converter/transforms/equalize.h"

#include <cmath>

#include "converter/core/layer.h"
#include "converter/ranges/ranges.h"
#include "converter/transforms/channel_classes.h"
#include "converter/transforms/channel_headroom.h"
#include "graph/edit.h"
#include "graph/editor.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// These constants were tuned on the models of benchmarks/accuracy.py.

// The narrow side of a lopsided tensor may grow to this share of its width.
constexpr float kNarrowSideShare = 1.0f / 3;
// A channel that was nearly silent on the calibration data may not always be.
constexpr float kMostGrowth = 32;
// A channel's largest value over its root mean square, for ordinary activations.
constexpr float kCrestFactor = 8;

// Slightly under 1, since a channel that grows also enlarges the steps of the layer's other
// weights.
constexpr float kBalance = 0.8f;
// Every channel is kept this far from its tensor's limit; with kFewValues seen, twice as far.
constexpr float kHeadroom = 1.08f;
constexpr float kFewValues = 32;

class Equalizer {
 public:
  Equalizer(Subgraph& graph, GraphStatistics& statistics, int64_t samples,
            const GraphRanges& ranges, ChannelClasses classes, const RuntimeOptions& runtime)
      : editor_(graph),
        graph_(graph),
        statistics_(statistics),
        samples_(samples),
        ranges_(ranges),
        classes_(std::move(classes)),
        runtime_(runtime),
        factors_(classes_.sets.size(), kMostGrowth) {}

  void Run(int32_t subgraph, const std::vector<const GraphStatistics*>& halves,
           ChannelFactors& rescaled) {
    shrinkages_.resize(classes_.first.size());
    for (int32_t t = 0; t < shrinkages_.size() && !halves.empty(); ++t) {
      const Range whole = WithZero(ranges_.tensors[t]);
      if (classes_.first[t] < 0 || !std::isfinite(whole.width())) continue;
      const Tensor& tensor = graph_.tensors[t];
      shrinkages_[t] = ChooseShrinkage(
          {&(*halves[0])[t], &(*halves[1])[t]}, whole,
          static_cast<double>(samples_) * static_cast<double>(tensor.size()) / tensor.shape.back());
    }
    LimitToRanges();
    for (const int32_t n : classes_.layers) LimitToBalance(editor_.node(n));
    for (float& factor : factors_) factor = factor >= 1 ? factor : 1;
    factors_[ChannelClasses::kFixed] = 1;
    for (const int32_t n : classes_.layers) RescaleLayer(n);
    for (const auto& [n, operand] : classes_.followers) {
      RescaleConstant(n, operand, FactorsOf(editor_.node(n).outputs[0]));
    }
    for (int32_t t = 0; t < classes_.first.size(); ++t) {
      if (classes_.first[t] < 0) continue;
      std::vector<float> factors = FactorsOf(t);
      if (AllOne(factors)) continue;
      statistics_[t].RescaleChannels(factors);
      rescaled[{subgraph, t}] = std::move(factors);
    }
  }

 private:
  Range ChannelRange(int32_t tensor, size_t channel) const {
    const TensorStatistics& seen = statistics_[tensor];
    return WithZero(ClampTo({seen.channel_lo[channel], seen.channel_hi[channel]},
                            WithZero(ranges_.tensors[tensor])));
  }

  // What a channel may reach on other data. The fewer of its values calibration has seen, the
  // further that is. Neighbouring positions are alike, so they count for less than samples do.
  Range LikelyRange(int32_t tensor, size_t channel) const {
    const float positions = static_cast<float>(graph_.tensors[tensor].size()) /
                            static_cast<float>(graph_.tensors[tensor].shape.back());
    const float uncertainty =
        std::pow(kFewValues / (static_cast<float>(std::max<int64_t>(samples_, 1)) *
                               std::pow(std::max(positions, 1.0f), 0.75f)),
                 0.8f);
    const Range own = ChannelRange(tensor, channel);
    const Range whole = WithZero(ranges_.tensors[tensor]);
    const float growth = kHeadroom + uncertainty;
    const float drift = uncertainty / 4;
    const float shrinkage = shrinkages_[tensor];
    return Hull(
        {own.lo * growth + whole.lo * drift, own.hi * growth + whole.hi * drift},
        {ShrunkExtreme(own.lo, whole.lo, shrinkage), ShrunkExtreme(own.hi, whole.hi, shrinkage)});
  }

  void Limit(int32_t tensor, int64_t channel, float most) {
    float& factor = factors_[classes_.ClassOf(tensor, channel)];
    if (most < factor) factor = most;
  }

  // No channel may grow past the range that its tensor has anyway.
  void LimitToRanges() {
    std::vector<bool> live(factors_.size());
    for (int32_t t = 0; t < classes_.first.size(); ++t) {
      if (classes_.first[t] < 0) continue;
      const Range whole = WithZero(ranges_.tensors[t]);
      const bool usable = std::isfinite(whole.width());
      for (size_t c = 0; c < statistics_[t].channel_lo.size(); ++c) {
        if (ChannelRange(t, c).width() > 0) live[classes_.ClassOf(t, c)] = true;
        const Range own = LikelyRange(t, c);
        if (!usable) Limit(t, c, 1);
        // The narrow side of a lopsided tensor would otherwise keep every channel from growing.
        const float slack = whole.width() * kNarrowSideShare;
        if (own.hi > 0) Limit(t, c, std::max(whole.hi, slack) / own.hi);
        if (own.lo < 0) Limit(t, c, std::min(whole.lo, -slack) / own.lo);
      }
    }
    for (const auto& [t, ceiling] : classes_.ceilings) {
      for (size_t c = 0; classes_.first[t] >= 0 && c < statistics_[t].channel_hi.size(); ++c) {
        Limit(t, c, ceiling / std::max(statistics_[t].channel_hi[c], LikelyRange(t, c).hi));
      }
    }
    for (size_t id = 0; id < live.size(); ++id) {
      if (!live[id]) factors_[id] = 1;
    }
  }

  // Growing a channel by s divides its rounding noise by s^2, and multiplies by s^2 the noise from
  // rounding the weights that read it. Their sum is least where the two are equal.
  void LimitToBalance(const Node& node) {
    const WeightedLayer layer = *LayerOf(graph_, node, *FindOp(node, runtime_));
    if (layer.group_channels() == 1 || classes_.first[layer.input] < 0) return;
    const std::span<const float> weights = layer.weights->data.As<float>();
    const auto channels = static_cast<int64_t>(statistics_[layer.input].channel_lo.size());
    std::vector<double> power(channels);
    std::vector<double> step_power(channels);
    for (int64_t o = 0; o < layer.outputs; ++o) {
      float largest = 0;
      for (int64_t tap = 0; tap < layer.taps(); ++tap) {
        for (int64_t i = 0; i < layer.group_channels(); ++i)
          largest = std::max(largest, std::abs(weights[layer.Index(o, tap, i)]));
      }
      if (largest == 0) continue;
      for (int64_t i = 0, c = layer.FirstChannel(o) % channels; i < layer.group_channels();
           ++i, c = c + 1 == channels ? 0 : c + 1) {
        for (int64_t tap = 0; tap < layer.taps(); ++tap)
          power[c] += std::pow(weights[layer.Index(o, tap, i)] / largest, 2);
        step_power[c] += static_cast<double>(layer.taps()) / (127 * 127);
      }
    }
    const double step = WithZero(ranges_.tensors[layer.input]).width() / 255;
    for (int64_t c = 0; c < channels; ++c) {
      const double typical = ChannelRange(layer.input, c).magnitude() / kCrestFactor;
      if (typical == 0 || step_power[c] == 0) continue;
      Limit(layer.input, c,
            kBalance * static_cast<float>(
                           std::sqrt(step / typical * std::sqrt(power[c] / step_power[c]))));
    }
  }

  std::vector<float> FactorsOf(int32_t tensor) {
    const Shape& shape = graph_.tensors[tensor].shape;
    std::vector<float> factors(shape.empty() ? 1 : shape.back());
    for (size_t c = 0; c < factors.size(); ++c) factors[c] = factors_[classes_.ClassOf(tensor, c)];
    return factors;
  }

  static bool AllOne(const std::vector<float>& factors) {
    return std::ranges::all_of(factors, [](float factor) { return factor == 1; });
  }

  // As a new tensor, since biases and other small constants are often shared.
  void Replace(int32_t n, int operand, std::vector<float> values) {
    Tensor tensor = graph_.tensors[editor_.node(n).inputs[operand]];
    tensor.data = Bytes::Of(std::move(values));
    editor_.SetInput(n, operand, AddTensor(graph_, std::move(tensor)));
  }

  void RescaleConstant(int32_t n, int operand, const std::vector<float>& factors) {
    if (AllOne(factors)) return;
    const std::span<const float> old =
        graph_.tensors[editor_.node(n).inputs[operand]].data.As<float>();
    std::vector<float> values(old.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = old[i] * factors[i % factors.size()];
    Replace(n, operand, std::move(values));
  }

  void RescaleLayer(int32_t n) {
    const Node& node = editor_.node(n);
    const OpDef& def = *FindOp(node, runtime_);
    const WeightedLayer layer = *LayerOf(graph_, node, def);
    const std::vector<float> in = FactorsOf(layer.input);
    const std::vector<float> out = FactorsOf(node.outputs[0]);
    if (AllOne(in) && AllOne(out)) return;
    std::vector<float> inverse(layer.in_channels);
    for (size_t c = 0; c < inverse.size(); ++c) inverse[c] = 1 / in[c % in.size()];
    const std::span<const float> old = layer.weights->data.As<float>();
    std::vector<float> weights(old.size());
    for (int64_t o = 0; o < layer.outputs; ++o) {
      const float* group = &inverse[layer.FirstChannel(o)];
      for (int64_t tap = 0; tap < layer.taps(); ++tap) {
        for (int64_t i = 0, count = layer.group_channels(); i < count; ++i) {
          weights[layer.Index(o, tap, i)] = old[layer.Index(o, tap, i)] * out[o] * group[i];
        }
      }
    }
    const bool has_bias = layer.bias != nullptr;
    Replace(n, def.weights.input, std::move(weights));
    if (has_bias) RescaleConstant(n, def.weights.bias, out);
  }

  GraphEditor editor_;
  Subgraph& graph_;
  GraphStatistics& statistics_;
  int64_t samples_;
  const GraphRanges& ranges_;
  ChannelClasses classes_;
  const RuntimeOptions& runtime_;
  std::vector<float> factors_;
  // For each tensor; see ChooseShrinkage.
  std::vector<float> shrinkages_;
};

}  // namespace

ChannelFactors Equalize(Model& model, Statistics& statistics, std::span<const Statistics> halves,
                        const Choices& choices, const RuntimeOptions& runtime) {
  const Ranges ranges = ChooseRanges(model, statistics, {}, runtime);
  std::vector<ChannelClasses> classes = FindChannelClasses(model, statistics, choices, runtime);
  ChannelFactors rescaled;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    std::vector<const GraphStatistics*> own_halves;
    for (const Statistics& half : halves) own_halves.push_back(&half.tensors[s]);
    Equalizer(model.subgraphs[s], statistics.tensors[s], statistics.samples, ranges.int8[s],
              std::move(classes[s]), runtime)
        .Run(s, own_halves, rescaled);
  }
  return rescaled;
}

}  // namespace tflq
