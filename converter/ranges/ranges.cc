#include "converter/ranges/ranges.h"

#include <cmath>

#include "calibration/range_estimators.h"
#include "converter/encoding.h"
#include "converter/roles.h"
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
        demands_(graph_.tensors.size()) {
    ranges_.tensors.resize(graph_.tensors.size());
    ranges_.estimated.resize(graph_.tensors.size());
    ranges_.unclipped.resize(graph_.tensors.size());
    ranges_.windows.resize(graph_.nodes.size());
  }

  GraphRanges Choose() && {
    for (const int32_t output : graph_.outputs) demands_[output] = {kAllReals, true, true};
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
    const Range observed = Observed(t);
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
    if (!demand.computed_with) return;
    ranges_.estimated[t] = true;
    ranges_.unclipped[t] = range;
    if (const auto found = options_.overrides.find({subgraph_, t});
        found != options_.overrides.end()) {
      range = found->second;
    } else if (!demand.keep_extremes) {
      range = Estimate(statistics_[t].histogram, range);
    }
  }

  Range Estimate(const Histogram& histogram, Range whole) const {
    switch (options_.method) {
      case RangeMethod::kPercentile:
        return PercentileRange(histogram, whole);
      case RangeMethod::kMse:
        return MseRange(histogram, whole);
      case RangeMethod::kKl:
        return KlRange(histogram, whole);
      case RangeMethod::kMinMax:
        break;
    }
    return whole;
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
    const Range kept = Kept(node);
    for (const int i : DataOperands(graph_, node, def)) {
      const int32_t t = node.inputs[i];
      const Demand edge = DemandOf(node, def, i, kept);
      ranges_.windows[n][i] = edge.window;
      Demand& demand = demands_[t];
      demand = {Hull(demand.window, edge.window), demand.computed_with || edge.computed_with,
                demand.keep_extremes || edge.keep_extremes};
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
    const bool decides = !node.outputs.empty() && !IsFloat(graph_, node.outputs[0]);
    Demand demand = {kAllReals, true, decides || def.flow == Flow::kSoftmax || IsPlumbing(def)};
    const bool saturates = def.flow == Flow::kElementwise || def.flow == Flow::kSoftmax;
    const Range window =
        saturates ? SaturationWindow(node, def, t) : ArithmeticWindow(node, def, operand, kept);
    if (window.empty() || window == kAllReals) return demand;
    const Range observed = WithZero(Observed(t));
    const bool cuts_mask =
        observed.width() > kMaskRatio * WithZero(ClampTo(observed, window)).width();
    if (cuts_mask || (saturates && options_.use_saturation && !wide_)) demand.window = window;
    return demand;
  }

  Range SaturationWindow(const Node& node, const OpDef& def, int32_t input) const {
    const float reach = wide_ ? 2 : 1;
    if (def.flow == Flow::kElementwise) return Scaled(def.responsive, reach);
    // Everything below the window together holds less than one step of the output.
    const Shape& shape = graph_.tensors[input].shape;
    const float row = shape.empty() ? 1 : static_cast<float>(std::max(shape.back(), 8));
    const float beta = node.options.Float("beta", 1);
    const float floor = statistics_[input].row_floor;
    if (!(beta > 0) || floor == kInfinity) return kAllReals;
    // A logarithm shows differences down to -16 that a probability does not.
    const float margin = def.logarithmic ? 16 : reach * std::log(256 * row);
    return {floor - margin / beta, kInfinity};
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
    const bool plain_factor = graph_.tensors[node.inputs[1 - operand]].is_constant() &&
                              other.lo == other.hi && other.lo != 0 &&
                              other.magnitude() < kMaskFactor;
    return plain_factor ? Scaled(kept, 1 / other.lo) : kAllReals;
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
  std::vector<Demand> demands_;
  GraphRanges ranges_;
};

}  // namespace

Ranges ChooseRanges(const Model& model, const Statistics& statistics, const RangeOptions& options,
                    const RuntimeOptions& runtime) {
  Ranges ranges;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    ranges.int8.push_back(RangeChooser(model, s, statistics, options, runtime, false).Choose());
    ranges.int16.push_back(RangeChooser(model, s, statistics, options, runtime, true).Choose());
  }
  return ranges;
}

}  // namespace tflq
