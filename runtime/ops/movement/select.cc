#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <utility>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

template <size_t kWidth>
void Choose(const uint8_t* condition, const uint8_t* yes, const uint8_t* no, uint8_t* out,
            int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(out + i * kWidth, (condition[i] != 0 ? yes : no) + i * kWidth, kWidth);
  }
}

// `condition` is the shape under which input 0 broadcasts.
absl::StatusOr<Kernel> SelectKernel(PrepareContext& context, const Shape& condition) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, Inputs(1, 2)));
  TFLQ_ENSURE(context.input(0).type == DType::kBool, "the condition must be bool");
  TFLQ_ASSIGN_OR_RETURN(Shape shape,
                        BroadcastTogether(context.input(1).shape, context.input(2).shape));
  TFLQ_ASSIGN_OR_RETURN(shape, BroadcastTogether(shape, condition));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  std::array<std::optional<StridedCopy>, 3> expansions;
  for (int i = 0; i < 3; ++i) {
    if (context.input(i).size() == NumElements(shape)) continue;
    const Window from = Window::Broadcast(i == 0 ? condition : context.input(i).shape,
                                          static_cast<int>(shape.size()));
    expansions[i] = CopyOf(shape, from, Window::Of(shape), i == 0 ? 1 : width);
  }
  const auto choose = width == 1   ? Choose<1>
                      : width == 2 ? Choose<2>
                      : width == 4 ? Choose<4>
                      : width == 8 ? Choose<8>
                                   : Choose<16>;
  return [choose, expansions = std::move(expansions)](const RunContext& run) {
    const int64_t count = run.output().size();
    std::array<const uint8_t*, 3> operands;
    for (int i = 0; i < 3; ++i) {
      operands[i] = run.input(i).As<uint8_t>();
      if (!expansions[i]) continue;
      uint8_t* expanded = run.Scratch<uint8_t>(ByteSize(run.input(i).type, count), i);
      expansions[i]->Run(operands[i], expanded);
      operands[i] = expanded;
    }
    choose(operands[0], operands[1], operands[2], run.output().As<uint8_t>(), count);
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareSelectV2(PrepareContext& context) {
  return SelectKernel(context, context.input(0).shape);
}

// Unlike SELECT_V2, a vector of conditions runs along the first axis.
absl::StatusOr<Kernel> PrepareSelect(PrepareContext& context) {
  const Shape& shape = context.input(1).shape;
  Shape condition = context.input(0).shape;
  const bool single =
      NumElements(condition) == 1 && NumElements(shape) == 1 && context.input(2).size() == 1;
  const bool rows = condition.size() == 1 && !shape.empty() && condition[0] == shape[0];
  TFLQ_ENSURE(single || (context.input(2).shape == shape &&
                         (condition == shape || condition.empty() || rows)),
              "the shapes ", ShapeText(condition), ", ", ShapeText(shape), " and ",
              ShapeText(context.input(2).shape), " do not agree");
  if (rows) condition.resize(shape.size(), 1);
  return SelectKernel(context, condition);
}

absl::Status TopK(const RunContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& values = context.output(0);
  if (values.size() == 0) return absl::OkStatus();
  const int64_t width = ByteSize(input.type, 1);
  const int64_t length = input.dim(-1);
  const int64_t k = values.dim(-1);
  const std::span<const int64_t> keys = Widen(context, input);
  const std::span order(context.Scratch<int64_t>(length, 1), length);
  for (int64_t row = 0; row * length < std::ssize(keys); ++row) {
    const int64_t* key = &keys[row * length];
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + k, order.end(), [key](int64_t a, int64_t b) {
      return key[a] != key[b] ? key[a] > key[b] : a < b;
    });
    GatherBlocks(input.As<uint8_t>() + row * length * width, order.first(k),
                 values.As<uint8_t>() + row * k * width, width);
    Narrow(order.first(k), context.output(1), row * k);
  }
  return absl::OkStatus();
}

// For operators whose outputs are some of the input's values and positions.
absl::Status CheckValuesAndIndices(const PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(ElementWidth(context).status());
  TFLQ_RETURN_IF_ERROR(CheckOrderedType(input));
  TFLQ_RETURN_IF_ERROR(CheckIndexType(context.output(1)));
  TFLQ_ENSURE(input.rank() >= 1, "the input must not be a scalar");
  TFLQ_ENSURE(input.dim(-1) - 1 <= BoundsOf(context.output(1).type).hi, "positions in ",
              ShapeText(input.shape), " do not fit in ", TypeName(context.output(1).type));
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareTopK(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckValuesAndIndices(context));
  TFLQ_ASSIGN_OR_RETURN(const Shape k, Int32s(context, 1, "count", 1));
  Shape shape = context.input(0).shape;
  TFLQ_ENSURE(k[0] >= 0 && k[0] <= shape.back(), "cannot take the top ", k[0], " of ",
              shape.back());
  shape.back() = k[0];
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(1, shape));
  return TopK;
}

absl::Status Unique(const RunContext& context) {
  const TensorView& input = context.input(0);
  const std::span<int64_t> keys = Widen(context, input);
  std::unordered_map<int64_t, int64_t> numbers;
  std::vector<int64_t> firsts;
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto [entry, is_new] = numbers.try_emplace(keys[i], firsts.size());
    if (is_new) firsts.push_back(i);
    keys[i] = entry->second;
  }
  Narrow(keys, context.output(1));
  TFLQ_RETURN_IF_ERROR(context.ResizeOutput(0, {static_cast<int32_t>(firsts.size())}));
  GatherBlocks(input.As<uint8_t>(), firsts, context.output().As<uint8_t>(),
               ByteSize(input.type, 1));
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareUnique(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckValuesAndIndices(context));
  TFLQ_ENSURE(context.input(0).rank() == 1, "the input must be a vector");
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(1, context.input(0).shape));
  return Unique;
}

absl::Status Where(const RunContext& context) {
  const TensorView& input = context.input(0);
  const std::span<const int64_t> keys = Widen(context, input);
  const int64_t count = std::ssize(keys) - std::ranges::count(keys, 0);
  TFLQ_ENSURE(std::in_range<int32_t>(count), "the output is too long");
  TFLQ_RETURN_IF_ERROR(context.ResizeOutput(0, {static_cast<int32_t>(count), input.rank()}));
  int64_t* out = context.output().As<int64_t>();
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    if (keys[i] == 0) continue;
    int64_t rest = i;
    for (int axis = input.rank() - 1; axis >= 0; rest /= input.dim(axis--))
      out[axis] = rest % input.dim(axis);
    out += input.rank();
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareWhere(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckOrderedType(context.input(0)));
  TFLQ_ENSURE(context.output().type == DType::kInt64, "the output must be int64");
  return Where;
}

}  // namespace

void AddSelectOps(OpList& ops) {
  AddCopying(ops, {.code = OpCode::kSelect,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .prepare = PrepareSelect,
                   .data_inputs = Inputs(1, 2)});
  AddCopying(ops, {.code = OpCode::kSelectV2,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .prepare = PrepareSelectV2,
                   .data_inputs = Inputs(1, 2),
                   .broadcast_inputs = Inputs(0, 1, 2),
                   .broadcast_rank = 5});
  ops.push_back({.code = OpCode::kTopkV2,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .min_outputs = 2,
                 .max_outputs = 2,
                 .prepare = PrepareTopK,
                 .scale_rule = ScaleRule::kSame,
                 .flow = Flow::kExtremum,
                 .versions = {2, 3}});
  // Rounding would change which values are equal or zero, so these two stay in float.
  ops.push_back({.code = OpCode::kUnique,
                 .min_outputs = 2,
                 .max_outputs = 2,
                 .prepare = PrepareUnique,
                 .selects = true,
                 .shape_from_values = true});
  ops.push_back({.code = OpCode::kWhere, .prepare = PrepareWhere, .shape_from_values = true});
}

}  // namespace tflq::movement
