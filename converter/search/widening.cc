#include "converter/search/widening.h"

#include <algorithm>
#include <set>
#include <utility>

#include "converter/record.h"
#include "converter/roles.h"
#include "converter/targets/release.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// These state preferences, and were not measured. A copy or a conversion is cheaper than an
// operator that computes. Twice the inference time costs as much as widening 10 small operators,
// and all weights in float as much as 40.
constexpr double kCopyCost = 0.1;
constexpr double kConversionCost = 0.25;
constexpr double kInt16Cost = 0.75;
constexpr double kCostOfTwiceTheTime = 10;
constexpr double kCostOfAllWeights = 40;
// Fewer weights take less room in float than their scales and a DEQUANTIZE would.
constexpr double kLargeWeights = 2048;

bool IsWider(const Choice& now, const Choice& before) {
  return before.precision != Precision::kFloat && before.precision != Precision::kUntouched &&
         (now.precision != before.precision || now.weight_bits > before.weight_bits);
}

// All of them together, and then each run of neighbours in the order of execution.
std::vector<std::vector<NodeId>> Islands(const Widening& widening) {
  std::vector<std::vector<NodeId>> islands(1);
  for (const auto& [id, choice] : widening) {
    if (!widening.contains({id.subgraph, id.node - 1})) islands.emplace_back();
    islands.front().push_back(id);
    islands.back().push_back(id);
  }
  if (islands.size() == 2) islands.pop_back();
  return islands;
}

}  // namespace

WideningSearch::WideningSearch(const Workbench& bench, const Scorer& scorer, const Choices& asked,
                               const Draft& draft, std::string reason)
    : bench_(bench),
      scorer_(scorer),
      asked_(asked),
      planned_(ChoicesOf(draft.plan)),
      reason_(std::move(reason)),
      target_(DescriptionOf(bench.plan_options.target)),
      planned_time_(1 + Nanoseconds(target_.costs(), draft.model, bench.run.runtime)) {
  for (int32_t s = 0; s < planned_.size(); ++s) {
    for (int32_t n = 0; n < planned_[s].size(); ++n) all_weights_ += WeightCount({s, n});
  }
}

double WideningSearch::FloatCost(NodeId id, bool narrow_weights) const {
  if (FindOp(bench_.model.subgraphs[id.subgraph].nodes[id.node], bench_.run.runtime)->flow ==
      Flow::kCopy)
    return kCopyCost;
  return 1 + (narrow_weights && HasLargeWeights(id)
                  ? 0
                  : kCostOfAllWeights * WeightCount(id) / all_weights_);
}

Widening WideningSearch::First(const std::vector<Sensitivity>& ranking, size_t count,
                               bool narrow_weights) const {
  Widening widening;
  const Choice in_float = {.precision = Precision::kFloat, .reason = reason_};
  for (size_t i = 0; i < count; ++i) {
    if (widening.contains(ranking[i].node)) continue;
    for (const NodeId id : RegionOf(ranking[i].node)) {
      widening[id] = narrow_weights && HasLargeWeights(id) ? Cheaper(id, in_float) : in_float;
    }
  }
  return widening;
}

Widening WideningSearch::WithEnclosed(const WideningTrial& trial) const {
  Widening filled = trial.widening;
  const Choice in_float = {.precision = Precision::kFloat, .reason = reason_};
  for (int32_t s = 0; s < planned_.size(); ++s) {
    const Subgraph& graph = bench_.model.subgraphs[s];
    const UseIndex uses(graph);
    // The plan also widens copies beside the operators that were asked for.
    const auto is_widened = [&](int32_t n) {
      return n >= 0 && IsWider(trial.draft.plan[s].nodes[n].choice, planned_[s][n]);
    };
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      if (planned_[s][n].precision != Precision::kInt8 || is_widened(n)) continue;
      const auto comes_wide = [&](int32_t t) {
        return t == kNoTensor || graph.tensors[t].is_constant() || is_widened(uses.producer[t]);
      };
      const auto goes_wide = [&](int32_t t) {
        const auto is_wide = [&](const Use& use) { return is_widened(use.node); };
        return !uses.consumers[t].empty() && std::ranges::all_of(uses.consumers[t], is_wide);
      };
      const Node& node = graph.nodes[n];
      if (!node.outputs.empty() && std::ranges::all_of(node.inputs, comes_wide) &&
          std::ranges::all_of(node.outputs, goes_wide))
        filled[{s, n}] = HasLargeWeights({s, n}) ? Cheaper({s, n}, in_float) : in_float;
    }
  }
  return filled;
}

Choices WideningSearch::Applied(const Widening& widening) const {
  Choices choices = asked_;
  for (const auto& [id, choice] : widening) choices[id.subgraph][id.node] = choice;
  return choices;
}

absl::StatusOr<WideningTrial> WideningSearch::Try(Widening widening) const {
  WideningTrial trial = {std::move(widening)};
  TFLQ_ASSIGN_OR_RETURN(trial.draft, bench_.Build(Applied(trial.widening)));
  absl::StatusOr<Score> score = scorer_.Measure(trial.draft.model, "widening operators");
  if (absl::IsCancelled(score.status())) return score.status();
  if (score.ok()) TFLQ_RETURN_IF_ERROR(score->metric_failure);
  trial.score = score.ok() ? *std::move(score) : Score::OfFailure();

  const double time = Nanoseconds(target_.costs(), trial.draft.model, bench_.run.runtime);
  trial.cost = kCostOfTwiceTheTime * std::max(time / planned_time_ - 1, 0.0);
  for (int32_t s = 0; s < planned_.size(); ++s) {
    for (int32_t n = 0; n < planned_[s].size(); ++n) {
      const Choice& now = trial.draft.plan[s].nodes[n].choice;
      if (!IsWider(now, planned_[s][n])) continue;
      const bool computes_in_float =
          now.precision == Precision::kFloat || now.precision == Precision::kWeightOnly;
      trial.cost += (computes_in_float ? 1 : kInt16Cost) *
                    FloatCost({s, n}, now.precision != Precision::kFloat);
    }
    const Subgraph& graph = trial.draft.model.subgraphs[s];
    trial.cost += kConversionCost *
                  static_cast<double>(std::ranges::count_if(graph.nodes, [&](const Node& node) {
                    return node.float_node < 0 && !graph.tensors[node.inputs[0]].is_constant();
                  }));
  }
  return trial;
}

absl::Status WideningSearch::Economize(const std::vector<Sensitivity>& ranking, int most_trials,
                                       const Better& better, WideningTrial& best) const {
  const auto attempt = [&](Widening widening) -> absl::Status {
    if (widening == best.widening || most_trials-- <= 0) return absl::OkStatus();
    TFLQ_ASSIGN_OR_RETURN(WideningTrial next, Try(std::move(widening)));
    if (next.cost < best.cost && better(next, best)) best = std::move(next);
    return absl::OkStatus();
  };
  const auto without = [&](const std::vector<NodeId>& nodes) {
    Widening widening = best.widening;
    for (const NodeId id : nodes) widening.erase(id);
    return widening;
  };
  // Half of the trials are kept for single operators.
  const int kept_trials = most_trials / 2;
  for (const std::vector<NodeId>& island : Islands(best.widening)) {
    if (most_trials <= kept_trials) break;
    Widening widening = best.widening;
    for (const NodeId id : island) {
      if (widening.contains(id)) widening[id] = Cheaper(id, widening[id]);
    }
    TFLQ_RETURN_IF_ERROR(attempt(std::move(widening)));
    if (island.size() > 1 && island.size() < best.widening.size())
      TFLQ_RETURN_IF_ERROR(attempt(without(island)));
  }
  for (auto item = ranking.rbegin(); item != ranking.rend() && most_trials > 0; ++item) {
    if (best.widening.contains(item->node))
      TFLQ_RETURN_IF_ERROR(attempt(without(RegionOf(item->node))));
  }
  return absl::OkStatus();
}

std::string WideningSearch::Summary(const Plan& plan) const {
  int count = 0;
  int floats = 0;
  for (size_t s = 0; s < plan.size(); ++s) {
    for (size_t n = 0; n < plan[s].nodes.size(); ++n) {
      if (!IsWider(plan[s].nodes[n].choice, planned_[s][n])) continue;
      ++count;
      floats += plan[s].nodes[n].choice.precision == Precision::kFloat ? 1 : 0;
    }
  }
  return Cat(count, count == 1 ? " operator" : " operators", " (", floats, " to float)");
}

double WideningSearch::WeightCount(NodeId id) const {
  const Subgraph& graph = bench_.model.subgraphs[id.subgraph];
  const Tensor* weights =
      WeightsOf(graph, graph.nodes[id.node], *FindOp(graph.nodes[id.node], bench_.run.runtime));
  return weights == nullptr ? 0 : static_cast<double>(weights->size());
}

bool WideningSearch::HasLargeWeights(NodeId id) const { return WeightCount(id) >= kLargeWeights; }

std::vector<NodeId> WideningSearch::RegionOf(NodeId id) const {
  const std::vector<Node>& nodes = bench_.model.subgraphs[id.subgraph].nodes;
  if (nodes[id.node].region < 0) return {id};
  std::vector<NodeId> members;
  for (int32_t n = 0; n < nodes.size(); ++n) {
    const Precision planned = planned_[id.subgraph][n].precision;
    if (nodes[n].region == nodes[id.node].region && planned != Precision::kFloat &&
        planned != Precision::kUntouched)
      members.push_back({id.subgraph, n});
  }
  return members;
}

Choice WideningSearch::Cheaper(NodeId id, const Choice& wide) const {
  Choice choice = planned_[id.subgraph][id.node];
  choice.reason = reason_;
  if (choice.weight_bits < 8) {
    choice.weight_bits = 8;
    choice.block_size = 0;
    return choice;
  }
  if (target_.has_fast_int16) {
    if (choice.precision != Precision::kInt8) return wide;
    choice.precision = Precision::kInt16;
    return choice;
  }
  if (!HasLargeWeights(id)) return wide;
  choice.precision =
      wide.precision == Precision::kFloat ? Precision::kWeightOnly : Precision::kDynamic;
  if (choice.precision == planned_[id.subgraph][id.node].precision) return wide;
  // A search must not make the whole file need a newer runtime, as scales for each channel can.
  const Subgraph& graph = bench_.model.subgraphs[id.subgraph];
  const Node& node = graph.nodes[id.node];
  const OpDef& def = *FindOp(node, bench_.run.runtime);
  if (OldestRelease(graph, node, def, choice) >
      bench_.plan_options.release.value_or(Release::kTflite2_14))
    choice.per_channel = false;
  return choice;
}

}  // namespace tflq
