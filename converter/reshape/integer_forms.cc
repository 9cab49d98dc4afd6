#include <algorithm>
#include <cmath>

#include "converter/core/encoding.h"
#include "converter/core/request.h"
#include "converter/core/roles.h"
#include "converter/reshape/chains.h"

// Integer forms for operators that have none, where nothing may stay in float. Each holds within
// the range that the data gave its operand, as every integer operator does. Float would be more
// accurate, so these come last and only on demand.

namespace tflq {
namespace {

// A table is of use if rounding its input leaves 20 dB.
constexpr double kLargestTableNoise = 0.01;
// With this step, an exponential still tells 1 from its smaller values in 6 bits.
constexpr float kCoarsestExponential = 1.0f / 64;
// Within this ratio, 1 / d keeps 6 bits, and rounding it costs less than rounding a r.
constexpr float kNarrowDivisors = 4;

int32_t AddAs(GraphEditor& editor, Replacement& with, std::string_view step, Node node, DType type,
              QuantParams quant = {}) {
  const int32_t output = with.Add(step, std::move(node));
  editor.tensor(output).type = type;
  editor.tensor(output).quant = std::move(quant);
  return output;
}

int32_t AddWithInteger(GraphEditor& editor, Replacement& with, std::string_view step, OpCode code,
                       int32_t input, int64_t value) {
  const int32_t constant = with.Ints(Cat(step, "_constant"), {static_cast<int32_t>(value)});
  editor.tensor(constant).shape = {};
  return with.Add(step, MakeNode(code, {input, constant}));
}

// An int8 tensor has 256 values, so any function of it is a lookup. That also serves a chain with
// an exponential inside, whose small values one scale would wipe out.
bool LowerToTable(GraphEditor& editor, int32_t subgraph, const Chain& chain,
                  const RewriteContext& context) {
  const Precision precision = context.request->Of(editor.node(chain.nodes[0])).precision;
  const auto needs_table = [&](int32_t id) {
    const Node& node = editor.node(id);
    if (node.code == OpCode::kDiv) return chain.nodes.size() > 1;
    const auto steps = static_cast<float>(BoundsOf(ActivationType(precision)).hi);
    if (node.code == OpCode::kExp && id != chain.nodes[0] &&
        context.range_of({subgraph, node.outputs[0]}).hi > kCoarsestExponential * steps)
      return true;
    return IsFloat(editor.graph(), node.inputs.back()) &&
           !context.has_operator(node.code, precision) &&
           !context.has_operator(node.code, Precision::kInt8);
  };
  if (std::ranges::none_of(chain.nodes, needs_table)) return false;
  Replacement with(editor, chain.nodes[0]);
  const Range inputs = context.range_of({subgraph, chain.input});
  const Range outputs = context.range_of({subgraph, with.output()});
  if (inputs.empty() || outputs.empty() || !std::isfinite(inputs.width() + outputs.width()))
    return false;
  const Affine grid = EncodingFor(inputs, DType::kInt8).params;
  // Each step, and a value that is rounded to it from the mean distance.
  std::vector<float> points;
  for (int32_t q = INT8_MIN; q <= INT8_MAX; ++q) {
    const float x = grid.scale * static_cast<float>(q - grid.zero_point);
    points.insert(points.end(), {x, x + grid.scale / 4});
  }
  const std::optional<Curves> curves = CurvesOf(editor, chain, points, context.runtime);
  if (!curves || !curves->channels.empty()) return false;
  const auto at = [&](size_t i) {
    return outputs.Clamp(std::isnan(curves->values[i]) ? 0 : curves->values[i]);
  };
  std::vector<float> table;
  double signal = 0, noise = 0;
  for (size_t i = 0; i < points.size(); i += 2) {
    signal += std::pow(table.emplace_back(at(i)), 2);
    noise += std::pow(at(i + 1) - at(i), 2);
  }
  if (noise > kLargestTableNoise * signal) return false;

  // The producer then writes this very grid, and nothing is rounded twice.
  if (precision == Precision::kInt8 && IsReadOnlyBy(editor, chain.input, chain.nodes) &&
      !editor.tensor(chain.input).trained)
    editor.tensor(chain.input).trained = {DType::kInt8, QuantParams::Of(grid)};
  const int32_t steps = AddAs(editor, with, "steps", MakeNode(OpCode::kQuantize, {chain.input}),
                              DType::kInt8, QuantParams::Of(grid));
  const int32_t wide = AddAs(editor, with, "wide", MakeNode(OpCode::kCast, {steps}), DType::kInt32);
  const int32_t places = AddWithInteger(editor, with, "places", OpCode::kAdd, wide, -INT8_MIN);
  chain.Replace(editor, with, LookupNode(with, "table", std::move(table), places), "lookup");
  return true;
}

// a / d is a r r with r = RSQRT(|d|), times the sign d r r. The runtimes' own integer DIV is wrong
// for small dividends, and undefined where the divisor rounds to zero.
bool LowerDivision(GraphEditor& editor, int32_t id, Range divisors) {
  const Node division = editor.node(id);
  const int32_t divisor = division.inputs[1];
  const bool has_signs = divisors.lo < 0;
  Replacement with(editor, id);
  const auto product = [&](std::string_view step, int32_t a, int32_t b) {
    return with.Add(step, MakeNode(OpCode::kMul, {a, b}));
  };
  const int32_t size = has_signs ? with.Add("size", MakeNode(OpCode::kAbs, {divisor})) : divisor;
  const int32_t root = with.Add("root", MakeNode(OpCode::kRsqrt, {size}));
  int32_t dividend = division.inputs[0], factor = root;
  const bool is_narrow = divisors.lo > 0 && divisors.hi < kNarrowDivisors * divisors.lo;
  // Statistics files are gathered without knowing the range, and must serve either form.
  if (is_narrow || divisors == kAllReals) factor = product("reciprocal", root, root);
  if (!is_narrow) {
    dividend = product("partial", dividend, factor = root);
    if (has_signs)
      factor = product("signed_root", product("sign", product("half", divisor, root), root), root);
  }
  with.Finish(MakeNode(OpCode::kMul, {dividend, factor}, FusedActivation(division)), "quotient");
  return true;
}

// Integers are narrowed to a type that can have a scale, which is 1.
bool LowerCastToFloat(GraphEditor& editor, int32_t id, Range seen) {
  int32_t source = editor.node(id).inputs[0];
  const Tensor given = editor.tensor(source);
  const bool is_bool = given.type == DType::kBool;
  if (is_bool) seen = {0, 1};
  if (seen.empty() || seen.magnitude() > INT16_MAX ||
      (!is_bool && given.type != DType::kInt64 && BoundsOf(given.type).hi == 0))
    return false;
  seen = WithZero(seen);
  const DType type = seen.width() <= UINT8_MAX ? DType::kInt8 : DType::kInt16;
  const auto [lo, hi] = BoundsOf(type);
  const auto zero = static_cast<int32_t>(
      std::clamp<int64_t>(0, lo - std::lround(seen.lo), hi - std::lround(seen.hi)));
  Replacement with(editor, id);
  const auto combine = [&](std::string_view step, OpCode code, int64_t value) {
    source = AddWithInteger(editor, with, step, code, source, value);
  };
  if (!is_bool && (given.type != type || zero != 0)) {
    if (given.type != DType::kInt32)
      source = AddAs(editor, with, "wide", MakeNode(OpCode::kCast, {source}), DType::kInt32);
    // Values beyond the data's must saturate, where a CAST would wrap.
    combine("raised", OpCode::kMaximum, lo - zero);
    combine("clamped", OpCode::kMinimum, hi - zero);
    if (zero != 0) combine("shifted", OpCode::kAdd, zero);
  }
  const int32_t stored = AddAs(editor, with, "stored", MakeNode(OpCode::kCast, {source}), type,
                               QuantParams::Of({1, zero}));
  with.Finish(MakeNode(OpCode::kDequantize, {stored}), "real");
  return true;
}

bool LowerOperator(GraphEditor& editor, int32_t subgraph, int32_t id,
                   const RewriteContext& context) {
  const Node& node = editor.node(id);
  if ((node.code != OpCode::kDiv && node.code != OpCode::kCast) ||
      !IsInteger(context.request->Of(node).precision))
    return false;
  const int32_t input = node.inputs[0], output = node.outputs[0];
  if (node.code == OpCode::kDiv) {
    return IsFloat(editor.graph(), output) &&
           LowerDivision(editor, id, context.range_of({subgraph, node.inputs[1]}));
  }
  if (IsFloat(editor.graph(), output))
    return LowerCastToFloat(editor, id, context.range_of({subgraph, output}));
  if (!IsFloat(editor.graph(), input) || editor.tensor(output).type != DType::kBool) return false;
  Replacement with(editor, id);
  with.Finish(MakeNode(OpCode::kNotEqual, {input, with.Scalar("zero", 0)}), "nonzero");
  return true;
}

}  // namespace

absl::StatusOr<int64_t> LowerToTables(Model& model, RewriteContext& context) {
  return ApplyToChains(model, context, [&](GraphEditor& editor, int32_t s, const Chain& chain) {
    return LowerToTable(editor, s, chain, context);
  });
}

absl::StatusOr<int64_t> LowerDivisionsAndCasts(Model& model, RewriteContext& context) {
  int64_t count = 0;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    GraphEditor editor(model.subgraphs[s]);
    count += ApplyRule(editor, [&](int32_t id) { return LowerOperator(editor, s, id, context); });
  }
  return count;
}

}  // namespace tflq
