#ifndef TFLQ_CONVERTER_CORE_LAYER_H_
#define TFLQ_CONVERTER_CORE_LAYER_H_

#include <optional>
#include <set>

#include "runtime/op_def.h"

namespace tflq {

// Any node with constant weights, seen as one: each output channel is a dot product over the taps
// of a window and the input channels of its group.
struct WeightedLayer {
  WeightLayout layout = WeightLayout::kNone;
  int input_operand = 0;
  int32_t input = kNoTensor;
  const Tensor* weights = nullptr;
  // Null without one.
  const Tensor* bias = nullptr;

  int64_t outputs = 0;
  int64_t in_channels = 0;
  int64_t groups = 1;
  int32_t filter_h = 1;
  int32_t filter_w = 1;
  int64_t output_stride = 0;
  int64_t tap_stride = 0;
  int64_t channel_stride = 0;

  int64_t taps() const { return int64_t{filter_h} * filter_w; }
  int64_t group_channels() const { return in_channels / groups; }
  int64_t group_outputs() const { return outputs / groups; }
  // `channel` counts within the output's group.
  int64_t Index(int64_t output, int64_t tap, int64_t channel) const {
    return output * output_stride + tap * tap_stride + channel * channel_stride;
  }
  int64_t FirstChannel(int64_t output) const { return output / group_outputs() * group_channels(); }
};

// Empty for other nodes, for batched weights, and for a bias that is computed.
std::optional<WeightedLayer> LayerOf(const Subgraph& graph, const Node& node, const OpDef& def);

// The data of constants with more than one reader. Changing those for one reader would store them
// twice.
std::set<const uint8_t*> SharedConstants(const Model& model);

// XNNPACK has depthwise kernels for up to this many taps.
inline constexpr int64_t kMostFastTaps = 25;

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_LAYER_H_
