#include <algorithm>
#include <cmath>
#include <numbers>

#include "converter/core/request.h"
#include "converter/reshape/chains.h"

// An activation that is spelled out rounds each of its tensors, among them cubes and exponentials
// that no 8-bit grid holds, and its comparisons and selections run in slow kernels. So it becomes
// the builtin operator with the same values. Mish and its like have none, and become x times a
// sigmoid that is fitted to them.

namespace tflq {
namespace {

// Activations bend within this distance of zero.
constexpr float kBendingReach = 8;
// The two forms of GELU are up to 5e-4 apart, and polynomials for the error function are closer.
constexpr float kSameFunctionError = 1e-4f;
// Half of the step that int8 has for values from 0 to 5. Mish is fitted to within 0.009.
constexpr float kLargestGateError = 0.01f;

// Dense where activations bend, and then further and further out, where a clamp would show.
const std::vector<float>& ProbedPoints() {
  static const std::vector<float> points = [] {
    std::vector<float> all;
    for (float x = 1.0f / 128; x < 0x1p16f; x += x < kBendingReach ? std::min(x, 0.27f) : x)
      all.insert(all.end(), {-x, x});
    return all;
  }();
  return points;
}

// Far out, a spelling with exponentials may overflow where its function does not.
template <typename Function>
bool Follows(const Curves& curves, const Function& function, float allowance = 0) {
  const size_t channels = curves.values.size() / ProbedPoints().size();
  for (size_t i = 0; i < curves.values.size(); ++i) {
    const double x = ProbedPoints()[i / channels], wanted = function(x, i % channels);
    if (!std::isfinite(curves.values[i]) && std::abs(x) > kBendingReach) continue;
    const double size = std::abs(wanted) + std::min(std::abs(x), 1.0) + std::abs(x) / 100;
    if (!(std::abs(curves.values[i] - wanted) <= allowance + kSameFunctionError * size))
      return false;
  }
  return true;
}

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct BuiltinActivation {
  OpCode code;
  std::string_view step;
  double (*function)(double);
  bool approximate = false;
};

constexpr BuiltinActivation kBuiltinActivations[] = {
    {OpCode::kGelu, "gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {OpCode::kGelu, "gelu",
     [](double x) { return x * Logistic(1.5957691 * (x + 0.044715 * x * x * x)); }, true},
    {OpCode::kLogistic, "logistic", Logistic},
    {OpCode::kTanh, "tanh", [](double x) { return std::tanh(x); }},
    {OpCode::kElu, "elu", [](double x) { return x > 0 ? x : std::expm1(x); }},
    {OpCode::kHardSwish, "hard_swish",
     [](double x) { return x * std::clamp(x / 6 + 0.5, 0., 1.); }},
};

class ActivationRecognizer {
 public:
  ActivationRecognizer(GraphEditor& editor, const Chain& chain, Curves curves,
                       const RewriteContext& context)
      : editor_(editor),
        chain_(chain),
        curves_(std::move(curves)),
        context_(context),
        precision_(context.request->Of(editor.node(chain.nodes[0])).precision),
        with_(editor, chain.nodes[0]) {}

  // x where it is positive, and a slope for each channel elsewhere.
  bool AsRectifier() {
    // The first point is negative and a power of two, so the slopes come out exactly.
    std::vector<float> slopes(curves_.values.begin(),
                              curves_.values.begin() + NumElements(curves_.channels));
    for (float& slope : slopes) slope /= ProbedPoints()[0];
    if (!Follows(curves_, [&](double x, size_t c) { return x > 0 ? x : x * slopes[c]; }))
      return false;
    if (slopes.size() == 1) {
      // What does not bend is no activation.
      return std::abs(slopes[0] - 1) > kSameFunctionError &&
             Become(slopes[0] == 0 ? MakeNode(OpCode::kRelu, {chain_.input})
                                   : LeakyNode(chain_.input, slopes[0]),
                    "rectifier");
    }
    return editor_.tensor(chain_.input).shape.size() <= kHighestBroadcastRank &&
           Become(MakeNode(OpCode::kPrelu,
                           {chain_.input, with_.Floats("slopes", curves_.channels, slopes)}),
                  "rectifier");
  }

  bool AsBuiltin() {
    for (const BuiltinActivation& builtin : kBuiltinActivations) {
      if (editor_.node(chain_.nodes[0]).code == builtin.code ||
          !Follows(curves_, [&](double x, size_t) { return builtin.function(x); }))
        continue;
      Node node = MakeNode(builtin.code, {chain_.input});
      if (builtin.code == OpCode::kGelu)
        node.options = Attributes("GeluOptions").Set("approximate", int64_t{builtin.approximate});
      return Become(std::move(node), builtin.step);
    }
    return false;
  }

  // x * logistic(offset + slope * x), with a slope for each sign of x. An error e in the logit of a
  // gate g is one of x g (1 - g) e in the result, which gives the weights of a linear fit.
  bool AsGate() {
    struct Sums {
      double w = 0, x = 0, xx = 0, y = 0, xy = 0;
    } sides[2];
    if (!curves_.channels.empty()) return false;
    for (size_t i = 0; i < curves_.values.size(); ++i) {
      const double x = ProbedPoints()[i], gate = curves_.values[i] / x;
      if (!(gate > 0 && gate < 1) || std::abs(x) > kBendingReach) continue;
      const double w = std::pow(x * gate * (1 - gate), 2), y = std::log(gate / (1 - gate));
      Sums& s = sides[x > 0 ? 1 : 0];
      s = {s.w + w, s.x + w * x, s.xx + w * x * x, s.y + w * y, s.xy + w * x * y};
    }
    double moment = 0, weight = 0;
    for (const Sums& s : sides) moment += s.y - s.x * s.xy / s.xx, weight += s.w - s.x * s.x / s.xx;
    const auto offset = static_cast<float>(moment / weight);
    const auto below = static_cast<float>((sides[0].xy - offset * sides[0].x) / sides[0].xx);
    const auto above = static_cast<float>((sides[1].xy - offset * sides[1].x) / sides[1].xx);
    const auto fitted = [&](double x, size_t) {
      return x * Logistic(offset + x * (x > 0 ? above : below));
    };
    const bool opens = offset < below * kBendingReach && -offset < above * kBendingReach;
    if (!opens || !(below > 0 && above > 0) || !Follows(curves_, fitted, kLargestGateError))
      return false;

    int32_t logit = chain_.input;
    const auto add_unless = [&](float negligible, std::string_view step, Node node) {
      if (std::abs(negligible) > kSameFunctionError) logit = with_.Add(step, std::move(node));
    };
    add_unless(below - above, "knee", LeakyNode(logit, below / above));
    add_unless(above - 1, "sloped", MakeNode(OpCode::kMul, {logit, with_.Scalar("slope", above)}));
    add_unless(offset, "shifted", MakeNode(OpCode::kAdd, {logit, with_.Scalar("offset", offset)}));
    const int32_t gate = with_.Add("sigmoid", MakeNode(OpCode::kLogistic, {logit}));
    chain_.Replace(editor_, with_, MakeNode(OpCode::kMul, {chain_.input, gate}), "gated");
    return true;
  }

 private:
  // A GELU that the target lacks gets a shorter spelling afterwards.
  bool Become(Node node, std::string_view step) {
    if (node.code != OpCode::kGelu && !context_.has_operator(node.code, precision_)) return false;
    chain_.Replace(editor_, with_, std::move(node), step);
    return true;
  }

  GraphEditor& editor_;
  const Chain& chain_;
  Curves curves_;
  const RewriteContext& context_;
  Precision precision_;
  Replacement with_;
};

template <typename Rule>
int64_t RecognizeBy(Model& model, const RewriteContext& context, const Rule& rule) {
  return ApplyToChains(model, context, [&](GraphEditor& editor, int32_t, const Chain& chain) {
    if (chain.nodes.size() < 2) return false;
    std::optional<Curves> curves = CurvesOf(editor, chain, ProbedPoints(), context.runtime);
    if (!curves) return false;
    ActivationRecognizer recognizer(editor, chain, *std::move(curves), context);
    return rule(recognizer, editor, chain);
  });
}

}  // namespace

absl::StatusOr<int64_t> RecognizeActivations(Model& model, RewriteContext& context) {
  return RecognizeBy(model, context, [](ActivationRecognizer& recognizer, auto&, auto&) {
    return recognizer.AsRectifier() || recognizer.AsBuiltin();
  });
}

// A gate that is made of a sigmoid and products is fine in integers as it is.
absl::StatusOr<int64_t> FitGates(Model& model, RewriteContext& context) {
  return RecognizeBy(model, context, [](auto& recognizer, auto& editor, const Chain& chain) {
    const auto is_unfit = [&](int32_t id) {
      const OpCode code = editor.node(id).code;
      return code == OpCode::kExp || code == OpCode::kLog || code == OpCode::kDiv;
    };
    return std::ranges::any_of(chain.nodes, is_unfit) && recognizer.AsGate();
  });
}

}  // namespace tflq
