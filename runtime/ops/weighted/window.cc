#include "runtime/ops/weighted/window.h"

#include <algorithm>
#include <limits>

namespace tflq {
namespace {

struct Axis {
  int32_t stride = 1;
  int32_t dilation = 1;
  int32_t outputs = 0;
  int32_t pad = 0;
};

absl::StatusOr<Axis> SlideAlong(int64_t extent, int64_t filter, int64_t stride, int64_t dilation,
                                Padding padding) {
  constexpr int64_t kMax = std::numeric_limits<int32_t>::max();
  TFLQ_ENSURE(filter > 0, "the window's size must be positive, not ", filter);
  TFLQ_ENSURE(stride > 0 && stride <= kMax, "the stride must be positive, not ", stride);
  TFLQ_ENSURE(dilation > 0 && dilation <= kMax, "the dilation must be positive, not ", dilation);
  const int64_t reach = (filter - 1) * dilation + 1;
  TFLQ_ENSURE(reach <= kMax, "a dilation of ", dilation, " is too large");
  const int64_t outputs = (extent + stride - (padding == Padding::kSame ? 1 : reach)) / stride;
  TFLQ_ENSURE(outputs >= 0, "a window of ", reach, " does not fit an extent of ", extent);
  const int64_t pad = std::max<int64_t>((outputs - 1) * stride + reach - extent, 0) / 2;
  return Axis{static_cast<int32_t>(stride), static_cast<int32_t>(dilation),
              static_cast<int32_t>(outputs), static_cast<int32_t>(pad)};
}

}  // namespace

absl::StatusOr<WindowGeometry> WindowOf(const Attributes& options, const Shape& input, int filter_h,
                                        int filter_w) {
  TFLQ_ENSURE(input.size() == 4, "needs an image of rank 4, not ", ShapeText(input));
  const int64_t code = options.Int("padding");
  TFLQ_ENSURE(code == 0 || code == 1, "padding ", code, " is neither SAME nor VALID");
  const auto padding = static_cast<Padding>(code);
  TFLQ_ASSIGN_OR_RETURN(const Axis rows, SlideAlong(input[1], filter_h, options.Int("stride_h"),
                                                    options.Int("dilation_h_factor", 1), padding));
  TFLQ_ASSIGN_OR_RETURN(const Axis columns,
                        SlideAlong(input[2], filter_w, options.Int("stride_w"),
                                   options.Int("dilation_w_factor", 1), padding));
  return WindowGeometry{.batch = input[0],
                        .in_h = input[1],
                        .in_w = input[2],
                        .in_c = input[3],
                        .out_h = rows.outputs,
                        .out_w = columns.outputs,
                        .filter_h = filter_h,
                        .filter_w = filter_w,
                        .stride_h = rows.stride,
                        .stride_w = columns.stride,
                        .dilation_h = rows.dilation,
                        .dilation_w = columns.dilation,
                        .pad_top = rows.pad,
                        .pad_left = columns.pad};
}

}  // namespace tflq
