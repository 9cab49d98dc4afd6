#include "runtime/ops/movement/movement.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

namespace tflq::movement {
namespace {

template <typename T>
void WidenIntegers(const TensorView& view, int64_t* values) {
  std::copy_n(view.As<T>(), view.size(), values);
}

// Apart from its sign, a float's bits are in the order of its values.
template <typename Bits>
void WidenFloats(const TensorView& view, int64_t* values) {
  const int64_t size = view.size();
  for (int64_t i = 0; i < size; ++i) {
    Bits bits;
    std::memcpy(&bits, view.As<uint8_t>() + i * sizeof bits, sizeof bits);
    const int64_t magnitude = bits & std::numeric_limits<Bits>::max();
    values[i] = bits < 0 ? -magnitude : magnitude;
  }
}

using Widener = void (*)(const TensorView&, int64_t*);

Widener WidenerOf(DType type) {
  switch (type) {
    case DType::kBool:
    case DType::kUint8:
      return WidenIntegers<uint8_t>;
    case DType::kInt8:
      return WidenIntegers<int8_t>;
    case DType::kUint16:
      return WidenIntegers<uint16_t>;
    case DType::kInt16:
      return WidenIntegers<int16_t>;
    case DType::kUint32:
      return WidenIntegers<uint32_t>;
    case DType::kInt32:
      return WidenIntegers<int32_t>;
    case DType::kInt64:
      return WidenIntegers<int64_t>;
    case DType::kFloat16:
    case DType::kBfloat16:
      return WidenFloats<int16_t>;
    case DType::kFloat32:
      return WidenFloats<int32_t>;
    case DType::kFloat64:
      return WidenFloats<int64_t>;
    default:
      return nullptr;
  }
}

absl::StatusOr<Shape> To32Bits(std::span<const int64_t> values, std::string_view what) {
  for (const int64_t value : values) {
    TFLQ_ENSURE(std::in_range<int32_t>(value), value, " in the ", what, " is out of range");
  }
  return Shape(values.begin(), values.end());
}

}  // namespace

void AddCopying(OpList& ops, OpDef def) {
  def.scale_rule = ScaleRule::kSame;
  def.flow = Flow::kCopy;
  ops.push_back(std::move(def));
}

absl::StatusOr<int> ElementWidth(const PrepareContext& context, uint32_t inputs, int outputs) {
  const DType type = context.output().type;
  for (int i = 0; i < context.num_inputs(); ++i) {
    if (!HasInput(inputs, i)) continue;
    TFLQ_ENSURE(context.has_input(i), "input ", i, " is missing");
    TFLQ_ENSURE(context.input(i).type == type, "input ", i, " is ", TypeName(context.input(i).type),
                " but the output is ", TypeName(type));
  }
  for (int i = 1; i < outputs; ++i) {
    TFLQ_ENSURE(context.output(i).type == type, "the outputs differ in type");
  }
  if (TypeBits(type) < 8) return Unsupported("tflq cannot run it on ", TypeName(type), " tensors");
  return TypeBits(type) / 8;
}

absl::StatusOr<Shape> Int32s(PrepareContext& context, int input, std::string_view what,
                             int64_t count) {
  const int64_t size = context.input(input).size();
  TFLQ_ENSURE(count < 0 || size == count, "the ", what, " must have ", count, " values, not ",
              size);
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> values, context.Ints(input));
  return To32Bits(values, what);
}

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  TFLQ_ENSURE(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<int> AxisInput(PrepareContext& context, int input, int rank) {
  TFLQ_ASSIGN_OR_RETURN(const Shape axis, Int32s(context, input, "axis", 1));
  return ResolveAxis(axis[0], rank);
}

absl::Status SetOutputExtents(PrepareContext& context, std::span<const int64_t> extents) {
  TFLQ_ASSIGN_OR_RETURN(Shape shape, To32Bits(extents, "output's shape"));
  return context.SetOutputShape(0, std::move(shape));
}

absl::StatusOr<Shape> BroadcastTogether(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return BroadcastTogether(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int32_t& extent = shape[a.size() - b.size() + i];
    TFLQ_ENSURE(extent == b[i] || extent == 1 || b[i] == 1, "shapes ", ShapeText(a), " and ",
                ShapeText(b), " do not broadcast");
    if (extent == 1) extent = b[i];
  }
  return shape;
}

absl::Status CheckSingleValue(const TensorView& view, std::string_view what) {
  TFLQ_ENSURE(view.size() == 1, "the ", what, " must be one value, not ", ShapeText(view.shape));
  return absl::OkStatus();
}

absl::Status CheckIndexType(const TensorView& view) {
  TFLQ_ENSURE(
      view.type == DType::kInt16 || view.type == DType::kInt32 || view.type == DType::kInt64, "'",
      view.tensor->name, "' must be int16, int32 or int64, not ", TypeName(view.type));
  return absl::OkStatus();
}

absl::Status CheckOrderedType(const TensorView& view) {
  if (WidenerOf(view.type) != nullptr) return absl::OkStatus();
  return Unsupported("tflq cannot run it on ", TypeName(view.type), " tensors");
}

std::span<int64_t> Widen(const RunContext& context, const TensorView& view, int buffer) {
  const std::span values(context.Scratch<int64_t>(view.size(), buffer), view.size());
  WidenerOf(view.type)(view, values.data());
  return values;
}

void Narrow(std::span<const int64_t> values, const TensorView& view, int64_t first) {
  if (view.type == DType::kInt16) {
    std::ranges::copy(values, view.As<int16_t>() + first);
  } else if (view.type == DType::kInt32) {
    std::ranges::copy(values, view.As<int32_t>() + first);
  } else {
    std::ranges::copy(values, view.As<int64_t>() + first);
  }
}

Window Window::Of(const Shape& shape) {
  Window window{std::vector<int64_t>(shape.size())};
  // The other extents of an empty tensor are unbounded, and their product could overflow.
  int64_t stride = NumElements(shape) == 0 ? 0 : 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) window.strides[i] = stride;
  return window;
}

Window Window::Broadcast(const Shape& shape, int rank) {
  Window window = Of(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) window.strides[i] = 0;
  }
  window.strides.insert(window.strides.begin(), rank - shape.size(), 0);
  return window;
}

StridedCopy CopyOf(const Shape& box, const Window& from, const Window& to, int width) {
  std::vector<CopyAxis> axes(box.size());
  for (size_t i = 0; i < box.size(); ++i) axes[i] = {box[i], from.strides[i], to.strides[i]};
  return StridedCopy(axes, width);
}

Element ZeroOf(const TensorView& view) {
  Element element = {};
  const int32_t zero_point = view.affine().zero_point;
  if (view.type == DType::kInt8 || view.type == DType::kUint8 || view.type == DType::kInt16) {
    // Little-endian, like the file format.
    std::memcpy(element.data(), &zero_point, sizeof zero_point);
  }
  return element;
}

Moves& Moves::Copy(int source, const Shape& box, const Window& from, const Window& to, int output) {
  if (NumElements(box) == 0) return *this;
  steps_.push_back(
      {source, output, from.offset * width_, to.offset * width_, CopyOf(box, from, to, width_)});
  return *this;
}

Moves& Moves::CopyAll(int source, const Shape& shape) {
  const Window all = Window::Of(shape);
  return Copy(source, shape, all, all);
}

Moves& Moves::Fill(int source, const Shape& box, const Window& to) {
  return Copy(source, box, Window{std::vector<int64_t>(box.size())}, to);
}

absl::Status Moves::operator()(const RunContext& context) const {
  for (const Step& step : steps_) {
    const uint8_t* from = step.source == kConstant ? constant_.data()
                          : step.source == kOutput ? context.output().As<uint8_t>()
                                                   : context.input(step.source).As<uint8_t>();
    step.copy.Run(from + step.from_byte, context.output(step.output).As<uint8_t>() + step.to_byte);
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> CopyWindow(PrepareContext& context, const Shape& shape, const Window& from) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  return Moves(width).Copy(0, shape, from, Window::Of(shape));
}

}  // namespace tflq::movement
