#include "converter/core/weights.h"

#include <array>
#include <cmath>

#include "base/idle_threads.h"
#include "graph/constants.h"
#include "graph/edit.h"
#include "kernels/quantize.h"
#include "kernels/statistics.h"
#include "kernels/weight_rounding.h"

namespace tflq {
namespace {

// A dead channel still needs a normal scale; this far below the others it adds no error.
constexpr float kLeastRelativeScale = 0x1p-20f;
constexpr float kLeastWeightScale = 1e-18f;
constexpr float kLeastHalf = 0x1p-14f;

// The search tries so many scales, from the one that fits the largest weight down to a share of it.
// The best share is about 0.7 for normal weights of 4 bits and 0.3 for those of 2, and the search
// goes on to half of that for rows with outliers.
constexpr int kScalesSearched = 24;
constexpr float LeastShare(int bits) { return bits == 2 ? 0.12f : 0.35f; }

// In blocks of a fixed size, since GCC vectorizes no other loop at -O2.
void ClampAll(std::span<int8_t> values, int8_t least, int8_t largest) {
  constexpr size_t kBlock = 32;
  const auto clamp = [=](auto block) {
    for (int8_t& value : block) value = std::min(std::max(value, least), largest);
  };
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) clamp(values.first<kBlock>());
  clamp(values);
}

float LargestFinite(std::span<const float> run) {
  // Blocks and depthwise layers have short runs, for which calling a kernel takes longer than this.
  constexpr size_t kLongestShortRun = 64;
  if (run.size() > kLongestShortRun) return FindExtent(run).finite.magnitude();
  float largest = 0;
  for (const float weight : run) {
    if (std::abs(weight) < kInfinity) largest = std::max(largest, std::abs(weight));
  }
  return largest;
}

// Calls body(at, scale) for each run of weights. Runs with a scale of their own go to idle threads.
template <typename Body>
void ForEachRun(int64_t weights, const WeightGrouping& grouping, const Body& body) {
  constexpr int64_t kWorkOfWeight = 16;
  const int64_t runs = weights / std::max<int64_t>(grouping.run, 1);
  SplitAmongIdleThreads(
      runs, runs == grouping.scales ? kWorkOfWeight * weights : 0, [&](int64_t first, int64_t end) {
        for (int64_t run = first, scale = first % grouping.scales; run < end; ++run) {
          body(run * grouping.run, scale);
          if (++scale == grouping.scales) scale = 0;
        }
      });
}

template <typename T>
Bytes BiasSteps(std::span<const float> bias, std::span<const float> scales, double most) {
  std::vector<T> steps(bias.size());
  for (size_t i = 0; i < bias.size(); ++i) {
    steps[i] = static_cast<T>(
        std::clamp(std::round(double{bias[i]} / scales[i % scales.size()]), -most, most));
  }
  return Bytes::Of(std::move(steps));
}

}  // namespace

float WeightGrouping::Storable(float scale) const {
  return block_size > 0 ? HalfToFloat(FloatToHalf(std::clamp(scale, kLeastHalf, 65504.0f)))
                        : std::max(scale, kLeastWeightScale);
}

WeightGrouping GroupingOf(const Tensor& weights, const WeightRule& rule, const Choice& choice) {
  WeightGrouping grouping = {.bits = choice.weight_bits, .run = weights.size()};
  // Int8 kernels may assume that no weight is -128. Outside XNNPACK, the dynamic-range dense kernel
  // gets a 4-bit weight of -8 wrong too, unless it has blocks. Other layers may share its weights.
  const bool avoids_least =
      choice.weight_bits == 8 || (choice.weight_bits == 4 && choice.block_size == 0 &&
                                  choice.precision == Precision::kDynamic);
  if (!avoids_least) --grouping.least;
  const bool trained_per_tensor = weights.trained && weights.trained->quant.scale.size() == 1 &&
                                  weights.trained->quant.affine().zero_point == 0;
  // The dynamic-range depthwise kernel insists on a scale for each channel.
  const bool forced =
      choice.precision == Precision::kDynamic && rule.layout == WeightLayout::kDepthwise;
  if (choice.block_size > 0) {
    grouping.run = grouping.block_size = choice.block_size;
    grouping.scales = weights.size() / grouping.run;
  } else if (((choice.per_channel && !trained_per_tensor) || forced) && rule.axis >= 0 &&
             rule.axis < weights.shape.size()) {
    grouping.axis = rule.axis;
    grouping.scales = weights.shape[rule.axis];
    grouping.run = NumElements(std::span(weights.shape).subspan(rule.axis + 1));
  }
  return grouping;
}

std::optional<std::vector<float>> TrainedScales(const Tensor& weights,
                                                const WeightGrouping& grouping) {
  if (!weights.trained || grouping.block_size > 0 ||
      TypeBits(weights.trained->type) > grouping.bits)
    return std::nullopt;
  const QuantParams& quant = weights.trained->quant;
  const int64_t middle = weights.trained->type == DType::kUint8 ? 128 : 0;
  if (quant.scale.size() != grouping.scales ||
      (quant.per_channel() && quant.axis != grouping.axis) ||
      std::ranges::any_of(quant.zero_point, [&](int64_t zero) { return zero != middle; }) ||
      std::ranges::any_of(quant.scale, [](float scale) { return !(scale >= kLeastWeightScale); })) {
    return std::nullopt;
  }
  return quant.scale;
}

std::vector<float> MinMaxScales(std::span<const float> weights, const WeightGrouping& grouping) {
  std::vector<float> scales(grouping.scales);
  ForEachRun(std::ssize(weights), grouping, [&](int64_t at, int64_t scale) {
    scales[scale] = std::max(scales[scale], LargestFinite(weights.subspan(at, grouping.run)));
  });
  const float overall = *std::ranges::max_element(scales);
  const float floor = overall > 0 ? overall * kLeastRelativeScale : 1e-6f;
  for (float& scale : scales) {
    scale = grouping.Storable(std::max(scale, floor) / grouping.levels().hi);
  }
  return scales;
}

std::vector<float> SearchScales(std::span<const float> weights, std::span<const float> importance,
                                const WeightGrouping& grouping) {
  std::vector<float> scales = MinMaxScales(weights, grouping);
  std::array<float, kScalesSearched> shares;
  for (int k = 0; k < kScalesSearched; ++k)
    shares[k] = std::pow(LeastShare(grouping.bits), static_cast<float>(k) / (kScalesSearched - 1));
  const int64_t period = importance.empty() ? std::ssize(weights) : std::ssize(importance);
  const int64_t stretch = std::min(grouping.run, period);
  for (int64_t group = 0; group < grouping.scales; ++group) {
    std::array<float, kScalesSearched> steps;
    std::array<double, kScalesSearched> errors = {};
    for (int k = 0; k < kScalesSearched; ++k)
      steps[k] = grouping.Storable(scales[group] * shares[k]);
    for (int64_t run = group * grouping.run; run < weights.size();
         run += grouping.scales * grouping.run) {
      for (int64_t at = run; at < run + grouping.run; at += stretch) {
        AddRoundingErrors(
            weights.subspan(at, stretch),
            importance.empty() ? importance : importance.subspan(at % period, stretch), steps,
            grouping.levels(), errors);
      }
    }
    scales[group] = steps[std::ranges::min_element(errors) - errors.begin()];
  }
  return scales;
}

double SearchedError(std::span<const float> weights, const WeightGrouping& grouping) {
  const std::vector<float> scales = SearchScales(weights, {}, grouping);
  double error = 0;
  for (int64_t at = 0; at < weights.size(); at += grouping.run) {
    AddRoundingErrors(weights.subspan(at, grouping.run), {}, {&scales[grouping.ScaleOf(at)], 1},
                      grouping.levels(), {&error, 1});
  }
  return error;
}

void RaiseScales(std::span<const float> least, std::vector<float>& scales) {
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = std::max(scales[i], least[i]);
}

std::vector<int8_t> RoundWeights(std::span<const float> weights, const WeightGrouping& grouping,
                                 std::span<const float> scales) {
  std::vector<int8_t> values(weights.size());
  const auto largest = static_cast<int8_t>(LargestWeight(grouping.bits));
  ForEachRun(std::ssize(weights), grouping, [&](int64_t at, int64_t scale) {
    const std::span<const float> run = weights.subspan(at, grouping.run);
    // A depthwise layer's runs are single weights, for which a vector takes several times as long.
    if (run.size() == 1) {
      reference::Quantize(run, scales[scale], 0, &values[at]);
    } else {
      Quantize(run, scales[scale], 0, &values[at]);
    }
  });
  ClampAll(values, static_cast<int8_t>(grouping.least), largest);
  return values;
}

std::vector<float> RealWeights(const QuantizedWeights& weights, const WeightGrouping& grouping) {
  std::vector<float> real(weights.values.size());
  ForEachRun(std::ssize(real), grouping, [&](int64_t at, int64_t scale) {
    Dequantize(std::span(weights.values).subspan(at, grouping.run), weights.scales[scale], 0,
               &real[at]);
  });
  return real;
}

StoredWeights::StoredWeights(QuantizedWeights weights, const WeightGrouping& grouping)
    : grouping_(grouping),
      values_(grouping.bits < 8 ? Bytes::Of(PackSubByte(WeightType(grouping.bits), weights.values))
                                : Bytes::Of(std::move(weights.values))) {
  if (grouping.block_size == 0) {
    scales_ = std::move(weights.scales);
    return;
  }
  std::vector<uint16_t> halves(weights.scales.size());
  std::ranges::transform(weights.scales, halves.begin(), FloatToHalf);
  block_scales_ = Bytes::Of(std::move(halves));
}

void StoredWeights::WriteTo(Subgraph& graph, int32_t tensor) const {
  QuantParams quant = {scales_, std::vector<int64_t>(scales_.size()), std::max(grouping_.axis, 0)};
  if (grouping_.block_size > 0) {
    const Tensor& like = graph.tensors[tensor];
    Tensor scales = {.name = like.name + "_scales",
                     .type = DType::kFloat16,
                     .shape = {like.shape[0], like.shape[1] / grouping_.block_size},
                     .has_rank = true,
                     .data = block_scales_};
    quant.blocks = {like.quant.blocks ? like.quant.blocks->scales : AddTensor(graph, {}), kNoTensor,
                    grouping_.block_size};
    graph.tensors[quant.blocks->scales] = std::move(scales);
  }
  Tensor& stored = graph.tensors[tensor];
  stored.type = WeightType(grouping_.bits);
  stored.quant = std::move(quant);
  stored.data = values_;
}

void StoreBias(std::span<const float> bias, const Encoding& input,
               std::span<const float> weight_scales, Tensor& tensor) {
  tensor.quant = {.zero_point = std::vector<int64_t>(weight_scales.size())};
  for (const float scale : weight_scales) tensor.quant.scale.push_back(scale * input.params.scale);
  const double most = 2 * LargestBias(input.type);
  const bool wide = input.type == DType::kInt16;
  tensor.type = wide ? DType::kInt64 : DType::kInt32;
  tensor.shape = {static_cast<int32_t>(bias.size())};
  tensor.shape_signature.clear();
  tensor.data = wide ? BiasSteps<int64_t>(bias, tensor.quant.scale, most)
                     : BiasSteps<int32_t>(bias, tensor.quant.scale, most);
}

}  // namespace tflq
