#include <algorithm>
#include <cmath>

#include "converter/core/roles.h"
#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

// As exporters spell it, a norm rounds each square, and then takes the root of means that differ by
// orders of magnitude. Here the squares are summed inside a matrix product. Where the rows' lengths
// differ much, a first stage brings them close together, however coarsely. The next stage measures
// the rows that really came out of it, and so cancels its error.
//
// For an accelerator the squares are rounded after all. In a rotated row none stands out, and their
// errors average out over its width.

namespace tflq {
namespace {

// One stage is exact to about 47 dB while the rows' mean squares lie within this factor.
constexpr float kRatioOfOneStage = 5;
// An early stage adds this share of the largest mean square, a little over one step, so that no
// row's is rounded to zero.
constexpr float kFloorShare = 1.0f / 128;
// Up to here the product of the stages' factors keeps enough steps to multiply the input itself,
// which saves rounding the rows twice.
constexpr float kRatioOfOneFactor = 36;
// An epsilon or a mean below this share of the smallest mean square changes nothing above 80 dB.
constexpr float kNegligibleShare = 1e-4f;
constexpr int kMostStages = 4;
// In float, a row of zeros would give NaN without it.
constexpr float kLeastMeanSquare = 1e-12f;

int32_t AddCentring(GraphEditor& editor, Replacement& with, int32_t input) {
  return with.Add("centred",
                  MakeNode(OpCode::kSub, {input, AddRowMean(editor, with, "mean", input)}));
}

// `unit` computes the norm without its gain and shift.
void FinishNorm(Replacement& with, const Norm& norm, Node unit, std::string_view step) {
  const Shape channels = {static_cast<int32_t>(std::max(norm.gain.size(), norm.shift.size()))};
  if (!norm.gain.empty()) {
    const int32_t rows = with.Add("unit", std::move(unit));
    unit = MakeNode(OpCode::kMul, {rows, with.Floats("gain", channels, norm.gain)});
  }
  if (!norm.shift.empty()) {
    const int32_t rows = with.Add("unshifted", std::move(unit));
    unit = MakeNode(OpCode::kAdd, {rows, with.Floats("shift", channels, norm.shift)});
  }
  with.Finish(std::move(unit), step);
}

// What the samples say of a norm's input.
struct MeanSquares {
  Range range;
  bool is_centred = true;
  bool has_zero_rows = false;
};

MeanSquares MeanSquaresOf(const RowSurvey& seen, const Norm& norm, int32_t width) {
  MeanSquares squares;
  for (size_t r = 0; r < seen.lengths.size(); ++r) {
    const float whole = seen.lengths[r] * seen.lengths[r] / static_cast<float>(width);
    const float of_mean = norm.centres ? seen.row_means[r] * seen.row_means[r] : 0;
    squares.is_centred &= of_mean <= kNegligibleShare * kNegligibleShare * whole;
    // A row of zeros stays zero whatever its factor is.
    squares.has_zero_rows |= whole == 0;
    if (whole > of_mean) squares.range = Hull(squares.range, {whole - of_mean, whole - of_mean});
  }
  return squares;
}

void LowerInStages(GraphEditor& editor, const Norm& norm, const MeanSquares& squares,
                   bool rounds_squares) {
  Replacement with(editor, norm.nodes.back());
  const int32_t input = squares.is_centred ? norm.input : AddCentring(editor, with, norm.input);
  const float share = 1 / static_cast<float>(WidthOf(editor.tensor(input)));
  const bool needs_epsilon = norm.epsilon > kNegligibleShare * squares.range.lo;
  Range range = {squares.range.lo + norm.epsilon, squares.range.hi + norm.epsilon};
  const bool one_factor = range.hi <= kRatioOfOneFactor * range.lo;
  int32_t rows = input;
  // The product of the factors so far.
  int32_t factor = kNoTensor;
  for (int stage = 1;; ++stage) {
    const auto add = [&](std::string_view step, OpCode code, std::vector<int32_t> inputs) {
      return with.Add(Cat(step, stage), MakeNode(code, std::move(inputs)));
    };
    const auto constant = [&](std::string_view step, float value) {
      return with.Scalar(Cat(step, stage), value);
    };
    int32_t square = rounds_squares
                         ? AddMeanOfSquares(editor, with, Cat("mean_square", stage), rows)
                         : add("mean_square", OpCode::kMul,
                               {AddSumOfSquares(editor, with, Cat("sum", stage), rows),
                                constant("share", share)});
    const bool is_last = range.hi <= kRatioOfOneStage * range.lo || stage == kMostStages;
    if (!is_last) {
      const float floor = kFloorShare * range.hi + (stage == 1 ? norm.epsilon : 0);
      square = add("raised", OpCode::kAdd, {square, constant("floor", floor)});
      range = {range.lo / (range.lo + floor), range.hi / (range.hi + floor)};
    } else if (!needs_epsilon) {
      square =
          add("raised", OpCode::kMaximum,
              {square, constant("floor", std::min(kLeastMeanSquare, kNegligibleShare * range.lo))});
    } else {
      // The rows have been multiplied by the factor, so epsilon is multiplied by its square.
      int32_t epsilon = constant("epsilon", norm.epsilon);
      if (stage > 1)
        epsilon = add("scaled_epsilon", OpCode::kMul,
                      {add("squared", OpCode::kMul, {factor, factor}), epsilon});
      square = add("raised", OpCode::kAdd, {square, epsilon});
    }
    // Their factor would otherwise take the whole range.
    if (is_last && squares.has_zero_rows)
      square = add("floored", OpCode::kMaximum, {square, constant("least", range.lo / 4)});
    const int32_t root = add("root", OpCode::kRsqrt, {square});
    factor = stage == 1 ? root : add("factor", OpCode::kMul, {factor, root});
    if (is_last) {
      return FinishNorm(
          with, norm,
          MakeNode(OpCode::kMul, {one_factor ? input : rows, one_factor ? factor : root}),
          "in_stages");
    }
    rows = add("rows", OpCode::kMul, {rows, root});
  }
}

}  // namespace

int64_t SeparateGains(GraphEditor& editor, const RuntimeOptions& runtime) {
  int64_t separated = 0;
  for (const Norm& norm : FindNorms(editor, runtime)) {
    if (norm.gain.empty() && norm.shift.empty()) continue;
    Replacement with(editor, norm.nodes.back());
    const int32_t rows = norm.centres ? AddCentring(editor, with, norm.input) : norm.input;
    const int32_t squares = with.Add("squares", MakeNode(OpCode::kMul, {rows, rows}));
    const int32_t variance = AddRowMean(editor, with, "variance", squares);
    const int32_t raised = with.Add(
        "raised", MakeNode(OpCode::kAdd, {variance, with.Scalar("epsilon", norm.epsilon)}));
    const int32_t root = with.Add("root", MakeNode(OpCode::kRsqrt, {raised}));
    FinishNorm(with, norm, MakeNode(OpCode::kMul, {rows, root}), "separated");
    ++separated;
  }
  return separated;
}

int64_t LowerIntegerNorms(Model& model, const TransformerContext& context) {
  if (!context.has_operator(OpCode::kBatchMatmul) || !context.has_operator(OpCode::kRsqrt))
    return 0;
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    int64_t spelled = 0;
    for (const Norm& norm : FindNorms(editor, context.runtime)) {
      const MeanSquares squares = MeanSquaresOf(context.survey[{subgraph, norm.input}], norm,
                                                WidthOf(editor.tensor(norm.input)));
      const auto is_integer = [&](int32_t id) {
        return IsInteger(context.request.Of(editor.node(id)).precision);
      };
      if (squares.range.empty() || !std::ranges::all_of(norm.nodes, is_integer)) continue;
      LowerInStages(editor, norm, squares, context.has_accelerator);
      ++spelled;
    }
    return spelled;
  });
}

}  // namespace tflq
