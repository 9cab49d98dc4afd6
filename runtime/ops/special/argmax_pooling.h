#ifndef TFLQ_RUNTIME_OPS_SPECIAL_ARGMAX_POOLING_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_ARGMAX_POOLING_H_

#include <cstdint>
#include <string_view>

#include "base/status.h"
#include "graph/model.h"

namespace tflq {

// MediaPipe's custom operators. The first gives maxima and their places, and the second takes both.
inline constexpr std::string_view kArgmaxPoolingName = "MaxPoolingWithArgmax2D";
inline constexpr std::string_view kUnpoolingName = "MaxUnpooling2D";

// The custom options of both, which are a C struct.
struct ArgmaxPoolOptions {
  // 1 for SAME, and 2 for VALID.
  int32_t padding = 0;
  int32_t stride_w = 0;
  int32_t stride_h = 0;
  int32_t width = 0;
  int32_t height = 0;
  int32_t activation = 0;
};

absl::StatusOr<ArgmaxPoolOptions> ReadArgmaxPoolOptions(const Node& node);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_ARGMAX_POOLING_H_
