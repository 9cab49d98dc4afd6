// CONV_3D gathers from a wide grid into a narrow one; CONV_3D_TRANSPOSE scatters the other way.

#include <algorithm>
#include <array>

#include "graph/query.h"
#include "kernels/matrix_vector.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

constexpr DType kReal = DType::kFloat32;

struct Axis {
  int64_t wide, narrow, taps, stride, dilation, padding;

  // Calls visit(tap, place in the wide grid) for the taps of one narrow place that lie inside it.
  template <typename Visit>
  void ForEachTap(int64_t place, const Visit& visit) const {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at = place * stride - padding + tap * dilation;
      if (at >= 0 && at < wide) visit(tap, at);
    }
  }
};
using Axes = std::array<Axis, 3>;

absl::StatusOr<Axes> WindowAxesOf(const Attributes& options, const Shape& wide,
                                  const Shape& filter) {
  const bool same = options.Int("padding") == static_cast<int64_t>(Padding::kSame);
  Axes axes;
  for (int i = 0; i < 3; ++i) {
    const std::string name(1, "dhw"[i]);
    Axis& axis = axes[i];
    axis = {.wide = wide[i + 1],
            .taps = filter[i],
            .stride = options.Int(Cat("stride_", name)),
            .dilation = options.Int(Cat("dilation_", name, "_factor"), 1)};
    TFLQ_ENSURE(axis.stride > 0 && axis.dilation > 0, "its strides and dilations must be positive");
    const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
    axis.narrow =
        std::max<int64_t>((axis.wide + axis.stride - (same ? 1 : reach)) / axis.stride, 0);
    axis.padding = std::max<int64_t>((axis.narrow - 1) * axis.stride + reach - axis.wide, 0) / 2;
  }
  return axes;
}

Shape NarrowShape(const Axes& axes, int32_t batch, int32_t depth) {
  Shape shape = {batch};
  for (const Axis& axis : axes) shape.push_back(static_cast<int32_t>(axis.narrow));
  shape.push_back(depth);
  return shape;
}

// Calls link(narrow place, tap, wide place), all of them flat indices, for each pair of places.
template <typename Link>
void ForEachLink(const Axes& axes, int64_t narrow_places, const Link& link) {
  const Axis &d = axes[0], &h = axes[1], &w = axes[2];
  for (int64_t place = 0; place < narrow_places; ++place) {
    const int64_t row = place / w.narrow, plane = row / h.narrow, sample = plane / d.narrow;
    d.ForEachTap(plane % d.narrow, [&](int64_t tap_d, int64_t z) {
      h.ForEachTap(row % h.narrow, [&](int64_t tap_h, int64_t y) {
        w.ForEachTap(place % w.narrow, [&](int64_t tap_w, int64_t x) {
          link(place, (tap_d * h.taps + tap_h) * w.taps + tap_w,
               ((sample * d.wide + z) * h.wide + y) * w.wide + x);
        });
      });
    });
  }
}

// The filter is input 1, [d, h, w, wide depth, narrow depth]; the bias follows the data.
absl::StatusOr<Kernel> MakeKernel(const PrepareContext& context, const Axes& axes,
                                  bool transposed) {
  const int data = transposed ? 2 : 0, bias = transposed ? 3 : 2;
  const int64_t wide_depth = context.input(1).dim(3), narrow_depth = context.input(1).dim(4);
  const auto depth = static_cast<int32_t>(transposed ? wide_depth : narrow_depth);
  if (context.has_input(bias)) {
    TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(bias), "the bias", kReal, {depth}));
  }
  TFLQ_ASSIGN_OR_RETURN(const Activation activation, CheckedActivation(context.node()));
  const Range bounds = ActivationBounds(activation);
  return Kernel([=](const RunContext& run) {
    const float *input = run.input(data).As<float>(), *filter = run.input(1).As<float>();
    const std::span<float> output = run.output().Span<float>();
    std::ranges::fill(output, 0.0f);
    const int64_t places = (transposed ? run.input(data) : run.output()).size() / narrow_depth;
    ForEachLink(axes, places, [&](int64_t narrow, int64_t tap, int64_t wide) {
      const float* matrix = filter + tap * wide_depth * narrow_depth;
      if (transposed) {
        AddMatrixVector(matrix, wide_depth, narrow_depth, input + narrow * narrow_depth,
                        &output[wide * wide_depth]);
      } else {
        AddVectorMatrix(input + wide * wide_depth, matrix, wide_depth, narrow_depth,
                        &output[narrow * narrow_depth]);
      }
    });
    const float* offsets = run.has_input(bias) ? run.input(bias).As<float>() : nullptr;
    for (size_t at = 0; at < output.size(); at += depth) {
      for (int32_t i = 0; i < depth; ++i) {
        output[at + i] = bounds.Clamp(output[at + i] + (offsets ? offsets[i] : 0));
      }
    }
    return absl::OkStatus();
  });
}

absl::Status CheckFilter(const TensorView& filter, const Shape& wide) {
  TFLQ_RETURN_IF_ERROR(CheckRank(filter, "the filter", kReal, 5));
  TFLQ_ENSURE(filter.size() > 0 && wide.size() == 5 && filter.dim(3) == wide[4], "its filter ",
              ShapeText(filter.shape), " does not fit the shape ", ShapeText(wide));
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareConv3D(PrepareContext& context) {
  const TensorView &input = context.input(0), &filter = context.input(1);
  TFLQ_RETURN_IF_ERROR(CheckRank(input, "the input", kReal, 5));
  TFLQ_RETURN_IF_ERROR(CheckFilter(filter, input.shape));
  TFLQ_ASSIGN_OR_RETURN(const Axes axes,
                        WindowAxesOf(context.options(), input.shape, filter.shape));
  TFLQ_RETURN_IF_ERROR(
      SetOutput(context, 0, kReal, NarrowShape(axes, input.dim(0), filter.dim(4))));
  return MakeKernel(context, axes, false);
}

absl::StatusOr<Kernel> PrepareConv3DTranspose(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const Shape wide, ShapeOperand(context, 0));
  const TensorView& filter = context.input(1);
  TFLQ_RETURN_IF_ERROR(CheckFilter(filter, wide));
  TFLQ_ASSIGN_OR_RETURN(const Axes axes, WindowAxesOf(context.options(), wide, filter.shape));
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(2), "the input", kReal,
                                    NarrowShape(axes, wide[0], filter.dim(4))));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, kReal, wide));
  return MakeKernel(context, axes, true);
}

}  // namespace

void AddConv3DOps(OpList& ops) {
  ops.push_back(
      {.code = OpCode::kConv3D, .min_inputs = 2, .max_inputs = 3, .prepare = PrepareConv3D});
  ops.push_back({.code = OpCode::kConv3DTranspose,
                 .min_inputs = 3,
                 .max_inputs = 4,
                 .prepare = PrepareConv3DTranspose,
                 .data_inputs = Inputs(2)});
}

}  // namespace tflq::special
