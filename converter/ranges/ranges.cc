#include "converter/ranges/ranges.h"

#include <cmath>
#include <numbers>

#include "calibration/range_estimators.h"
#include "converter/core/encoding.h"
#include "converter/core/layer.h"
#include "converter/core/roles.h"
#include "converter/ranges/headroom.h"
#include "converter/ranges/token_ranges.h"
#include "graph/query.h"
#include "kernels/statistics.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A window that shrinks a range this many times is cutting off a mask, and is always used.
constexpr float kMaskRatio = 16;
// A factor this large is there to push values out of play.
constexpr float kMaskFactor = 1000;
// Room for data beyond the calibration set, at the cost of one bit in sixteen.
constexpr float kInt16Headroom = 2;

// A sigmoid of this is 0.98.
constexpr float kDecisiveLogit = 4;
// After n rows of a softmax, later rows may have maxima lower by this over sqrt(n) times the spread
// that was seen. With the 24 rows of a small calibration set, that leaves nearly the whole range.
constexpr float kRowHeadroom = 4;

// Whether each side of zero has enough logits for its extreme to be as trustworthy as any other.
bool ShowsBothClasses(const Histogram& logits) {
  constexpr double kLeastShare = 0.2;
  constexpr double kLeastCount = 100;
  double negative = 0, positive = 0;
  for (const Histogram::Bin& bin : logits.Bins(kAllReals)) {
    if (bin.range.hi < 0) negative += bin.count;
    if (bin.range.lo > 0) positive += bin.count;
  }
  return std::min(negative, positive) >= std::max(kLeastCount, kLeastShare * (negative + positive));
}

Range ConstantRange(const Tensor& tensor) {
  const Extent extent = FindExtent(tensor.data.As<float>());
  return TensorStatistics{.finite = extent.finite,
                          .has_positive_infinity = extent.has_positive_infinity,
                          .has_negative_infinity = extent.has_negative_infinity}
      .range();
}

bool IsFinite(Range range) { return !range.empty() && std::isfinite(range.width()); }
Range Scaled(Range range, float factor) {
  if (range.empty()) return range;
  return factor < 0 ? Range{range.hi * factor, range.lo * factor}
                    : Range{range.lo * factor, range.hi * factor};
}

class RangeChooser {
 public:
  RangeChooser(const Model& model, int32_t subgraph, const Statistics& statistics,
               const RangeOptions& options, const RuntimeOptions& runtime, bool wide)
      : graph_(model.subgraphs[subgraph]),
        subgraph_(subgraph),
        statistics_(statistics.tensors[subgraph]),
        options_(options),
        runtime_(runtime),
        wide_(wide),
        samples_(statistics.samples),
        uses_(graph_),
        demands_(graph_.tensors.size()) {
    ranges_.tensors.resize(graph_.tensors.size());
    ranges_.estimated.resize(graph_.tensors.size());
    ranges_.unclipped.resize(graph_.tensors.size());
    ranges_.windows.resize(graph_.nodes.size());
  }

  GraphRanges Choose() && {
    for (const int32_t output : graph_.outputs) {
      const auto window = options_.output_windows.find({subgraph_, output});
      const bool is_logit = window != options_.output_windows.end();
      demands_[output] = {is_logit && !wide_ ? window->second : kAllReals, true, true, is_logit};
    }
    for (auto n = static_cast<int32_t>(graph_.nodes.size()) - 1; n >= 0; --n) {
      for (const int32_t output : graph_.nodes[n].outputs) Settle(output);
      DemandInputs(n);
    }
    for (const int32_t input : graph_.inputs) Settle(input);
    for (const Node& node : graph_.nodes) DeriveUnseenOutputs(node);
    return std::move(ranges_);
  }

 private:
  // What a tensor's consumers need of it, together.
  struct Demand {
    Range window;
    // Some consumer computes with it, so that rounding and clipping can be traded.
    bool computed_with = false;
    // Its extremes are the answer, as with logits and outputs.
    bool keep_extremes = false;
    // It is the logit of a probability that the model hands out.
    bool is_logit = false;
    // The window is a multiple of a product's range, with that one's headroom.
    bool is_proportional = false;
  };

  Range Observed(int32_t t) const {
    const Tensor& tensor = graph_.tensors[t];
    if (tensor.is_constant()) return ConstantRange(tensor);
    const Range range = statistics_[t].range();
    return range.empty() && (statistics_[t].seen || tensor.size() == 0) ? Range{0, 0} : range;
  }

  void Settle(int32_t t) {
    if (!IsFloat(graph_, t)) return;
    const Demand& demand = demands_[t];
    const Range window = demand.window.empty() ? kAllReals : demand.window;
    Range& range = ranges_.tensors[t];
    if (const std::optional<Encoding> trained = TrainedEncoding(graph_.tensors[t])) {
      range = RangeOf(*trained);
      return;
    }
    Range observed = Observed(t);
    const auto stretch = options_.stretches.find({subgraph_, t});
    const bool stretched = stretch != options_.stretches.end();
    if (stretched)
      observed = Hull(observed, ClampTo(Scaled(observed, stretch->second), PossibleValues(t)));
    if (demand.is_logit && !observed.empty() && !ShowsBothClasses(statistics_[t].histogram)) {
      // Calibration data often has only one of two classes, and the other must stay within reach.
      const float reach = std::min(observed.magnitude(), kDecisiveLogit);
      observed = Hull(observed, {-reach, reach});
    }
    if (observed.empty()) {
      if (IsFinite(window) && !demand.computed_with) range = window;
      return;
    }
    range = ClampTo(observed, window);
    if (!IsFinite(range)) return;
    if (wide_) {
      if (demand.computed_with) range = ClampTo(Scaled(range, kInt16Headroom), window);
      if (!demand.computed_with) range = ClampTo(Scaled(observed, kInt16Headroom), window);
      return;
    }
    if (!demand.computed_with && demand.is_proportional && IsFinite(window))
      range = ClampTo(window, PossibleValues(t));
    if (!demand.computed_with || stretched) return;
    ranges_.estimated[t] = true;
    ranges_.unclipped[t] = range;
    if (const auto found = options_.overrides.find({subgraph_, t});
        found != options_.overrides.end() && !demand.is_logit) {
      range = found->second;
    } else if (const Activated activated = SoleActivation(t);
               activated && options_.method == RangeMethod::kMse) {
      range = MseRangeThrough(activated, statistics_[t].histogram, range, options_.heeded_share);
    } else if (!demand.keep_extremes && !demand.is_logit &&
               !options_.unselected.contains({subgraph_, t})) {
      range = EstimateRange(options_, statistics_[t].histogram, range);
    }
    if (options_.method == RangeMethod::kMse && !options_.overrides.contains({subgraph_, t}))
      AddHeadroom(t, window, range);
  }

  // The swish or GELU that is all that is made of a tensor, or null. Half of its values lie where
  // these are nearly flat, so their own error says little.
  using Activated = double (*)(double);
  Activated SoleActivation(int32_t x) const {
    const std::vector<Use>& uses = uses_.consumers[x];
    if (uses.empty() || demands_[x].keep_extremes || demands_[x].is_logit) return nullptr;
    const Node &first = graph_.nodes[uses[0].node], &last = graph_.nodes[uses.back().node];
    if (uses.size() == 1 && first.code == OpCode::kGelu)
      return [](double v) { return v * std::erfc(-v / std::numbers::sqrt2) / 2; };
    if (uses.size() == 2 && first.code == OpCode::kLogistic && last.code == OpCode::kMul &&
        last.inputs[1 - uses[1].operand] == first.outputs[0] &&
        uses_.consumers[first.outputs[0]].size() == 1)
      return [](double v) { return v / (1 + std::exp(-v)); };
    return nullptr;
  }

  // Only an end that has not been clipped on purpose can need more room.
  void AddHeadroom(int32_t t, Range window, Range& range) const {
    if (graph_.tensors[t].is_constant()) return;
    const Range whole = ranges_.unclipped[t];
    Range roomy = ClampTo(ClampTo(Roomy(t, whole), window), PossibleValues(t));
    roomy = ClampTo(roomy, ReachOfTerms(t));
    constexpr float kNearlyWhole = 0.9f;
    if (roomy.lo < whole.lo && range.lo <= kNearlyWhole * whole.lo) range.lo = roomy.lo;
    if (roomy.hi > whole.hi && range.hi >= kNearlyWhole * whole.hi) range.hi = roomy.hi;
  }

  Range Roomy(int32_t t, Range whole) const {
    const auto size = static_cast<double>(graph_.tensors[t].size());
    return WithHeadroom(whole, statistics_[t], static_cast<double>(samples_) * size);
  }

  // For a mean, or a multiple of one: how far new data can take it. It stays within its terms, of
  // which far more were seen.
  Range ReachOfTerms(int32_t t) const {
    const Node* node = Producer(t);
    if (node == nullptr) return kAllReals;
    const std::optional<float> factor = PlainFactor(*node, *FindOp(*node, runtime_), 0);
    if (factor) node = Producer(node->inputs[0]);
    if (node == nullptr || !IsMean(*node)) return kAllReals;
    const int32_t terms = node->inputs[0];
    const Range seen = Observed(terms);
    return IsFinite(seen) ? Scaled(Roomy(terms, seen), factor.value_or(1)) : kAllReals;
  }

  bool IsMean(const Node& node) const {
    return FindOp(node, runtime_)->flow == Flow::kAverage && node.code != OpCode::kSum;
  }

  // What the operator that computes a tensor can give at all.
  Range PossibleValues(int32_t t) const {
    for (int32_t n = uses_.producer[t]; n >= 0; n = uses_.producer[t]) {
      const Node& node = graph_.nodes[n];
      const OpDef& def = *FindOp(node, runtime_);
      if (def.scale_rule == ScaleRule::kFixed) return RangeOf({DType::kInt8, def.fixed_int8});
      if (def.flow == Flow::kClamp) return def.responsive;
      const std::vector<int> data = DataOperands(graph_, node, def);
      if (FusedActivation(node) != Activation::kNone || data.size() != 1 ||
          (def.flow != Flow::kCopy && def.flow != Flow::kExtremum && !IsMean(node))) {
        return ActivationBounds(FusedActivation(node));
      }
      t = node.inputs[data[0]];
    }
    return kAllReals;
  }

  // The values that a node's outputs can take on once they are quantized.
  Range Kept(const Node& node) const {
    Range kept;
    for (const int32_t output : node.outputs) {
      if (!IsFloat(graph_, output) || ranges_.tensors[output].empty()) return kAllReals;
      kept = Hull(kept, WithZero(ranges_.tensors[output]));
    }
    return kept.empty() ? kAllReals : kept;
  }

  void DemandInputs(int32_t n) {
    const Node& node = graph_.nodes[n];
    const OpDef& def = *FindOp(node, runtime_);
    ranges_.windows[n].assign(node.inputs.size(), kAllReals);
    wide_node_ = wide_ || options_.widened.contains({subgraph_, n});
    const Range kept = Kept(node);
    for (const int i : DataOperands(graph_, node, def)) {
      const int32_t t = node.inputs[i];
      const Demand edge = DemandOf(node, def, i, kept);
      ranges_.windows[n][i] = edge.window;
      Demand& demand = demands_[t];
      demand = {Hull(demand.window, edge.window), demand.computed_with || edge.computed_with,
                demand.keep_extremes || edge.keep_extremes,
                demand.is_logit || FeedsProbability(node, def), edge.is_proportional};
      if (graph_.tensors[t].is_constant() || graph_.tensors[t].size() == 0) {
        if (ranges_.tensors[t].empty()) ranges_.tensors[t] = Observed(t);
      }
    }
  }

  Demand DemandOf(const Node& node, const OpDef& def, int operand, Range kept) const {
    const bool clamps = def.flow == Flow::kClamp ||
                        (def.flow == Flow::kRectifier && def.responsive.lo == 0 && operand == 0);
    if (def.flow == Flow::kCopy || def.flow == Flow::kExtremum || clamps) {
      // Clamping commutes with these, so the input needs just what the output keeps.
      const bool has_indices = !IsFloat(graph_, node.outputs.back());
      return {clamps ? ClampTo(kept, def.responsive) : kept, kept == kAllReals, has_indices};
    }
    const int32_t t = node.inputs[operand];
    if (const std::optional<float> factor = PlainFactor(node, def, operand);
        factor && IsFinite(kept) && !wide_) {
      // With proportional scales the product is exact, so the input needs just what the output
      // keeps.
      return {Scaled(ClampTo(kept, ActivationBounds(FusedActivation(node))), 1 / *factor), false,
              false, false, true};
    }
    const bool decides = !node.outputs.empty() && !IsFloat(graph_, node.outputs[0]);
    Demand demand = {kAllReals, true, decides || def.flow == Flow::kSoftmax || IsPlumbing(def)};
    const Range gated = GateWindow(node, def, operand);
    const bool saturates =
        def.flow == Flow::kElementwise || def.flow == Flow::kSoftmax || gated != kAllReals;
    const Range window = gated != kAllReals ? gated
                         : saturates        ? SaturationWindow(node, def, t)
                                            : ArithmeticWindow(node, def, operand, kept);
    if (window.empty() || window == kAllReals) return demand;
    const Range observed = WithZero(Observed(t));
    const bool cuts_mask =
        observed.width() > kMaskRatio * WithZero(ClampTo(observed, window)).width();
    const bool clamped_sum = def.flow == Flow::kSum && FusedActivation(node) != Activation::kNone;
    if (cuts_mask || (clamped_sum && options_.use_saturation && !wide_node_) ||
        (saturates && options_.use_saturation && (!wide_node_ || gated != kAllReals) && !wide_))
      demand.window = window;
    return demand;
  }

  // Whether the node is a sigmoid at the model's end, or a copy on the way to one.
  bool FeedsProbability(const Node& node, const OpDef& def) const {
    if (node.outputs.size() != 1) return false;
    if (def.flow == Flow::kCopy) return demands_[node.outputs[0]].is_logit;
    return node.code == OpCode::kLogistic &&
           EndsInDecision(graph_, uses_, node.outputs[0], runtime_);
  }

  // The constant that a node multiplies this operand by, unless it is zero or a mask.
  std::optional<float> PlainFactor(const Node& node, const OpDef& def, int operand) const {
    if (def.flow != Flow::kProduct || node.inputs.size() != 2 ||
        graph_.tensors[node.inputs[operand]].is_constant())
      return std::nullopt;
    const Tensor& other = graph_.tensors[node.inputs[1 - operand]];
    if (other.type != DType::kFloat32 || !other.is_constant()) return std::nullopt;
    const Range values = ConstantRange(other);
    const bool plain = values.lo == values.hi && values.lo != 0 && values.magnitude() < kMaskFactor;
    return plain ? std::optional(values.lo) : std::nullopt;
  }

  // For relu(a x + b), with constants a > 0 and b for each channel: the x below which it is zero.
  std::optional<float> RampStart(const Node& node, int32_t x) const {
    const OpDef& def = *FindOp(node, runtime_);
    if (ActivationBounds(FusedActivation(node)).lo != 0 || node.input(0) != x) return std::nullopt;
    if (def.flow == Flow::kSum && node.inputs.size() == 2 &&
        graph_.tensors[node.inputs[1]].is_constant()) {
      return -Observed(node.inputs[1]).hi;
    }
    return LevelCrossing(node, 0);
  }

  // For a depthwise 1x1 convolution with positive weights: the x below which it is under `level`.
  std::optional<float> LevelCrossing(const Node& node, float level) const {
    const OpDef& def = *FindOp(node, runtime_);
    if (def.weights.layout != WeightLayout::kDepthwise) return std::nullopt;
    const std::optional<WeightedLayer> layer = LayerOf(graph_, node, def);
    if (!layer || layer->taps() != 1 || layer->bias == nullptr ||
        layer->outputs != layer->in_channels)
      return std::nullopt;

    float start = kInfinity;
    for (int64_t c = 0; c < layer->outputs; ++c) {
      const float slope = layer->weights->data.As<float>()[c];
      if (!(slope > 0)) return std::nullopt;
      start = std::min(start, (level - layer->bias->data.As<float>()[c]) / slope);
    }
    return start;
  }

  // For sigmoid(a x + b), with constants a > 0 and b: the x below which it rounds to zero.
  std::optional<float> SigmoidStart(const Node& node, int32_t x) const {
    if (node.code != OpCode::kLogistic) return std::nullopt;
    const float start = FindOp(node, runtime_)->responsive.lo;
    if (node.inputs[0] == x) return start;
    const Node* scaling = Producer(node.inputs[0]);
    if (scaling == nullptr || scaling->input(0) != x) return std::nullopt;
    const float factor = PlainFactor(*scaling, *FindOp(*scaling, runtime_), 0).value_or(0);
    return factor > 0 ? start / factor : LevelCrossing(*scaling, start);
  }

  const Node* Producer(int32_t t) const {
    return uses_.producer[t] < 0 ? nullptr : &graph_.nodes[uses_.producer[t]];
  }

  // A swish multiplies x by a gate of x, which is a sigmoid or a ramp. Where the gate is shut,
  // neither it nor the product depends on x.
  Range GateWindow(const Node& node, const OpDef& def, int operand) const {
    const int32_t x = node.inputs[operand];
    std::optional<float> start = RampStart(node, x);
    if (def.flow == Flow::kDotProduct && uses_.consumers[node.outputs[0]].size() == 1 && !start &&
        std::ranges::count(graph_.outputs, node.outputs[0]) == 0)
      start = SigmoidStart(graph_.nodes[uses_.consumers[node.outputs[0]][0].node], x);

    if (def.flow == Flow::kProduct && node.inputs.size() == 2) {
      const Node* gate = Producer(node.inputs[1 - operand]);
      if (gate != nullptr && PlainFactor(*gate, *FindOp(*gate, runtime_), 0))
        gate = Producer(gate->inputs[0]);
      if (gate != nullptr) start = RampStart(*gate, x);
      if (gate != nullptr && !start) start = SigmoidStart(*gate, x);
    }
    return start && std::isfinite(*start) ? Range{*start, kInfinity} : kAllReals;
  }

  Range SaturationWindow(const Node& node, const OpDef& def, int32_t input) const {
    const float reach = wide_node_ ? 2 : 1;
    if (def.flow == Flow::kElementwise) return Scaled(def.responsive, reach);
    // Everything below the window together holds less than one step of the output.
    const Shape& shape = graph_.tensors[input].shape;
    const float row = shape.empty() ? 1 : static_cast<float>(std::max(shape.back(), 8));
    const float beta = node.options.Float("beta", 1);
    const float floor = statistics_[input].row_floor;
    if (!(beta > 0) || floor == kInfinity) return kAllReals;
    // A logarithm shows differences down to -16 that a probability does not.
    const float margin = def.logarithmic ? 16 : reach * std::log(256 * row);
    const auto rows = static_cast<float>(samples_ * NumElements(shape)) /
                      static_cast<float>(shape.empty() ? 1 : std::max(shape.back(), 1));
    const float headroom =
        (statistics_[input].finite.hi - floor) * kRowHeadroom / std::sqrt(std::max(rows, 1.0f));
    return {floor - headroom - margin / beta, kInfinity};
  }

  // Interval arithmetic, backward: past this window, the result is outside what is kept anyway.
  Range ArithmeticWindow(const Node& node, const OpDef& def, int operand, Range kept) const {
    if (node.inputs.size() != 2 || !IsFinite(kept) || node.inputs[0] == node.inputs[1] ||
        !IsFloat(graph_, node.inputs[1 - operand]) ||
        (def.flow != Flow::kSum && def.flow != Flow::kDifference && def.flow != Flow::kProduct)) {
      return kAllReals;
    }
    const Range other = Observed(node.inputs[1 - operand]);
    if (other.empty()) return kAllReals;
    if (def.flow == Flow::kSum) return {kept.lo - other.hi, kept.hi - other.lo};
    if (def.flow == Flow::kDifference) {
      return operand == 0 ? Range{kept.lo + other.lo, kept.hi + other.hi}
                          : Range{other.lo - kept.hi, other.hi - kept.lo};
    }
    if (graph_.tensors[node.inputs[operand]].is_constant()) {
      // With this factor, one step of the other operand already saturates the product.
      const float enough = 255 * kept.magnitude() / WithZero(other).width();
      const bool masks = Observed(node.inputs[operand]).magnitude() >= kMaskFactor;
      return masks && enough > 0 ? Range{-enough, enough} : kAllReals;
    }
    const std::optional<float> factor = PlainFactor(node, def, operand);
    return factor ? Scaled(kept, 1 / *factor) : kAllReals;
  }

  // For trained models that come without data.
  void DeriveUnseenOutputs(const Node& node) {
    const OpDef& def = *FindOp(node, runtime_);
    Range derived;
    if (def.scale_rule == ScaleRule::kFixed) {
      derived = RangeOf({DType::kInt8, def.fixed_int8});
    } else if (def.scale_rule == ScaleRule::kSame || def.flow == Flow::kClamp ||
               (def.flow == Flow::kRectifier && def.responsive.lo == 0)) {
      for (const int i : DataOperands(graph_, node, def)) {
        if (ranges_.tensors[node.inputs[i]].empty()) return;
        derived = Hull(derived, ClampTo(ranges_.tensors[node.inputs[i]], def.responsive));
      }
    }
    for (const int32_t output : node.outputs) {
      if (IsFloat(graph_, output) && ranges_.tensors[output].empty())
        ranges_.tensors[output] = derived;
    }
  }

  const Subgraph& graph_;
  int32_t subgraph_;
  const GraphStatistics& statistics_;
  const RangeOptions& options_;
  const RuntimeOptions& runtime_;
  bool wide_;
  // Of the node whose inputs are being looked at.
  bool wide_node_ = false;
  int64_t samples_ = 0;
  UseIndex uses_;
  std::vector<Demand> demands_;
  GraphRanges ranges_;
};

}  // namespace

Range EstimateRange(const RangeOptions& options, const Histogram& histogram, Range whole) {
  switch (options.method) {
    case RangeMethod::kPercentile:
      return PercentileRange(histogram, whole);
    case RangeMethod::kMse:
      return MseRange(histogram, whole, options.heeded_share);
    case RangeMethod::kKl:
      return KlRange(histogram, whole);
    case RangeMethod::kMinMax:
      break;
  }
  return whole;
}

Ranges ChooseRanges(const Model& model, const Statistics& statistics, const RangeOptions& options,
                    const RuntimeOptions& runtime) {
  Ranges ranges;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    ranges.int8.push_back(RangeChooser(model, s, statistics, options, runtime, false).Choose());
    ranges.int16.push_back(RangeChooser(model, s, statistics, options, runtime, true).Choose());
    AdjustTransformerRanges(model.subgraphs[s], statistics.tensors[s], false, ranges.int8.back());
    AdjustTransformerRanges(model.subgraphs[s], statistics.tensors[s], true, ranges.int16.back());
  }
  return ranges;
}

}  // namespace tflq
