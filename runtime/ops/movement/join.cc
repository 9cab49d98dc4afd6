#include <algorithm>
#include <cmath>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

// The runtime refuses int8 operands on different scales here, where elsewhere it copies them.
absl::Status CheckSameScale(const TensorView& input, const TensorView& output) {
  TFLQ_ENSURE(input.type != DType::kInt8 || input.affine() == output.affine(), "'",
              input.tensor->name, "' and '", output.tensor->name,
              "' must have the same scale and zero point");
  return absl::OkStatus();
}

// Old all-uint8 models join tensors on different scales.
struct ScaleChange {
  ScaleChange(Affine from, Affine to) {
    const float scale = from.scale * (1.0f / to.scale);
    const float bias = -static_cast<float>(from.zero_point) * scale;
    for (int value = 0; value < 256; ++value) {
      const float result = std::round(value * scale + bias) + static_cast<float>(to.zero_point);
      table[value] = static_cast<uint8_t>(std::fmin(std::fmax(result, 0.0f), 255.0f));
    }
  }

  std::array<uint8_t, 256> table;
  // The run of each output row that it applies to.
  int64_t first = 0;
  int64_t count = 0;
};

Kernel WithRescaling(const PrepareContext& context, Moves moves, const Shape& shape, int axis) {
  const int rank = static_cast<int>(shape.size());
  const Affine to = context.output().affine();
  std::vector<ScaleChange> parts;
  int64_t row = 0;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const Shape& own = context.input(i).shape;
    const int64_t count = own.empty() ? 1 : Product(own, axis, rank);
    if (context.input(i).affine() != to) {
      ScaleChange& part = parts.emplace_back(context.input(i).affine(), to);
      part.first = row;
      part.count = count;
    }
    row += count;
  }
  return [moves = std::move(moves), parts = std::move(parts), row](const RunContext& run) {
    const absl::Status status = moves(run);
    const std::span output = run.output().Span<uint8_t>();
    for (const ScaleChange& part : parts) {
      for (size_t at = 0; at < output.size(); at += row) {
        for (uint8_t& value : output.subspan(at + part.first, part.count))
          value = part.table[value];
      }
    }
    return status;
  };
}

absl::StatusOr<Kernel> PrepareConcatenation(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, kAllInputs));
  TFLQ_ENSURE(context.options().Int("fused_activation_function") == 0,
              "the runtime has no fused activation for it");
  TFLQ_ASSIGN_OR_RETURN(const int axis, ResolveAxis(context.options().Int("axis"),
                                                    std::max(context.input(0).rank(), 1)));
  // Scalars are joined as vectors of one element.
  const auto shape_of = [&](int i) {
    return context.input(i).rank() == 0 ? Shape{1} : context.input(i).shape;
  };
  Shape shape = shape_of(0);
  std::vector<int64_t> extents(shape.begin(), shape.end());
  for (int i = 1; i < context.num_inputs(); ++i) {
    const Shape part = shape_of(i);
    if (part.size() == shape.size()) shape[axis] = part[axis];
    TFLQ_ENSURE(part == shape, "cannot join ", ShapeText(shape_of(0)), " and ", ShapeText(part),
                " along axis ", axis);
    extents[axis] += part[axis];
  }
  TFLQ_RETURN_IF_ERROR(SetOutputExtents(context, extents));
  shape[axis] = static_cast<int32_t>(extents[axis]);

  Moves moves(width);
  Window to = Window::Of(shape);
  for (int i = 0; i < context.num_inputs(); ++i) {
    TFLQ_RETURN_IF_ERROR(CheckSameScale(context.input(i), context.output()));
    const Shape part = shape_of(i);
    moves.Copy(i, part, Window::Of(part), to);
    to.Skip(axis, part[axis]);
  }
  if (context.output().type != DType::kUint8 || NumElements(shape) == 0) return moves;
  return WithRescaling(context, std::move(moves), shape, axis);
}

absl::StatusOr<Kernel> PreparePack(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, kAllInputs));
  const TensorView& first = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(context.options().Int("axis"), first.rank() + 1));
  Shape shape = first.shape;
  shape.insert(shape.begin() + axis, context.num_inputs());
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  Window to = Window::Of(shape);
  shape[axis] = 1;
  Moves moves(width);
  for (int i = 0; i < context.num_inputs(); ++i, to.Skip(axis, 1)) {
    TFLQ_ENSURE(context.input(i).shape == first.shape, "cannot stack ", ShapeText(first.shape),
                " and ", ShapeText(context.input(i).shape));
    TFLQ_RETURN_IF_ERROR(CheckSameScale(context.input(i), context.output()));
    moves.Copy(i, shape, Window::Of(shape), to);
  }
  return moves;
}

// Cuts an input into pieces whose `sizes` add up to the axis's extent.
absl::StatusOr<Kernel> Cut(PrepareContext& context, int input, int axis, const Shape& sizes,
                           bool keep_axis) {
  TFLQ_ASSIGN_OR_RETURN(const int width,
                        ElementWidth(context, Inputs(input), context.num_outputs()));
  Shape piece = context.input(input).shape;
  Window from = Window::Of(piece);
  Moves moves(width);
  for (int i = 0; i < context.num_outputs(); ++i) {
    piece[axis] = sizes[i];
    Shape shape = piece;
    if (!keep_axis) shape.erase(shape.begin() + axis);
    TFLQ_RETURN_IF_ERROR(context.SetOutputShape(i, std::move(shape)));
    moves.Copy(input, piece, from, Window::Of(piece), i);
    from.Skip(axis, sizes[i]);
  }
  return moves;
}

absl::StatusOr<Kernel> PrepareUnpack(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int axis, ResolveAxis(context.options().Int("axis"), input.rank()));
  TFLQ_ENSURE(input.dim(axis) == context.num_outputs(), "axis ", axis, " of ",
              ShapeText(input.shape), " does not give ", context.num_outputs(), " outputs");
  for (int i = 0; i < context.num_outputs(); ++i) {
    TFLQ_RETURN_IF_ERROR(CheckSameScale(input, context.output(i)));
  }
  return Cut(context, 0, axis, Shape(context.num_outputs(), 1), /*keep_axis=*/false);
}

absl::StatusOr<Kernel> PrepareSplit(PrepareContext& context) {
  const TensorView& input = context.input(1);
  const int pieces = context.num_outputs();
  TFLQ_ASSIGN_OR_RETURN(const int axis, AxisInput(context, 0, input.rank()));
  TFLQ_ENSURE(input.dim(axis) % pieces == 0, "axis ", axis, " of ", ShapeText(input.shape),
              " does not split into ", pieces, " equal parts");
  return Cut(context, 1, axis, Shape(pieces, input.dim(axis) / pieces), /*keep_axis=*/true);
}

absl::StatusOr<Kernel> PrepareSplitV(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int axis, AxisInput(context, 2, input.rank()));
  TFLQ_ASSIGN_OR_RETURN(Shape sizes, Int32s(context, 1, "sizes", context.num_outputs()));
  int64_t rest = input.dim(axis);
  for (const int32_t size : sizes) rest -= std::max(size, 0);
  if (const auto unknown = std::ranges::find(sizes, -1); unknown != sizes.end() && rest >= 0) {
    *unknown = static_cast<int32_t>(rest);
    rest = 0;
  }
  TFLQ_ENSURE(rest == 0 && std::ranges::min(sizes) >= 0, "the sizes ", ShapeText(sizes),
              " do not add up to axis ", axis, " of ", ShapeText(input.shape));
  return Cut(context, 0, axis, sizes, /*keep_axis=*/true);
}

}  // namespace

void AddJoinOps(OpList& ops) {
  AddCopying(ops, {.code = OpCode::kConcatenation,
                   .max_inputs = kAnyCount,
                   .prepare = PrepareConcatenation,
                   .data_inputs = kAllInputs,
                   .versions = {2, 3}});
  AddCopying(ops, {.code = OpCode::kPack,
                   .max_inputs = kAnyCount,
                   .prepare = PreparePack,
                   .data_inputs = kAllInputs,
                   .versions = {2, 3}});
  AddCopying(ops, {.code = OpCode::kUnpack,
                   .max_outputs = kAnyCount,
                   .prepare = PrepareUnpack,
                   .versions = {2, 4}});
  AddCopying(ops, {.code = OpCode::kSplit,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .max_outputs = kAnyCount,
                   .prepare = PrepareSplit,
                   .data_inputs = Inputs(1),
                   .versions = {2, 4}});
  AddCopying(ops, {.code = OpCode::kSplitV,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .max_outputs = kAnyCount,
                   .prepare = PrepareSplitV,
                   .versions = {2, 1}});
}

}  // namespace tflq::movement
