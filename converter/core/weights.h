#ifndef TFLQ_CONVERTER_CORE_WEIGHTS_H_
#define TFLQ_CONVERTER_CORE_WEIGHTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "base/range.h"
#include "converter/core/choice.h"
#include "converter/core/encoding.h"
#include "runtime/op_def.h"

namespace tflq {

constexpr int LargestWeight(int bits) { return (1 << (bits - 1)) - 1; }
constexpr DType WeightType(int bits) {
  return bits == 2 ? DType::kInt2 : bits == 4 ? DType::kInt4 : DType::kInt8;
}
// A quarter of the accumulator's range, which leaves room for the sum and for later correction.
constexpr double LargestBias(DType activation) {
  return activation == DType::kInt16 ? 0x1p40 : 0x1p29;
}
// Input scale times weight scale over output scale. XNNPACK refuses 256, and int16 kernels 128.
inline constexpr float kLargestMultiplier = 120;

// Which weights share a scale.
struct WeightGrouping {
  int bits = 8;
  // The axis with a scale for each index, or -1.
  int axis = -1;
  int block_size = 0;
  // Stretches of `run` weights use the scales in turn, starting over after `scales` of them.
  int64_t run = 1;
  int64_t scales = 1;
  // The least stored value.
  int least = -LargestWeight(bits);

  int64_t ScaleOf(int64_t element) const { return element / run % scales; }
  Range levels() const {
    return {static_cast<float>(least), static_cast<float>(LargestWeight(bits))};
  }
  // The nearest scale that a file can hold: those of blocks are float16.
  float Storable(float scale) const;

  friend bool operator==(const WeightGrouping&, const WeightGrouping&) = default;
};

WeightGrouping GroupingOf(const Tensor& weights, const WeightRule& rule, const Choice& choice);

struct QuantizedWeights {
  std::vector<int8_t> values;
  std::vector<float> scales;
};

// The trained scales, where weights have ones that this grouping can keep.
std::optional<std::vector<float>> TrainedScales(const Tensor& weights,
                                                const WeightGrouping& grouping);

// Scales at which the largest weight of each group just fits.
std::vector<float> MinMaxScales(std::span<const float> weights, const WeightGrouping& grouping);

// For each group of weights, the scale with the least squared error. Clipping pays only at few
// bits. Unless `importance` is empty it weights the errors, and is repeated over all the weights.
std::vector<float> SearchScales(std::span<const float> weights, std::span<const float> importance,
                                const WeightGrouping& grouping);

// The squared error of rounding to nearest at the searched scales.
double SearchedError(std::span<const float> weights, const WeightGrouping& grouping);

void RaiseScales(std::span<const float> least, std::vector<float>& scales);

std::vector<int8_t> RoundWeights(std::span<const float> weights, const WeightGrouping& grouping,
                                 std::span<const float> scales);

std::vector<float> RealWeights(const QuantizedWeights& weights, const WeightGrouping& grouping);

// Weights as a file holds them. Any number of tensors can share them.
class StoredWeights {
 public:
  StoredWeights(QuantizedWeights weights, const WeightGrouping& grouping);

  // The tensor has the weights' shape. Block scales become another tensor of `graph`.
  void WriteTo(Subgraph& graph, int32_t tensor) const;

 private:
  WeightGrouping grouping_;
  Bytes values_;
  std::vector<float> scales_;
  Bytes block_scales_;
};

// Int32 for int8 inputs and int64 for int16 ones, in steps of the accumulator.
void StoreBias(std::span<const float> bias, const Encoding& input,
               std::span<const float> weight_scales, Tensor& tensor);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_WEIGHTS_H_
