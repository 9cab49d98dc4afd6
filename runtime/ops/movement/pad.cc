#include <algorithm>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

struct Padded {
  // Two for each axis: before and after.
  Shape paddings;
  Shape shape;
  // The input's place in the output.
  Window inside;
};

absl::StatusOr<Padded> ReadPaddings(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const Shape paddings, Int32s(context, 1, "paddings", 2 * input.rank()));
  TFLQ_ENSURE(std::ranges::all_of(paddings, [](int32_t amount) { return amount >= 0; }),
              "the paddings ", ShapeText(paddings), " must not be negative");
  std::vector<int64_t> extents(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    extents[axis] = int64_t{input.dim(axis)} + paddings[2 * axis] + paddings[2 * axis + 1];
  }
  TFLQ_RETURN_IF_ERROR(SetOutputExtents(context, extents));
  Padded padded = {paddings, Shape(extents.begin(), extents.end())};
  padded.inside = Window::Of(padded.shape);
  for (int axis = 0; axis < input.rank(); ++axis) padded.inside.Skip(axis, paddings[2 * axis]);
  return padded;
}

// Copies the input, then grows it one axis at a time from the last, so that each byte is written
// once. border(box, to, axis, after) must fill the box on one side of what is already there.
template <typename Border>
void Surround(const Shape& input, const Padded& padded, Moves& moves, Border border) {
  moves.Copy(0, input, Window::Of(input), padded.inside);
  Shape box = input;
  Window corner = padded.inside;
  for (int axis = static_cast<int>(input.size()) - 1; axis >= 0; --axis) {
    box[axis] = padded.paddings[2 * axis + 1];
    border(box, Window(corner).Skip(axis, input[axis]), axis, true);
    box[axis] = padded.paddings[2 * axis];
    border(box, corner.Skip(axis, -box[axis]), axis, false);
    box[axis] = padded.shape[axis];
  }
}

absl::StatusOr<Kernel> PreparePad(PrepareContext& context) {
  const bool has_value = context.has_input(2);
  TFLQ_ASSIGN_OR_RETURN(const int width,
                        ElementWidth(context, has_value ? Inputs(0, 2) : Inputs(0)));
  if (has_value) TFLQ_RETURN_IF_ERROR(CheckSingleValue(context.input(2), "padding value"));
  TFLQ_ASSIGN_OR_RETURN(const Padded padded, ReadPaddings(context));
  Moves moves(width, ZeroOf(context.output()));
  Surround(context.input(0).shape, padded, moves,
           [&](const Shape& box, const Window& to, int, bool) {
             moves.Fill(has_value ? 2 : Moves::kConstant, box, to);
           });
  return moves;
}

absl::StatusOr<Kernel> PrepareMirrorPad(PrepareContext& context) {
  const Shape& shape = context.input(0).shape;
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  TFLQ_ASSIGN_OR_RETURN(const Padded padded, ReadPaddings(context));
  // REFLECT (0) does not repeat the edge, and SYMMETRIC does.
  const int gap = context.options().Int("mode") == 0 ? 1 : 0;
  for (size_t i = 0; i < padded.paddings.size(); ++i) {
    TFLQ_ENSURE(padded.paddings[i] <= std::max(shape[i / 2] - gap, 0), "the paddings ",
                ShapeText(padded.paddings), " are wider than ", ShapeText(shape), " can mirror");
  }
  Moves moves(width);
  Surround(shape, padded, moves, [&](const Shape& box, const Window& to, int axis, bool after) {
    Window from = to;
    from.Skip(axis, after ? -1 - gap : 2 * int64_t{box[axis]} - 1 + gap);
    from.strides[axis] *= -1;
    moves.Copy(Moves::kOutput, box, from, to);
  });
  return moves;
}

absl::StatusOr<Kernel> PrepareDilate(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, Inputs(0, 2)));
  TFLQ_RETURN_IF_ERROR(CheckSingleValue(context.input(2), "padding value"));
  TFLQ_ASSIGN_OR_RETURN(const Shape factors, Int32s(context, 1, "dilations", input.rank()));
  std::vector<int64_t> extents(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    TFLQ_ENSURE(factors[axis] >= 1, "the dilations ", ShapeText(factors), " must be positive");
    extents[axis] = std::max<int64_t>((input.dim(axis) - int64_t{1}) * factors[axis] + 1, 0);
  }
  TFLQ_RETURN_IF_ERROR(SetOutputExtents(context, extents));
  const Shape shape(extents.begin(), extents.end());
  Window to = Window::Of(shape);
  for (int axis = 0; axis < input.rank(); ++axis) to.strides[axis] *= factors[axis];
  return Moves(width).FillAll(2, shape).Copy(0, input.shape, Window::Of(input.shape), to);
}

// The diagonals of a batch of matrices.
Window Diagonals(const Shape& shape) {
  Window window = Window::Of(shape);
  const int64_t along_row = window.strides.back();
  window.strides.pop_back();
  window.strides.back() += along_row;
  return window;
}

absl::StatusOr<Kernel> PrepareMatrixDiag(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  const Shape& diagonal = context.input(0).shape;
  TFLQ_ENSURE(!diagonal.empty(), "the diagonal must not be a scalar");
  Shape shape = diagonal;
  shape.push_back(diagonal.back());
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  return Moves(width)
      .FillAll(Moves::kConstant, shape)
      .Copy(0, diagonal, Window::Of(diagonal), Diagonals(shape));
}

absl::StatusOr<Kernel> PrepareMatrixSetDiag(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, Inputs(0, 1)));
  const Shape& shape = context.input(0).shape;
  TFLQ_ENSURE(shape.size() >= 2, "the input must be a matrix, not ", ShapeText(shape));
  Shape diagonal(shape.begin(), shape.end() - 1);
  diagonal.back() = std::min(diagonal.back(), shape.back());
  TFLQ_ENSURE(context.input(1).shape == diagonal, "the diagonal must be ", ShapeText(diagonal));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  return Moves(width).CopyAll(0, shape).Copy(1, diagonal, Window::Of(diagonal), Diagonals(shape));
}

}  // namespace

void AddPadOps(OpList& ops) {
  for (const OpCode code : {OpCode::kPad, OpCode::kPadV2}) {
    AddCopying(ops, {.code = code,
                     .min_inputs = 2,
                     .max_inputs = 3,
                     .prepare = PreparePad,
                     .data_inputs = Inputs(0, 2),
                     .versions = {2, 3}});
  }
  AddCopying(ops, {.code = OpCode::kMirrorPad,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareMirrorPad,
                   .versions = {2, 3}});
  AddCopying(ops, {.code = OpCode::kDilate,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .prepare = PrepareDilate,
                   .data_inputs = Inputs(0, 2)});
  // The runtime fills with a stored 0, and it would read int16 as float.
  AddCopying(ops, {.code = OpCode::kMatrixDiag, .prepare = PrepareMatrixDiag, .symmetric = true});
  AddCopying(ops, {.code = OpCode::kMatrixSetDiag,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareMatrixSetDiag,
                   .data_inputs = Inputs(0, 1)});
}

}  // namespace tflq::movement
