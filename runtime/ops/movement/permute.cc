#include <algorithm>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

absl::StatusOr<Kernel> PrepareTranspose(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const Shape order, Int32s(context, 1, "permutation", input.rank()));
  const Window whole = Window::Of(input.shape);
  std::vector<bool> seen(input.rank());
  Shape shape;
  Window from;
  for (const int32_t entry : order) {
    TFLQ_ASSIGN_OR_RETURN(const int axis, ResolveAxis(entry, input.rank()));
    TFLQ_ENSURE(!seen[axis], ShapeText(order), " is not a permutation");
    seen[axis] = true;
    shape.push_back(input.dim(axis));
    from.strides.push_back(whole.strides[axis]);
  }
  return CopyWindow(context, shape, from);
}

absl::StatusOr<Kernel> PrepareReverse(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const Shape axes, Int32s(context, 1, "axes"));
  Window from = Window::Of(input.shape);
  for (const int32_t entry : axes) {
    TFLQ_ASSIGN_OR_RETURN(const int axis, ResolveAxis(entry, input.rank()));
    TFLQ_ENSURE(from.strides[axis] >= 0, "axis ", axis, " is listed twice");
    from.Skip(axis, input.dim(axis) - 1).strides[axis] *= -1;
  }
  return CopyWindow(context, input.shape, from);
}

absl::StatusOr<Kernel> PrepareReverseSequence(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  TFLQ_ASSIGN_OR_RETURN(const int time,
                        ResolveAxis(context.options().Int("seq_dim"), input.rank()));
  TFLQ_ASSIGN_OR_RETURN(const int batch,
                        ResolveAxis(context.options().Int("batch_dim"), input.rank()));
  TFLQ_ENSURE(time != batch, "the sequence and the batch are the same axis");
  TFLQ_RETURN_IF_ERROR(CheckIndexType(context.input(1)));
  TFLQ_ENSURE(context.input(1).size() == input.dim(batch), "it needs a length for each sequence");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, input.shape));
  const Window whole = Window::Of(input.shape);
  Shape frame = input.shape;
  frame[time] = frame[batch] = 1;
  return [copy = CopyOf(frame, whole, whole, width), time, time_step = whole.strides[time] * width,
          batch_step = whole.strides[batch] * width](const RunContext& run) {
    if (run.output().size() == 0) return absl::OkStatus();
    const uint8_t* from = run.input(0).As<uint8_t>();
    uint8_t* to = run.output().As<uint8_t>();
    const int64_t steps = run.input(0).dim(time);
    int64_t start = 0;
    for (const int64_t length : Widen(run, run.input(1))) {
      TFLQ_ENSURE(length >= 0 && length <= steps, "length ", length, " is outside 0 to ", steps);
      for (int64_t t = 0; t < steps; ++t) {
        const int64_t source = t < length ? length - 1 - t : t;
        copy.Run(from + start + source * time_step, to + start + t * time_step);
      }
      start += batch_step;
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<int32_t> BlockSize(const PrepareContext& context) {
  const int64_t block = context.options().Int("block_size");
  TFLQ_ENSURE(context.input(0).rank() == 4, "the input must have rank 4");
  TFLQ_ENSURE(block >= 1 && block < (1 << 15), "block size ", block, " is out of range");
  return static_cast<int32_t>(block);
}

// Both directions see the input as six axes and swap the middle two.
absl::StatusOr<Kernel> SwapMiddleAxes(PrepareContext& context, Shape box,
                                      std::span<const int64_t> output) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  TFLQ_RETURN_IF_ERROR(SetOutputExtents(context, output));
  Window from = Window::Of(box);
  std::swap(box[2], box[3]);
  std::swap(from.strides[2], from.strides[3]);
  return Moves(width).Copy(0, box, from, Window::Of(box));
}

absl::StatusOr<Kernel> PrepareSpaceToDepth(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int32_t block, BlockSize(context));
  const Shape& in = context.input(0).shape;
  TFLQ_ENSURE(in[1] % block == 0 && in[2] % block == 0, "block size ", block,
              " does not divide the height and width of ", ShapeText(in));
  const int64_t out[] = {in[0], in[1] / block, in[2] / block, int64_t{in[3]} * block * block};
  return SwapMiddleAxes(context, {in[0], in[1] / block, block, in[2] / block, block, in[3]}, out);
}

absl::StatusOr<Kernel> PrepareDepthToSpace(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int32_t block, BlockSize(context));
  const Shape& in = context.input(0).shape;
  TFLQ_ENSURE(in[3] % (block * block) == 0, "the square of block size ", block,
              " does not divide the depth of ", ShapeText(in));
  const int32_t depth = in[3] / (block * block);
  const int64_t out[] = {in[0], int64_t{in[1]} * block, int64_t{in[2]} * block, depth};
  return SwapMiddleAxes(context, {in[0], in[1], in[2], block, block, depth}, out);
}

}  // namespace

void AddPermuteOps(OpList& ops) {
  AddCopying(ops, {.code = OpCode::kTranspose,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareTranspose,
                   .versions = {2, 5}});
  AddCopying(ops, {.code = OpCode::kReverseV2,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareReverse,
                   .versions = {3, 1}});
  AddCopying(ops, {.code = OpCode::kReverseSequence,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareReverseSequence});
  AddCopying(ops,
             {.code = OpCode::kSpaceToDepth, .prepare = PrepareSpaceToDepth, .versions = {2, 1}});
  // Int8 came with version 2, but the reference resolver loads only version 1, and runs int8 in it.
  AddCopying(ops, {.code = OpCode::kDepthToSpace, .prepare = PrepareDepthToSpace});
}

}  // namespace tflq::movement
