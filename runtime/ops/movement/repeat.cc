#include <algorithm>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

absl::StatusOr<Kernel> PrepareTile(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  TFLQ_ASSIGN_OR_RETURN(const Shape multiples, Int32s(context, 1, "multiples", input.rank()));
  const Window whole = Window::Of(input.shape);
  std::vector<int64_t> extents;
  // Each axis becomes two: the repetitions, which read in place, and the input's own.
  Shape box;
  Window from;
  for (int axis = 0; axis < input.rank(); ++axis) {
    TFLQ_ENSURE(multiples[axis] >= 0, "the multiples ", ShapeText(multiples),
                " must not be negative");
    extents.push_back(int64_t{multiples[axis]} * input.dim(axis));
    box.insert(box.end(), {multiples[axis], input.dim(axis)});
    from.strides.insert(from.strides.end(), {0, whole.strides[axis]});
  }
  TFLQ_RETURN_IF_ERROR(SetOutputExtents(context, extents));
  return Moves(width).Copy(0, box, from, Window::Of(box));
}

absl::StatusOr<Kernel> PrepareBroadcastTo(PrepareContext& context) {
  const Shape& input = context.input(0).shape;
  TFLQ_ASSIGN_OR_RETURN(const Shape shape, Int32s(context, 1, "shape"));
  TFLQ_ASSIGN_OR_RETURN(const Shape common, BroadcastTogether(input, shape));
  TFLQ_ENSURE(common == shape, "cannot broadcast ", ShapeText(input), " to ", ShapeText(shape));
  return CopyWindow(context, shape, Window::Broadcast(input, static_cast<int>(shape.size())));
}

absl::StatusOr<Kernel> PrepareFill(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, Inputs(1)));
  TFLQ_RETURN_IF_ERROR(CheckSingleValue(context.input(1), "value"));
  TFLQ_ASSIGN_OR_RETURN(const Shape shape, Int32s(context, 0, "shape"));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  return Moves(width).FillAll(1, shape);
}

absl::StatusOr<Kernel> PrepareZerosLike(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, context.input(0).shape));
  return Moves(width).FillAll(Moves::kConstant, context.input(0).shape);
}

}  // namespace

void AddRepeatOps(OpList& ops) {
  // Int8 came with version 3, but the reference resolver stops at 2, and runs int8 in any.
  AddCopying(ops,
             {.code = OpCode::kTile, .min_inputs = 2, .max_inputs = 2, .prepare = PrepareTile});
  AddCopying(ops, {.code = OpCode::kBroadcastTo,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareBroadcastTo,
                   .versions = {3, 3}});
  AddCopying(ops, {.code = OpCode::kFill,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareFill,
                   .data_inputs = Inputs(1),
                   .versions = {3, 3}});
  ops.push_back({.code = OpCode::kZerosLike, .prepare = PrepareZerosLike});
}

}  // namespace tflq::movement
