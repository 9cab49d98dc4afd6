#include <cmath>

#include "kernels/bilinear.h"
#include "kernels/fixed_point.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"

namespace tflq::math {
namespace {

// How one axis is resampled.
struct Sampling {
  int64_t from = 0;
  int64_t to = 0;
  bool align_corners = false;
  bool half_pixel_centers = false;

  // 1 where the first and last positions of both sides coincide.
  int64_t inset() const { return align_corners && to > 1 ? 1 : 0; }

  void Locate(int64_t i, Neighbours<float>& at) const {
    const float step = static_cast<float>(from - inset()) / static_cast<float>(to - inset());
    const auto index = static_cast<float>(i);
    const float position = half_pixel_centers ? (index + 0.5f) * step - 0.5f : index * step;
    at.lower = std::clamp<int64_t>(static_cast<int64_t>(std::floor(position)), 0, from - 1);
    at.upper = std::clamp<int64_t>(static_cast<int64_t>(std::ceil(position)), 0, from - 1);
    at.upper_weight = position - static_cast<float>(at.lower);
  }

  // In 1024ths. The step is rounded, so positions drift on long axes, as they do in the runtimes.
  void Locate(int64_t i, Neighbours<int32_t>& at) const {
    const int64_t step = (1024 * (from - inset()) + (to - inset()) / 2) / (to - inset());
    const int64_t position = i * step + (half_pixel_centers ? step / 2 - 512 : 0);
    at.lower = std::clamp<int64_t>(position / 1024, 0, from - 1);
    at.upper = std::clamp<int64_t>((position + 1023) / 1024, 0, from - 1);
    at.upper_weight = at.lower == at.upper ? 0 : static_cast<int32_t>(position % 1024);
  }
};

// Stretches each source row once, and blends pairs of them.
template <typename T, typename Wide>
struct Resizer {
  Sampling vertical;
  Sampling horizontal;
  void (*stretch)(const T*, std::span<const Neighbours<Wide>>, int64_t,
                  Wide*) = reference::StretchRow<T, Wide>;
  void (*blend)(const Wide*, const Wide*, Wide, std::span<T>) = reference::BlendRows<T, Wide>;

  void Run(const RunContext& run, const T* in, T* out) const {
    const int64_t channels = run.input(0).dim(3);
    const int64_t in_row = horizontal.from * channels;
    const int64_t out_row = horizontal.to * channels;
    const std::span columns(run.Scratch<Neighbours<Wide>>(horizontal.to), horizontal.to);
    for (int64_t x = 0; x < horizontal.to; ++x) {
      horizontal.Locate(x, columns[x]);
      columns[x].lower *= channels;
      columns[x].upper *= channels;
    }
    // Neighbouring rows differ in parity, so each keeps its own half of the buffer.
    Wide* buffer = run.Scratch<Wide>(2 * out_row, 1);
    for (int32_t image = 0; image < run.input(0).dim(0); ++image, in += vertical.from * in_row) {
      int64_t held[2] = {-1, -1};
      const auto stretched = [&](int64_t row) {
        Wide* half = buffer + row % 2 * out_row;
        if (std::exchange(held[row % 2], row) != row) {
          stretch(in + row * in_row, columns, channels, half);
        }
        return half;
      };
      for (int64_t y = 0; y < vertical.to; ++y, out += out_row) {
        Neighbours<Wide> rows;
        vertical.Locate(y, rows);
        blend(stretched(rows.lower), stretched(rows.upper), rows.upper_weight,
              std::span(out, out_row));
      }
    }
  }

  absl::Status operator()(const RunContext& run) const {
    if (run.output().size() > 0) Run(run, run.input(0).As<T>(), run.output().As<T>());
    return absl::OkStatus();
  }
};

template <typename T, typename Wide>
Resizer<T, Wide> Tuned(const PrepareContext& context, Sampling vertical, Sampling horizontal) {
  if (context.runtime().reference_kernels) return {vertical, horizontal};
  return {vertical, horizontal, StretchRow, BlendRows};
}

// The old uint8 kernel sums four weighted corners in float, in this order.
uint8_t Interpolate(const uint8_t* image, const Neighbours<float>& y, const Neighbours<float>& x,
                    int64_t width, int64_t channels) {
  const auto at = [&](int64_t row, int64_t column) -> float {
    return image[(row * width + column) * channels];
  };
  const float down = y.upper_weight;
  const float right = x.upper_weight;
  return TruncateAndSaturate<uint8_t>(
      at(y.lower, x.lower) * (1 - down) * (1 - right) + at(y.upper, x.lower) * down * (1 - right) +
      at(y.lower, x.upper) * (1 - down) * right + at(y.upper, x.upper) * down * right + 0.5f);
}

Kernel Uint8Kernel(Sampling vertical, Sampling horizontal) {
  return [=](const RunContext& run) {
    const int64_t channels = run.input(0).dim(3);
    const std::span<uint8_t> out = run.output().Span<uint8_t>();
    for (int64_t pixel = 0; pixel * channels < std::ssize(out); ++pixel) {
      const int64_t row = pixel / horizontal.to;
      const uint8_t* image = run.input(0).As<uint8_t>() +
                             row / vertical.to * vertical.from * horizontal.from * channels;
      Neighbours<float> y;
      Neighbours<float> x;
      vertical.Locate(row % vertical.to, y);
      horizontal.Locate(pixel % horizontal.to, x);
      for (int64_t c = 0; c < channels; ++c) {
        out[pixel * channels + c] = Interpolate(image + c, y, x, horizontal.from, channels);
      }
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareResizeBilinear(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckSameType(input, context.output()));
  TFLQ_ENSURE(input.rank() == 4 && input.dim(1) > 0 && input.dim(2) > 0,
              "the input must be a batch of images, not ", ShapeText(input.shape));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> size, context.Ints(1));
  TFLQ_ENSURE(
      size.size() == 2 && std::min(size[0], size[1]) > 0 && std::max(size[0], size[1]) <= INT32_MAX,
      "the size must be a positive height and width");
  const bool corners = context.options().Bool("align_corners");
  const bool centers = context.options().Bool("half_pixel_centers");
  TFLQ_ENSURE(!corners || !centers, "align_corners and half_pixel_centers exclude each other");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, {input.dim(0), static_cast<int32_t>(size[0]),
                                                  static_cast<int32_t>(size[1]), input.dim(3)}));
  const Sampling vertical = {input.dim(1), size[0], corners, centers};
  const Sampling horizontal = {input.dim(2), size[1], corners, centers};
  switch (input.type) {
    case DType::kFloat32:
      return Tuned<float, float>(context, vertical, horizontal);
    case DType::kUint8:
      return Uint8Kernel(vertical, horizontal);
    case DType::kInt8:
      return Tuned<int8_t, int32_t>(context, vertical, horizontal);
    case DType::kInt16:
      return Resizer<int16_t, int32_t>{vertical, horizontal};
    default:
      return UnsupportedType(input);
  }
}

int Version(const Subgraph& graph, const Node& node) {
  if (graph.tensors[node.outputs[0]].type == DType::kInt16) return 4;
  return node.options.Bool("half_pixel_centers") ? 3 : 2;
}

}  // namespace

void AddResizeBilinear(OpList& ops) {
  ops.push_back({.code = OpCode::kResizeBilinear,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .prepare = PrepareResizeBilinear,
                 .scale_rule = ScaleRule::kSame,
                 .flow = Flow::kAverage,
                 .version = Version});
}

}  // namespace tflq::math
