#include "converter/search/widen_transformer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "converter/plan/precisions.h"
#include "converter/record.h"
#include "converter/roles.h"
#include "converter/search/scorer.h"
#include "converter/targets/target.h"
#include "converter/transformer/parts.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Under the first, an embedding's cosine is below 0.99. The second leaves
// room for the chance in a figure from a few samples.
constexpr double kPoorTransformerDb = 18;
constexpr double kUsableTransformerDb = 20;
constexpr double kLeastWideningGainDb = 1;
// Trials are not fitted. Fitting is taken to gain what it gained before, up to this.
constexpr double kMostGainOfFitting = 4;
constexpr int kStretches = 6;
constexpr int64_t kTokensOfTrials = 512;
constexpr int64_t kMostTrialSamples = 16;

struct WideningCandidate {
  std::string name;
  bool is_kind = false;
  std::vector<NodeId> nodes = {};
  // The share of the noise that it removes, over its cost.
  double worth = 0;
};

// The tokens in one sample, or 0 for a model without attention.
int64_t CountTokens(const Model& model, const RuntimeOptions& runtime) {
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (RegionKind(graph, node) == kAttentionRegion &&
          FindOp(node, runtime)->flow == Flow::kSoftmax)
        return std::max(WidthOf(graph.tensors[node.outputs[0]]), 1);
    }
  }
  return 0;
}

std::vector<WideningCandidate> ListCandidates(const Model& model) {
  std::vector<WideningCandidate> candidates = {{"the norms and the residual stream", true},
                                               {"the feed-forward blocks", true},
                                               {"the attentions", true},
                                               {"the head", true}};
  const size_t first_stretch = candidates.size();
  candidates.resize(first_stretch + kStretches);
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    // A block ends with its feed-forward part, and starts with the attention after that.
    std::vector<int32_t> blocks;
    int32_t block = 0;
    bool ended = false;
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      const std::string_view kind = RegionKind(graph, graph.nodes[n]);
      if (kind == kAttentionRegion && std::exchange(ended, false)) ++block;
      ended |= kind == kFeedForwardRegion;
      blocks.push_back(block);
      if (kind == kNormRegion || kind == kPlainNormRegion || kind == kResidualRegion)
        candidates[0].nodes.push_back({s, n});
      if (kind == kFeedForwardRegion) candidates[1].nodes.push_back({s, n});
      if (kind == kAttentionRegion) candidates[2].nodes.push_back({s, n});
    }
    // The head is what follows the last norm or block.
    for (auto n = static_cast<int32_t>(graph.nodes.size()) - 1; ended && n >= 0; --n) {
      const std::string_view kind = RegionKind(graph, graph.nodes[n]);
      if (!kind.empty() && kind != kPoolingRegion) break;
      candidates[3].nodes.push_back({s, n});
    }
    for (int32_t n = 0; n < graph.nodes.size(); ++n) {
      WideningCandidate& stretch = candidates[first_stretch + blocks[n] * kStretches / (block + 1)];
      const int32_t first =
          stretch.nodes.empty() || stretch.nodes[0].subgraph != s ? n : stretch.nodes[0].node;
      if (block > 0 || stretch.name.empty()) {
        stretch.name = blocks[first] == blocks[n]
                           ? Cat("block ", blocks[n])
                           : Cat("blocks ", blocks[first], " to ", blocks[n]);
      }
      stretch.nodes.push_back({s, n});
    }
  }
  std::erase_if(candidates, [](const WideningCandidate& each) { return each.nodes.empty(); });
  return candidates;
}

class TransformerWidener {
 public:
  TransformerWidener(const Workbench& bench, const Scorer& scorer, const Draft& draft,
                     std::string reason, int64_t most_trials)
      : quick_(bench.ForTrials()),
        scorer_(scorer),
        planned_(ChoicesOf(draft.plan)),
        reason_(std::move(reason)),
        most_trials_(most_trials) {
    quick_.fit_options.bias_correction = false;
  }

  Choices Widened(Choices choices, const WideningCandidate& candidate) const {
    const bool to_int16 = DescriptionOf(quick_.plan_options.target).has_fast_int16;
    for (const NodeId id : candidate.nodes) {
      Choice choice = planned_[id.subgraph][id.node];
      const Subgraph& graph = quick_.model.subgraphs[id.subgraph];
      const Node& node = graph.nodes[id.node];
      const OpDef& def = *FindOp(node, quick_.run.runtime);
      const bool reads_table =
          def.flow == Flow::kCopy && std::ranges::any_of(node.inputs, [&](int32_t t) {
            return t != kNoTensor && IsLargeConstant(graph.tensors[t]);
          });
      if (!IsInteger(choice.precision) || reads_table) continue;
      choice.precision = to_int16                                 ? Precision::kInt16
                         : WeightsOf(graph, node, def) != nullptr ? Precision::kDynamic
                                                                  : Precision::kFloat;
      choice.reason = reason_;
      choices[id.subgraph][id.node] = choice;
    }
    return choices;
  }

  // They are as large as a draft.
  void DropRoundedWeights() { quick_.rounding = nullptr; }

  // Of an unfitted draft. Empty if that passes the limits.
  absl::StatusOr<std::optional<double>> HealthDb(const Choices& choices,
                                                 const RescueLimits& limits) {
    TFLQ_RETURN_IF_ERROR(quick_.run.job.Report("widening regions", trials_++, most_trials_));
    TFLQ_ASSIGN_OR_RETURN(const Draft draft, quick_.Build(choices));
    if (!Fits(limits, draft.model, quick_.run.runtime)) return std::nullopt;
    const absl::StatusOr<Score> score = scorer_.Measure(draft.model, "");
    return score.value_or(Score::OfFailure()).HealthDb();
  }

 private:
  Workbench quick_;
  const Scorer& scorer_;
  Choices planned_;
  std::string reason_;
  int64_t most_trials_;
  int64_t trials_ = 0;
};

}  // namespace

absl::Status WidenTransformer(const Workbench& bench, const SampleSets& samples,
                              const RescueLimits& limits, Choices& choices, Draft& draft,
                              ConversionRecord& record) {
  const int64_t tokens = CountTokens(bench.model, bench.run.runtime);
  const auto has_blocks = [](const Subgraph& graph) {
    return std::ranges::count(graph.regions, kFeedForwardRegion, &Region::kind) > 0;
  };
  if (tokens == 0 || std::ranges::none_of(bench.model.subgraphs, has_blocks))
    return absl::OkStatus();
  const int64_t count = std::clamp<int64_t>(kTokensOfTrials / tokens, 1, kMostTrialSamples);
  TFLQ_ASSIGN_OR_RETURN(
      Scorer scorer,
      Scorer::Create(bench.model, SomeSamples(samples.HeldOut(), count, samples.in_order()),
                     bench.run));
  scorer.CentreTokenScores();
  const Score before = scorer.Measure(draft.model, "scoring").value_or(Score::OfFailure());
  if (before.HealthDb() >= kPoorTransformerDb) return absl::OkStatus();

  std::vector<WideningCandidate> candidates = ListCandidates(bench.model);
  // None and all of them are tried, then each alone, and then each beside the better ones.
  TransformerWidener widener(bench, scorer, draft,
                             Cat("in integers, it spoils ", before.LeastHealthy()->name),
                             2 + 2 * std::ssize(candidates));
  TFLQ_ASSIGN_OR_RETURN(const std::optional<double> unfitted, widener.HealthDb(choices, {}));
  const double goal =
      kUsableTransformerDb - std::clamp(before.HealthDb() - *unfitted, 0.0, kMostGainOfFitting);
  // If even all regions do not help, the cause is elsewhere, and is the rescue's to find.
  Choices all_regions = choices;
  for (const WideningCandidate& candidate : candidates) {
    if (candidate.is_kind) all_regions = widener.Widened(std::move(all_regions), candidate);
  }
  TFLQ_ASSIGN_OR_RETURN(const std::optional<double> at_most, widener.HealthDb(all_regions, {}));
  if (*at_most < *unfitted + kLeastWideningGainDb) return absl::OkStatus();

  for (WideningCandidate& candidate : candidates) {
    TFLQ_ASSIGN_OR_RETURN(const std::optional<double> alone,
                          widener.HealthDb(widener.Widened(choices, candidate), {}));
    candidate.worth = (1 - std::pow(10.0, (*unfitted - *alone) / 10)) /
                      static_cast<double>(candidate.nodes.size());
  }
  std::ranges::stable_sort(candidates, std::greater(), &WideningCandidate::worth);
  Choices widened = choices;
  std::vector<std::string> names;
  bool hit_limit = false;
  for (const WideningCandidate& candidate : candidates) {
    Choices next = widener.Widened(widened, candidate);
    if (next == widened) continue;
    TFLQ_ASSIGN_OR_RETURN(const std::optional<double> health, widener.HealthDb(next, limits));
    hit_limit |= !health;
    if (!health) continue;
    widened = std::move(next);
    names.push_back(candidate.name);
    if (*health >= goal) break;
  }
  if (names.empty()) return absl::OkStatus();

  widener.DropRoundedWeights();
  TFLQ_ASSIGN_OR_RETURN(Draft wider, bench.Build(widened));
  const Score after = scorer.Measure(wider.model, "scoring").value_or(Score::OfFailure());
  if (after.HealthDb() < before.HealthDb() + kLeastWideningGainDb) return absl::OkStatus();
  record.notes.push_back(Cat(
      "In integers throughout, ", before.LeastHealthy()->name, " had ", Decibels(before.HealthDb()),
      ". Widening ", absl::StrJoin(names, ", "), " brought it to ", Decibels(after.HealthDb()),
      "; " TFLQ_OPTION(no_rescue) " turns this off.",
      hit_limit ? " More would pass " TFLQ_OPTION(max_float_ops) " or " TFLQ_OPTION(max_size) "."
                : ""));
  choices = std::move(widened);
  draft = std::move(wider);
  return absl::OkStatus();
}

}  // namespace tflq
