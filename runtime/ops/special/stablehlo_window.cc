// STABLEHLO_PAD, and the two operators that reduce windows of an operand padded in the same way.

#include <algorithm>
#include <cstring>
#include <limits>

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/combine.h"
#include "runtime/ops/special/indexing.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();

// A list that is left out has `absent` for each of its `count` entries.
absl::StatusOr<Index> CheckedList(Index values, std::string_view name, size_t count, int64_t least,
                                  int64_t absent) {
  if (values.empty()) values.assign(count, absent);
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargest; };
  TFLQ_ENSURE(values.size() == count && std::ranges::all_of(values, fits), "its ", name,
              " must be ", count, " numbers from ", least, " to ", kLargest);
  return values;
}

// Along each axis, element i goes to low + i * step. Negative padding crops.
struct Spread {
  Index low, step;
  Shape shape;
  int64_t element_bytes = 0;
};

absl::StatusOr<Spread> SpreadOf(const PrepareContext& context, Index low, const Index& high,
                                Index step) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckScalar(context.input(1), "the fill value", input.type));
  Spread spread{std::move(low), std::move(step)};
  TFLQ_ASSIGN_OR_RETURN(spread.element_bytes, ElementBytes(input.type));
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t inner = input.dim(axis) == 0 ? 0 : (input.dim(axis) - 1) * spread.step[axis] + 1;
    const int64_t extent = std::max<int64_t>(spread.low[axis] + inner + high[axis], 0);
    TFLQ_ENSURE(extent <= kLargest, "its padding gives axis ", axis, " the extent ", extent);
    spread.shape.push_back(static_cast<int32_t>(extent));
  }
  TFLQ_RETURN_IF_ERROR(CheckShape(input.type, spread.shape, context.runtime().limits));
  return spread;
}

void Pad(const RunContext& context, const Spread& spread, uint8_t* padded) {
  const int64_t bytes = spread.element_bytes;
  for (int64_t i = 0, count = NumElements(spread.shape); i < count; ++i) {
    std::memcpy(padded + i * bytes, context.input(1).data, bytes);
  }
  Index place(spread.shape.size());
  ForEachIndex(context.input(0).shape, [&](int64_t from, const Index& index) {
    for (size_t i = 0; i < place.size(); ++i) place[i] = spread.low[i] + index[i] * spread.step[i];
    const int64_t to = FlatPosition(spread.shape, place);
    if (to >= 0)
      std::memcpy(padded + to * bytes, context.input(0).As<char>() + from * bytes, bytes);
  });
}

absl::StatusOr<Kernel> PreparePad(PrepareContext& context) {
  const auto list = [&](std::string_view name, int64_t least) {
    return CheckedList(context.options().Ints(name), name, context.input(0).rank(), least, 0);
  };
  TFLQ_ASSIGN_OR_RETURN(const Index low, list("edge_padding_low", -kLargest));
  TFLQ_ASSIGN_OR_RETURN(const Index high, list("edge_padding_high", -kLargest));
  TFLQ_ASSIGN_OR_RETURN(Index step, list("interior_padding", 0));
  for (int64_t& gap : step) ++gap;
  TFLQ_ASSIGN_OR_RETURN(const Spread spread, SpreadOf(context, low, high, step));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, context.input(0).type, spread.shape));
  return Kernel([spread](const RunContext& run) {
    Pad(run, spread, run.output().As<uint8_t>());
    return absl::OkStatus();
  });
}

struct Window {
  Index extents, strides, dilations;
};

void ReduceWindows(const RunContext& context, const Spread& spread, const Window& window,
                   Combiner combine) {
  const int64_t bytes = spread.element_bytes;
  auto* padded = context.Scratch<uint8_t>(NumElements(spread.shape) * bytes);
  Pad(context, spread, padded);
  auto* output = context.output().As<uint8_t>();
  for (int64_t i = 0, count = context.output().size(); i < count; ++i) {
    std::memcpy(output + i * bytes, context.input(1).data, bytes);
  }
  if (context.output().size() == 0) return;
  Index place(spread.shape.size());
  ForEachIndex({window.extents.begin(), window.extents.end()}, [&](int64_t, const Index& tap) {
    ForEachIndex(context.output().shape, [&](int64_t to, const Index& index) {
      for (size_t i = 0; i < place.size(); ++i) {
        place[i] = index[i] * window.strides[i] + tap[i] * window.dilations[i];
      }
      combine(output + to * bytes, padded + FlatPosition(spread.shape, place) * bytes, 1);
    });
  });
}

absl::StatusOr<Kernel> PrepareWindows(PrepareContext& context, const Spread& spread, Window window,
                                      Combination combination) {
  const size_t rank = spread.shape.size();
  for (Index* list : {&window.extents, &window.strides, &window.dilations}) {
    TFLQ_ASSIGN_OR_RETURN(*list, CheckedList(*list, "window, strides and dilations", rank, 1, 1));
  }
  Shape shape;
  double steps = 1;
  for (size_t i = 0; i < rank; ++i) {
    const int64_t room = spread.shape[i] - ((window.extents[i] - 1) * window.dilations[i] + 1);
    shape.push_back(room < 0 ? 0 : static_cast<int32_t>(room / window.strides[i] + 1));
    steps *= static_cast<double>(shape.back() * window.extents[i]);
  }
  // No stored weights bound the window, so a few bytes of options could ask for endless work.
  if (steps > static_cast<double>(context.runtime().limits.tensor_bytes)) {
    return OverLimit("its windows hold ", steps, " elements in all");
  }
  const DType type = context.input(0).type;
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, type, std::move(shape)));
  TFLQ_ASSIGN_OR_RETURN(const Combiner combine, CombinerOf(combination, type));
  return Kernel([=](const RunContext& run) {
    ReduceWindows(run, spread, window, combine);
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareStablehloReduceWindow(PrepareContext& context) {
  const Attributes& options = context.options();
  const size_t rank = context.input(0).rank();
  TFLQ_ASSIGN_OR_RETURN(const Index padding,
                        CheckedList(options.Ints("padding"), "padding", 2 * rank, -kLargest, 0));
  TFLQ_ASSIGN_OR_RETURN(const Index step,
                        CheckedList(options.Ints("base_dilations"), "base_dilations", rank, 1, 1));
  Index low, high;
  for (size_t i = 0; i < padding.size(); ++i) (i % 2 == 0 ? low : high).push_back(padding[i]);
  TFLQ_ASSIGN_OR_RETURN(const Spread spread, SpreadOf(context, low, high, step));
  TFLQ_ASSIGN_OR_RETURN(const Combination combination,
                        CombinationOf(context.model(), options.Int("body_subgraph_index")));
  return PrepareWindows(context, spread,
                        {options.Ints("window_dimensions"), options.Ints("window_strides"),
                         options.Ints("window_dilations")},
                        combination);
}

absl::StatusOr<Kernel> PrepareReduceWindow(PrepareContext& context) {
  using enum Combination;
  constexpr Combination kFunctions[] = {kSum, kProduct, kMinimum, kMaximum, kMinimum, kMaximum};
  const int64_t function = context.options().Int("reduce_function");
  TFLQ_ENSURE(function >= 1 && function <= std::ssize(kFunctions),
              "there is no reduce function with the number ", function);
  const Index zeros(context.input(0).rank(), 0), ones(zeros.size(), 1);
  TFLQ_ASSIGN_OR_RETURN(const Spread spread, SpreadOf(context, zeros, zeros, ones));
  Window window;
  TFLQ_ASSIGN_OR_RETURN(window.extents, context.Ints(2));
  TFLQ_ASSIGN_OR_RETURN(window.strides, context.Ints(3));
  TFLQ_ASSIGN_OR_RETURN(window.dilations, context.Ints(4));
  return PrepareWindows(context, spread, std::move(window), kFunctions[function - 1]);
}

}  // namespace

void AddStablehloWindowOps(OpList& ops) {
  const auto add = [&](OpCode code, int inputs, decltype(OpDef::prepare) prepare) {
    ops.push_back({.code = code,
                   .min_inputs = inputs,
                   .max_inputs = inputs,
                   .prepare = std::move(prepare),
                   .data_inputs = Inputs(0, 1)});
  };
  add(OpCode::kStablehloPad, 2, PreparePad);
  add(OpCode::kStablehloReduceWindow, 2, PrepareStablehloReduceWindow);
  add(OpCode::kReduceWindow, 5, PrepareReduceWindow);
}

}  // namespace tflq::special
