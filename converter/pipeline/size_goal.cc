#include "converter/pipeline/size_goal.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "base/option_mention.h"
#include "converter/allocate/divergence.h"
#include "converter/core/roles.h"
#include "converter/pipeline/language_models.h"
#include "converter/recipe/recipe.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// On small classifiers this much room gains about 2.5 dB, and five times as much only 2 dB more.
constexpr double kDefaultRoom = 0.04;
constexpr int kMostRounds = 8;

// Fitted alone, each layer shows its own share of the loss, and does not make up for the others.
absl::StatusOr<Sensitivities> SensitivitiesByDivergence(const PipelineState& state,
                                                        std::span<const Feed> probes,
                                                        Sensitivities table) {
  const Workbench& bench = state.bench;
  std::vector<WeightSet> sets =
      FindWeightSets(bench.model, state.candidate.plan, bench.run.runtime);
  std::erase_if(sets, [](const WeightSet& set) { return set.grouping.bits == 8; });
  Workbench alone = bench;
  alone.fit_options = {
      .bias_correction = false,
      .weight_rounding = state.options.weight_rounding && state.options.effort != Effort::kFast,
      .noise_regression = false};
  TFLQ_ASSIGN_OR_RETURN(const Candidate fitted, alone.Build(state.choices));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<double> divergences,
                        MeasureDivergences(bench, fitted, sets, probes));
  for (size_t i = 0; i < sets.size(); ++i) {
    for (const auto [s, n] : sets[i].readers) {
      const WeightRule& rule =
          FindOp(bench.model.subgraphs[s].nodes[n], bench.run.runtime)->weights;
      const double error =
          RelativeWeightError(*sets[i].weights, rule, state.candidate.plan[s].nodes[n].choice);
      table[s][n].weights =
          divergences[i] / std::max(error, 1e-12) / static_cast<double>(sets[i].readers.size());
    }
  }
  return table;
}

// Where nothing better is known, all layers count alike, so that the smallest are widened first.
absl::StatusOr<Sensitivities> WeightSensitivities(const PipelineState& state,
                                                  std::span<const Feed> feeds, bool may_measure) {
  Sensitivities alike;
  for (const GraphPlan& graph : state.candidate.plan)
    alike.emplace_back(graph.nodes.size(), NodeSensitivity{.weights = 1});
  if (feeds.empty()) return alike;
  // A language model is judged by its KL divergence, which its few likely tokens decide.
  if (!IsNarrowLanguageModel(state)) {
    const std::vector<Feed> probes =
        SomeSamples(feeds, AffordableProbes(state.bench), state.samples->in_order());
    TFLQ_ASSIGN_OR_RETURN(const Validator validator, Validator::Create(state.bench, probes));
    TFLQ_ASSIGN_OR_RETURN(const Comparison measured, validator.Measure(state.candidate.model));
    absl::StatusOr<Sensitivities> table =
        SensitivitiesByGradient(state.bench, state.candidate.plan, validator, measured, probes);
    if (table.ok() || absl::IsCancelled(table.status())) return table;
  }
  if (!may_measure) return alike;
  return SensitivitiesByDivergence(state, state.samples->empty() ? feeds : state.samples->HeldOut(),
                                   std::move(alike));
}

}  // namespace

bool SizeGoal::AppliesTo(const Model& model, const ConverterOptions& options) {
  if (options.auto_precision) return options.max_size.has_value();
  const auto scores_tokens = [](const Subgraph& graph) {
    return std::ranges::any_of(graph.outputs, [&](int32_t t) { return ScoresTokens(graph, t); });
  };
  if (options.weight_bits >= 8 || !options.rescue || options.recipe) return false;
  // A language model's layers are alike: on SmolLM2-135M the wider ones gained nothing.
  if (!HasDecodeSignature(model)) return std::ranges::none_of(model.subgraphs, scores_tokens);
  const absl::StatusOr<Decoder> decoder = FindDecoder(model);
  return decoder.ok() && decoder->encoder;
}

SizeGoal::SizeGoal(const ConverterOptions& options)
    : options_(options), is_users_(options.auto_precision.has_value()) {
  if (!is_users_) return;
  evaluation_ = options.auto_precision->data;
  if (!options.recipe) options_.weight_bits = 4;
}

absl::Status SizeGoal::Measure(const PipelineState& state) {
  const std::vector<Feed>& feeds = state.samples->empty() ? evaluation_ : state.samples->all();
  if (is_users_ && feeds.empty()) return Misuse(TFLQ_OPTION(auto_precision) " needs data");
  TFLQ_ASSIGN_OR_RETURN(const Sensitivities sensitivities,
                        WeightSensitivities(state, feeds, is_users_));
  const auto planned =
      static_cast<double>(FinishedSize(state.candidate.model, state.bench.plan_options));
  TFLQ_ASSIGN_OR_RETURN(table_,
                        ListForms(state.bench, state.candidate.plan, sensitivities,
                                  {.widths = is_users_ ? std::vector{2, 4, 8} : std::vector{8}}));
  other_bytes_ = planned - PlannedAllocation(table_).costs.bytes;
  limit_ = options_.max_size.value_or(INT64_MAX);
  if (!is_users_) limit_ = std::min(limit_, static_cast<int64_t>(planned * (1 + kDefaultRoom)));
  aim_ = limit_;
  request_ = state.request;
  for (const Subgraph& graph : state.bench.model.subgraphs) nodes_.push_back(graph.nodes);
  return absl::OkStatus();
}

void SizeGoal::ChooseWidths(const Model& original) {
  allocation_ = BestAllocationWithin(table_, static_cast<double>(aim_) - other_bytes_);
  Request request = *request_;
  for (size_t g = 0; g < table_.groups.size(); ++g) {
    const NodeGroup& group = table_.groups[g];
    for (size_t i = 0; i < group.nodes.size() && allocation_.forms[g] > 0; ++i) {
      const Node& node = nodes_[group.nodes[i].subgraph][group.nodes[i].node];
      const Choice& allocated = group.forms[allocation_.forms[g]].choices[i];
      Choice choice = request.Of(node);
      choice.weight_bits = allocated.weight_bits;
      choice.block_size = allocated.block_size;
      request.Adopt(node, choice);
    }
  }
  // The recipe holds all that these asked for.
  options_.recipe = SaveRecipe(original, request);
  options_.mode = Mode::kInt8;
  options_.weight_bits = 8;
  options_.block_size = 0;
  options_.keep_float = options_.keep_8_bit = options_.int16 = options_.per_tensor = {};
  const std::optional<PrecisionGoal>& goal = options_.auto_precision;
  if (goal && !goal->is_about_accuracy()) options_.auto_precision.reset();
}

bool SizeGoal::Accepts(const PipelineState& state) {
  bytes_ = FinishedSize(state.candidate.model, state.bench.plan_options);
  const auto estimate = static_cast<int64_t>(other_bytes_ + allocation_.costs.bytes);
  const int64_t excess = bytes_ - limit_;
  // Wider layers may lose their rotations, which may leave room worth another choice.
  const bool has_room = is_users_ && rounds_ == 0 && -excess > bytes_ / 100 && bytes_ < estimate;
  const bool can_shrink = excess > 0 && estimate <= aim_;
  if ((!has_room && !can_shrink) || ++rounds_ >= kMostRounds) return true;
  // Each miss doubles the margin, so that the last round is sure to fit if anything does.
  aim_ = estimate - (can_shrink ? excess << (rounds_ - 1) : excess);
  return false;
}

void SizeGoal::Record(ConversionRecord& record) const {
  for (OperatorRecord& op : record.operators) {
    if (op.reason == kRecipeReason) op.reason.clear();
  }
  std::map<int, int64_t, std::greater<>> counts;
  for (size_t g = 0; g < table_.groups.size(); ++g) {
    const std::vector<Form>& forms = table_.groups[g].forms;
    if (forms.size() > 1) ++counts[forms[allocation_.forms[g]].choices.back().weight_bits];
  }
  std::string text = absl::StrJoin(counts, ", ", [](std::string* out, const auto& count) {
    *out += Cat(count.first, " bits for ", Counted(count.second, "layer"));
  });
  if (counts.empty()) text = "nothing, since no layer can change its width";
  if (!is_users_) {
    if (counts.contains(8))
      record.notes.push_back(Cat("The most sensitive weights are wider: ", text,
                                 "; " TFLQ_OPTION(no_rescue) " turns this off."));
  } else if (bytes_ <= limit_) {
    record.notes.push_back(Cat(TFLQ_OPTION(auto_precision) " chose ", text,
                               ". " TFLQ_OPTION(save_recipe) " keeps this choice."));
  } else {
    record.warnings.push_back(Cat(
        TFLQ_OPTION(auto_precision) " cannot meet " TFLQ_OPTION(max_size) ". It came nearest, at ",
        ByteCount(bytes_), ", by choosing ", text, "."));
  }
}

}  // namespace tflq
