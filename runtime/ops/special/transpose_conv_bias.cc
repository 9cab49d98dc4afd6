#include "runtime/ops/special/transpose_conv_bias.h"

#include <cstring>

namespace tflq {

absl::StatusOr<Attributes> TransposeConvBiasOptions(const Node& node) {
  // The options are a C struct, whose padding counts from 1.
  struct {
    int32_t padding, stride_w, stride_h;
  } stored;
  TFLQ_ENSURE(node.custom_options.size() >= sizeof(stored), "its options have ",
              node.custom_options.size(), " bytes, but padding and strides take ", sizeof(stored));
  std::memcpy(&stored, node.custom_options.data(), sizeof(stored));
  TFLQ_ENSURE(stored.padding == 1 || stored.padding == 2, "its padding is ", stored.padding,
              ", which is neither SAME (1) nor VALID (2)");
  TFLQ_ENSURE(stored.stride_w > 0 && stored.stride_h > 0, "its strides must be positive");
  const Padding padding = stored.padding == 1 ? Padding::kSame : Padding::kValid;
  Attributes options("TransposeConvOptions");
  options.Set("padding", static_cast<int64_t>(padding))
      .Set("stride_w", int64_t{stored.stride_w})
      .Set("stride_h", int64_t{stored.stride_h})
      .Set("fused_activation_function", static_cast<int64_t>(Activation::kNone));
  return options;
}

}  // namespace tflq
