#include "converter/weights.h"

#include <cmath>

#include "graph/constants.h"
#include "graph/edit.h"
#include "kernels/quantize.h"
#include "kernels/statistics.h"

namespace tflq {
namespace {

// A dead channel still needs a normal scale; this far below the others it adds no error.
constexpr float kLeastRelativeScale = 0x1p-20f;
constexpr float kLeastWeightScale = 1e-18f;
constexpr float kLeastHalf = 0x1p-14f;

// Block scales are stored as float16.
float Storable(float scale, const WeightGrouping& grouping) {
  return grouping.block_size > 0 ? HalfToFloat(FloatToHalf(std::clamp(scale, kLeastHalf, 65504.0f)))
                                 : scale;
}

// In blocks of a fixed size, since GCC vectorizes no other loop at -O2.
void ClampAll(std::span<int8_t> values, int8_t least, int8_t largest) {
  constexpr size_t kBlock = 32;
  const auto clamp = [=](auto block) {
    for (int8_t& value : block) value = std::min(std::max(value, least), largest);
  };
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) clamp(values.first<kBlock>());
  clamp(values);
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

WeightGrouping GroupingOf(const Tensor& weights, const WeightRule& rule, const Choice& choice) {
  WeightGrouping grouping = {.bits = choice.weight_bits, .run = weights.size()};
  // Int8 kernels may assume that no weight is -128. Outside XNNPACK, the dynamic-range kernels get
  // a 4-bit weight of -8 wrong too.
  if (choice.weight_bits < 8 && choice.precision != Precision::kDynamic) --grouping.least;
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
  for (int64_t at = 0; at < weights.size(); at += grouping.run) {
    float& largest = scales[grouping.ScaleOf(at)];
    largest =
        std::max(largest, grouping.run == 1
                              ? std::abs(weights[at])
                              : FindExtent(weights.subspan(at, grouping.run)).finite.magnitude());
  }
  const float overall = *std::ranges::max_element(scales);
  const float floor = overall > 0 ? overall * kLeastRelativeScale : 1e-6f;
  for (float& scale : scales) {
    scale = std::max(std::max(scale, floor) / static_cast<float>(LargestWeight(grouping.bits)),
                     kLeastWeightScale);
    scale = Storable(scale, grouping);
  }
  return scales;
}

std::vector<float> SearchScales(std::span<const float> weights, std::span<const float> importance,
                                const WeightGrouping& grouping) {
  const std::vector<float> full = MinMaxScales(weights, grouping);
  std::vector<float> best = full;
  std::vector<double> least(full.size(), kInfinity);
  for (int percent = 100; percent >= 50; percent -= 5) {
    std::vector<float> scales = full;
    for (float& scale : scales)
      scale = Storable(scale * static_cast<float>(percent) / 100, grouping);
    const std::vector<int8_t> values = RoundWeights(weights, grouping, scales);
    std::vector<double> errors(full.size());
    for (int64_t at = 0; at < weights.size(); at += grouping.run) {
      const int64_t group = grouping.ScaleOf(at);
      float sum = 0;
      for (int64_t i = at; i < at + grouping.run; ++i) {
        const float error = scales[group] * static_cast<float>(values[i]) - weights[i];
        sum += error * error * (importance.empty() ? 1 : importance[i]);
      }
      errors[group] += sum;
    }
    for (size_t group = 0; group < full.size(); ++group) {
      if (!(errors[group] < least[group])) continue;
      least[group] = errors[group];
      best[group] = scales[group];
    }
  }
  return best;
}

void MakeRoomForBias(std::span<const float> bias, const Encoding& input,
                     std::vector<float>& scales) {
  for (size_t c = 0; c < bias.size(); ++c) {
    float& scale = scales[c % scales.size()];
    scale = std::max(scale, static_cast<float>(std::abs(bias[c]) /
                                               (LargestBias(input.type) * input.params.scale)));
  }
}

std::vector<int8_t> RoundWeights(std::span<const float> weights, const WeightGrouping& grouping,
                                 std::span<const float> scales) {
  std::vector<int8_t> values(weights.size());
  const auto largest = static_cast<int8_t>(LargestWeight(grouping.bits));
  for (int64_t at = 0; at < weights.size(); at += grouping.run) {
    Quantize(weights.subspan(at, grouping.run), scales[grouping.ScaleOf(at)], 0, &values[at]);
  }
  ClampAll(values, static_cast<int8_t>(grouping.least), largest);
  return values;
}

void StoreWeights(QuantizedWeights weights, const WeightGrouping& grouping, Subgraph& graph,
                  int32_t tensor) {
  QuantParams quant;
  if (grouping.block_size > 0) {
    std::vector<uint16_t> halves(weights.scales.size());
    std::ranges::transform(weights.scales, halves.begin(), FloatToHalf);
    const Tensor& like = graph.tensors[tensor];
    const Shape shape = {like.shape[0], like.shape[1] / grouping.block_size};
    Tensor scales =
        ConstantTensor(like.name + "_scales", DType::kFloat16, shape, std::move(halves));
    quant.blocks = {like.quant.blocks ? like.quant.blocks->scales : AddTensor(graph, {}), kNoTensor,
                    grouping.block_size};
    graph.tensors[quant.blocks->scales] = std::move(scales);
  } else {
    quant.zero_point.resize(weights.scales.size());
    quant.scale = std::move(weights.scales);
    quant.axis = std::max(grouping.axis, 0);
  }
  Tensor& stored = graph.tensors[tensor];
  stored.type = grouping.bits == 4 ? DType::kInt4 : DType::kInt8;
  stored.quant = std::move(quant);
  stored.data = grouping.bits == 4 ? Bytes::Of(PackSubByte(DType::kInt4, weights.values))
                                   : Bytes::Of(std::move(weights.values));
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
