// MediaPipe's MaxPoolingWithArgmax2D and MaxUnpooling2D. The first also gives the place of each
// maximum in its window, and the second puts values back at such places, with zeros around them.
//
// The places travel in a float tensor, in a coding that each runtime chooses for itself. Here, as
// in MediaPipe's own kernels, a place is row * window width + column.

#include "runtime/ops/special/argmax_pooling.h"

#include <algorithm>
#include <cstring>

#include "base/range.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

// How the windows lie along one axis of the larger tensor.
struct PoolAxis {
  int64_t wide = 0;
  int64_t narrow = 0;
  int64_t size = 0;
  int64_t stride = 0;

  // Half of the overhang lies before the first element.
  int64_t Start(int64_t window) const {
    return window * stride - std::max<int64_t>((narrow - 1) * stride + size - wide, 0) / 2;
  }
};

struct PoolGeometry {
  PoolAxis rows;
  PoolAxis columns;
  int64_t channels = 0;

  // Calls visit(index in the narrow tensor, locate) for each window and channel. locate(row,
  // column) gives the index of a place of that window in the wide tensor, or -1 outside it.
  template <typename Visit>
  void ForEachWindow(int64_t count, const Visit& visit) const {
    for (int64_t first = 0; first < count; first += channels) {
      const int64_t window = first / channels;
      const int64_t left = columns.Start(window % columns.narrow);
      const int64_t top = rows.Start(window / columns.narrow % rows.narrow);
      const int64_t image = window / columns.narrow / rows.narrow;
      for (int64_t c = 0; c < channels; ++c) {
        visit(first + c, [&](int64_t row, int64_t column) -> int64_t {
          const int64_t y = top + row;
          const int64_t x = left + column;
          if (y < 0 || y >= rows.wide || x < 0 || x >= columns.wide) return -1;
          return ((image * rows.wide + y) * columns.wide + x) * channels + c;
        });
      }
    }
  }
};

// Reads the options, and sets the shapes of all outputs.
absl::StatusOr<PoolGeometry> PreparePoolGeometry(PrepareContext& context, bool widens) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckRank(input, "the input", DType::kFloat32, 4));
  TFLQ_ASSIGN_OR_RETURN(const ArgmaxPoolOptions stored, ReadArgmaxPoolOptions(context.node()));
  const auto along = [&](int64_t extent, int64_t size, int64_t stride) -> PoolAxis {
    if (widens) return {extent * size, extent, size, stride};
    const int64_t starts = stored.padding == 1 ? extent : std::max<int64_t>(extent - size + 1, 0);
    return {extent, (starts + stride - 1) / stride, size, stride};
  };
  const PoolGeometry geometry = {along(input.dim(1), stored.height, stored.stride_h),
                                 along(input.dim(2), stored.width, stored.stride_w), input.dim(3)};
  const int64_t height = widens ? geometry.rows.wide : geometry.rows.narrow;
  const int64_t width = widens ? geometry.columns.wide : geometry.columns.narrow;
  TFLQ_ENSURE(std::max(height, width) <= INT32_MAX, "its output would be too large");
  for (int i = 0; i < context.num_outputs(); ++i) {
    TFLQ_RETURN_IF_ERROR(SetOutput(
        context, i, DType::kFloat32,
        {input.dim(0), static_cast<int32_t>(height), static_cast<int32_t>(width), input.dim(3)}));
  }
  return geometry;
}

absl::StatusOr<Kernel> PrepareArgmaxPooling(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const PoolGeometry pool, PreparePoolGeometry(context, /*widens=*/false));
  return Kernel([=](const RunContext& run) {
    const float* in = run.input(0).As<float>();
    float* maxima = run.output(0).As<float>();
    float* places = run.output(1).As<float>();
    pool.ForEachWindow(run.output(0).size(), [&](int64_t i, const auto& locate) {
      float largest = -kInfinity;
      int64_t place = 0;
      // Quantized values often tie. Going column by column settles ties as XNNPACK does, which is
      // what runs these operators in LiteRT.
      for (int64_t column = 0; column < pool.columns.size; ++column) {
        for (int64_t row = 0; row < pool.rows.size; ++row) {
          const int64_t at = locate(row, column);
          if (at < 0 || !(in[at] > largest)) continue;
          largest = in[at];
          place = row * pool.columns.size + column;
        }
      }
      maxima[i] = largest;
      places[i] = static_cast<float>(place);
    });
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareUnpooling(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const PoolGeometry pool, PreparePoolGeometry(context, /*widens=*/true));
  TFLQ_RETURN_IF_ERROR(
      CheckOperand(context.input(1), "the places", DType::kFloat32, context.input(0).shape));
  return Kernel([=](const RunContext& run) -> absl::Status {
    const float* places = run.input(1).As<float>();
    const auto count = static_cast<float>(pool.rows.size * pool.columns.size);
    TFLQ_ENSURE(std::all_of(places, places + run.input(1).size(),
                            [&](float p) { return p >= 0 && p < count; }),
                "a place lies outside its window");
    std::ranges::fill(run.output().Span<float>(), 0.0F);
    pool.ForEachWindow(run.input(0).size(), [&](int64_t i, const auto& locate) {
      const auto place = static_cast<int64_t>(places[i]);
      const int64_t at = locate(place / pool.columns.size, place % pool.columns.size);
      if (at >= 0) run.output().As<float>()[at] = run.input(0).As<float>()[i];
    });
    return absl::OkStatus();
  });
}

}  // namespace

void AddArgmaxPoolingOps(OpList& ops) {
  ops.push_back({.custom_name = std::string(kArgmaxPoolingName),
                 .min_outputs = 2,
                 .max_outputs = 2,
                 .prepare = PrepareArgmaxPooling});
  ops.push_back({.custom_name = std::string(kUnpoolingName),
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .prepare = PrepareUnpooling});
}

}  // namespace tflq::special

absl::StatusOr<tflq::ArgmaxPoolOptions> tflq::ReadArgmaxPoolOptions(const Node& node) {
  // A place has to be exact as a float.
  constexpr int64_t kLargestWindow = 1 << 16;
  ArgmaxPoolOptions stored;
  const auto& bytes = node.custom_options;
  TFLQ_ENSURE(bytes.size() >= sizeof(stored), "its options have ", bytes.size(),
              " bytes, but need ", sizeof(stored));
  std::memcpy(&stored, bytes.data(), sizeof(stored));
  TFLQ_ENSURE(stored.padding == 1 || stored.padding == 2, "its padding is ", stored.padding,
              ", which is neither SAME (1) nor VALID (2)");
  TFLQ_ENSURE(std::min({stored.stride_w, stored.stride_h, stored.width, stored.height}) > 0 &&
                  int64_t{stored.width} * stored.height <= kLargestWindow,
              "its window or its strides are out of range");
  if (stored.activation != 0)
    return Unsupported("it has a fused activation, which XNNPACK refuses too");
  return stored;
}
