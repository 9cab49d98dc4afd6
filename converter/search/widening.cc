#include "converter/search/widening.h"

#include <algorithm>
#include <utility>

#include "converter/record.h"
#include "converter/roles.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Costs are in operators. They state a preference, and were not measured: a conversion is cheaper
// than an operator, and putting all weights in float costs as much as widening 40 small operators.
constexpr double kConversionCost = 0.25;
constexpr double kHalfwayCost = 0.75;
constexpr double kCostOfAllWeights = 40;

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
                               const Plan& plan, std::string reason)
    : bench_(bench),
      scorer_(scorer),
      asked_(asked),
      planned_(ChoicesOf(plan)),
      reason_(std::move(reason)) {
  for (int32_t s = 0; s < planned_.size(); ++s) {
    for (int32_t n = 0; n < planned_[s].size(); ++n) all_weights_ += WeightCount({s, n});
  }
}

double WideningSearch::FloatCost(NodeId id) const {
  return 1 + kCostOfAllWeights * WeightCount(id) / all_weights_;
}

Widening WideningSearch::First(const std::vector<Sensitivity>& ranking, size_t count) const {
  Widening widening;
  for (size_t i = 0; i < count; ++i)
    widening[ranking[i].node] = {.precision = Precision::kFloat, .reason = reason_};
  return widening;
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
  trial.score = score.ok() ? *std::move(score) : Score::OfFailure();
  TFLQ_RETURN_IF_ERROR(trial.score.metric_failure);
  for (int32_t s = 0; s < planned_.size(); ++s) {
    for (int32_t n = 0; n < planned_[s].size(); ++n) {
      const Choice& now = trial.draft.plan[s].nodes[n].choice;
      if (!IsWider(now, planned_[s][n])) continue;
      trial.cost += now.precision == Precision::kFloat ? FloatCost({s, n}) : kHalfwayCost;
    }
    const auto inserted = [](const Node& node) { return node.float_node < 0; };
    trial.cost += kConversionCost * static_cast<double>(std::ranges::count_if(
                                        trial.draft.model.subgraphs[s].nodes, inserted));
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
  for (const std::vector<NodeId>& island : Islands(best.widening)) {
    Widening widening = best.widening;
    for (const NodeId id : island) widening[id] = Halfway(id);
    TFLQ_RETURN_IF_ERROR(attempt(std::move(widening)));
  }
  for (auto item = ranking.rbegin(); item != ranking.rend(); ++item) {
    Widening widening = best.widening;
    widening.erase(item->node);
    TFLQ_RETURN_IF_ERROR(attempt(std::move(widening)));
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

Choice WideningSearch::Halfway(NodeId id) const {
  Choice choice = planned_[id.subgraph][id.node];
  if (choice.weight_bits < 8) {
    choice.weight_bits = 8;
    choice.block_size = 0;
  } else if (choice.precision == Precision::kInt8) {
    choice.precision = Precision::kInt16;
  } else {
    choice.precision =
        choice.precision == Precision::kDynamic ? Precision::kWeightOnly : Precision::kFloat;
  }
  choice.reason = reason_;
  return choice;
}

}  // namespace tflq
