#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

absl::Status CopyBytes(const RunContext& context) {
  const int64_t bytes = context.input(0).bytes();
  if (bytes > 0) std::memcpy(context.output().data, context.input(0).data, bytes);
  return absl::OkStatus();
}

absl::StatusOr<Kernel> Relabel(PrepareContext& context, Shape shape) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(ElementWidth(context).status());
  TFLQ_ENSURE(NumElements(shape) == input.size(), "cannot reshape ", ShapeText(input.shape), " to ",
              ShapeText(shape));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, std::move(shape)));
  return CopyBytes;
}

absl::StatusOr<Shape> RequestedShape(PrepareContext& context) {
  // Like the runtime, fall back on the options for a second input that is no int32 vector.
  if (context.has_input(1) && context.input(1).rank() == 1 &&
      context.input(1).type == DType::kInt32) {
    return Int32s(context, 1, "new shape");
  }
  const std::vector<int64_t> extents = context.options().Ints("new_shape");
  // Old converters wrote a scalar's shape as [0].
  if (extents.size() == 1 && extents[0] == 0) return Shape();
  return Shape(extents.begin(), extents.end());
}

int64_t ProductOfPositive(Shape shape) {
  std::erase_if(shape, [](int32_t extent) { return extent <= 0; });
  return NumElements(shape);
}

absl::StatusOr<Kernel> PrepareReshape(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(Shape shape, RequestedShape(context));
  TFLQ_ENSURE(std::ranges::count(shape, -1) <= 1, "the new shape ", ShapeText(shape),
              " has more than one -1");
  if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    const bool takes_zero = input.size() == 0 && std::ranges::count(shape, 0) == 0;
    const int64_t extent =
        takes_zero ? 0 : ProductOfPositive(input.shape) / ProductOfPositive(shape);
    TFLQ_ENSURE(std::in_range<int32_t>(extent), "the new shape ", ShapeText(shape), " is too long");
    *unknown = static_cast<int32_t>(extent);
  }
  return Relabel(context, std::move(shape));
}

absl::StatusOr<Kernel> PrepareSqueeze(PrepareContext& context) {
  const TensorView& input = context.input(0);
  const std::vector<int64_t> listed = context.options().Ints("squeeze_dims");
  std::vector<bool> chosen(input.rank(), listed.empty());
  for (const int64_t entry : listed) {
    TFLQ_ASSIGN_OR_RETURN(const int axis, ResolveAxis(entry, input.rank()));
    TFLQ_ENSURE(input.dim(axis) == 1, "axis ", axis, " of ", ShapeText(input.shape), " is not 1");
    chosen[axis] = true;
  }
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!chosen[axis] || input.dim(axis) != 1) shape.push_back(input.dim(axis));
  }
  return Relabel(context, std::move(shape));
}

absl::StatusOr<Kernel> PrepareExpandDims(PrepareContext& context) {
  Shape shape = context.input(0).shape;
  TFLQ_ASSIGN_OR_RETURN(const int axis, AxisInput(context, 1, context.input(0).rank() + 1));
  shape.insert(shape.begin() + axis, 1);
  return Relabel(context, std::move(shape));
}

absl::StatusOr<Kernel> PrepareBitcast(PrepareContext& context) {
  const DType from = context.input(0).type;
  const DType to = context.output().type;
  TFLQ_ENSURE(TypeBits(from) >= 8 && TypeBits(to) >= 8 && to != DType::kBool, "cannot read ",
              TypeName(from), " as ", TypeName(to));
  Shape shape = context.input(0).shape;
  if (TypeBits(from) > TypeBits(to)) shape.push_back(TypeBits(from) / TypeBits(to));
  if (TypeBits(from) < TypeBits(to)) {
    const int parts = TypeBits(to) / TypeBits(from);
    TFLQ_ENSURE(!shape.empty() && shape.back() == parts, "the last extent of ", ShapeText(shape),
                " must be ", parts);
    shape.pop_back();
  }
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, std::move(shape)));
  return CopyBytes;
}

}  // namespace

void AddReshapeOps(OpList& ops) {
  AddCopying(ops, {.code = OpCode::kReshape, .max_inputs = 2, .prepare = PrepareReshape});
  AddCopying(ops, {.code = OpCode::kSqueeze, .prepare = PrepareSqueeze});
  AddCopying(ops, {.code = OpCode::kExpandDims,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareExpandDims});
  ops.push_back({.code = OpCode::kBitcast, .prepare = PrepareBitcast});
}

}  // namespace tflq::movement
