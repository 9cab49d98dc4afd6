#include "runtime/kernel.h"

#include <algorithm>
#include <new>

namespace tflq {
namespace {

constexpr std::align_val_t kCacheLine{64};

template <typename T>
std::vector<int64_t> Widened(const TensorView& view) {
  const std::span<const T> values = view.Span<const T>();
  return {values.begin(), values.end()};
}

}  // namespace

void Storage::Free::operator()(void* memory) const { ::operator delete(memory, kCacheLine); }

void* Storage::Reserve(size_t bytes) {
  if (memory_ == nullptr || bytes > capacity_) {
    memory_.reset();
    capacity_ = 0;
    memory_.reset(::operator new(std::max<size_t>(bytes, 1), kCacheLine));
    capacity_ = bytes;
  }
  return memory_.get();
}

absl::Status CheckShape(DType type, const Shape& shape, const Limits& limits) {
  if (static_cast<int64_t>(shape.size()) > limits.rank) {
    return OverLimit("the shape ", ShapeText(shape), " has more than ", limits.rank,
                     " axes; raise " TFLQ_OPTION(limit) " rank if that is meant");
  }
  // Empty axes count as 1, so that products over the other axes cannot overflow either.
  double elements = 1;
  for (const int32_t extent : shape) {
    TFLQ_ENSURE(extent >= 0, "the shape ", ShapeText(shape), " has a negative extent");
    elements *= std::max(extent, 1);
  }
  if (elements * std::max(TypeBits(type), 8) / 8 > static_cast<double>(limits.tensor_bytes)) {
    return OverLimit("a tensor of shape ", ShapeText(shape), " needs more than ",
                     limits.tensor_bytes,
                     " bytes; raise " TFLQ_OPTION(limit) " tensor-bytes if that is meant");
  }
  return absl::OkStatus();
}

absl::Status Slot::Resize(const Shape& shape, const Limits& limits) {
  if (shape != view.shape || view.data == nullptr) {
    TFLQ_RETURN_IF_ERROR(CheckShape(view.type, shape, limits));
    view.shape = shape;
  }
  const int64_t bytes = view.bytes();
  view.data = planned != nullptr && bytes <= planned_bytes ? planned : storage.Reserve(bytes);
  return absl::OkStatus();
}

PrepareContext::PrepareContext(const Model& model, const Subgraph& graph, const Node& node,
                               std::span<Slot> slots, const RuntimeOptions& runtime,
                               bool values_known)
    : Operands(node, slots, runtime), model_(&model), graph_(&graph), values_known_(values_known) {
  for (const int32_t output : node.outputs) output_shapes_.push_back(graph.tensors[output].shape);
}

absl::Status PrepareContext::RequireValues(int i) {
  TFLQ_ENSURE(has_input(i), "input ", i, " is missing");
  if (is_constant(i)) return absl::OkStatus();
  used_values_ = true;
  return values_known_ ? absl::OkStatus() : absl::UnavailableError("values are not known yet");
}

absl::StatusOr<std::vector<int64_t>> PrepareContext::Ints(int i) {
  TFLQ_RETURN_IF_ERROR(RequireValues(i));
  const TensorView& view = input(i);
  switch (view.type) {
    case DType::kInt8:
      return Widened<int8_t>(view);
    case DType::kUint8:
    case DType::kBool:
      return Widened<uint8_t>(view);
    case DType::kInt16:
      return Widened<int16_t>(view);
    case DType::kUint16:
      return Widened<uint16_t>(view);
    case DType::kInt32:
      return Widened<int32_t>(view);
    case DType::kUint32:
      return Widened<uint32_t>(view);
    case DType::kInt64:
    case DType::kUint64:
      return Widened<int64_t>(view);
    default:
      return Invalid("input '", view.tensor->name, "' must hold integers, not ",
                     TypeName(view.type));
  }
}

absl::Status PrepareContext::SetOutputShape(int i, Shape shape) {
  TFLQ_ENSURE(i < num_outputs(), "output ", i, " is missing");
  TFLQ_RETURN_IF_ERROR(CheckShape(output(i).type, shape, runtime().limits));
  slots_[node().outputs[i]].view.shape = shape;
  output_shapes_[i] = std::move(shape);
  return absl::OkStatus();
}

}  // namespace tflq
