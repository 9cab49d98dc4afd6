#include "converter/pipeline/driver.h"

#include "converter/pipeline/language_models.h"
#include "converter/pipeline/rewrite_probe.h"
#include "converter/roles.h"
#include "converter/search/layer_trials.h"
#include "converter/search/rescue.h"
#include "converter/search/scorer.h"
#include "converter/search/widen_transformer.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// On the few held-out samples of the models in benchmarks/, differences this small are chance.
constexpr double kChanceDb = 0.5;
// The fitted samples are five times as many, and tell smaller differences apart.
constexpr double kLeastFittedGainDb = 0.1;
// Four times the noise.
constexpr double kClearLossDb = 6;

// Each sample gives a layer many values, so a few tell whether its fit loses.
constexpr int64_t kLayerTrialSamples = 8;

// With so many fitted samples the methods gain on almost every model.
constexpr int64_t kTrustedSamples = 64;
// From this many fitted samples on, a fifth more changes the result by less than chance does.
constexpr int64_t kEnoughSamples = 48;
// A held-out sample that reaches this many times as far as all fitted ones is of another kind.
constexpr float kNewKindStretch = 2;

// For tests, in which a pass that changes the function is a fault even if it would be left out.
absl::Status CheckPass(std::string_view name, const Model& before, const Model& after,
                       std::span<const Feed> feeds, const RunSettings& run,
                       RewriteProbe::Scope scope, bool roughly) {
  TFLQ_ASSIGN_OR_RETURN(const RewriteProbe probe, RewriteProbe::Of(before, feeds, run, scope));
  TFLQ_ASSIGN_OR_RETURN(const std::string departure, probe.Departure(after, roughly));
  return departure.empty()
             ? absl::OkStatus()
             : absl::InternalError(Cat(name, ": this pass changed the model: ", departure));
}

int64_t CountChangedLayers(const Model& before, const Model& after, const RuntimeOptions& runtime) {
  const auto weights_of = [&](const Model& model) {
    std::set<const uint8_t*> all;
    for (const Subgraph& graph : model.subgraphs) {
      for (const Node& node : graph.nodes) {
        if (const Tensor* weights = WeightsOf(graph, node, *FindOp(node, runtime)))
          all.insert(weights->data.data());
      }
    }
    return all;
  };
  const std::set<const uint8_t*> old = weights_of(before);
  return std::ranges::count_if(weights_of(after),
                               [&](const uint8_t* w) { return !old.contains(w); });
}

}  // namespace

struct Driver::Gain {
  double total_db = 0;
  TypicalGain typical;
  // Of the new draft.
  double health_db = 0;

  double least_db() const { return std::min(total_db, typical.db); }
};

Driver::Driver(PipelineState& state)
    : state_(state),
      context_{.runtime = state.options.run.runtime,
               .integer_only = state.options.integer_only || state.target.lowers_all,
               .static_shapes = state.target.static_shapes,
               .signatures = state.options.signatures,
               .keeps_composites = KeepsComposites(state.original, state.options)} {}

absl::Status Driver::Run(std::span<const Step> steps) {
  for (const Step& step : steps) {
    TFLQ_RETURN_IF_ERROR(step.run(state_));
    const bool drafted = !state_.draft.model.subgraphs.empty();
    TFLQ_RETURN_IF_ERROR(Show(step.name, drafted ? state_.draft.model : state_.bench.model));
  }
  return absl::OkStatus();
}

absl::Status Driver::Rewrite(std::span<const GraphRewrite> rewrites) {
  context_.request = state_.request ? &*state_.request : nullptr;
  for (const GraphRewrite& rewrite : rewrites) {
    TFLQ_RETURN_IF_ERROR(RewriteOnce(rewrite));
    TFLQ_RETURN_IF_ERROR(Show(rewrite.name, state_.bench.model));
  }
  return absl::OkStatus();
}

// A probe takes several runs of the model, so the rewrites are probed one by one only if they fail
// together.
absl::Status Driver::RewriteAndProbe(std::span<const GraphRewrite> rewrites) {
  Model& model = state_.bench.model;
  std::vector<std::string>& notes = state_.record.notes;
  std::optional<RewriteProbe> probe;
  // Returns the departure, after undoing the rewrites if there is one.
  const auto attempt = [&](std::span<const GraphRewrite> some) -> absl::StatusOr<std::string> {
    Model before = model;
    const size_t notes_before = notes.size();
    rewrites_applied_ = 0;
    TFLQ_RETURN_IF_ERROR(Rewrite(some));
    if (rewrites_applied_ == 0) return "";
    if (!probe) {
      TFLQ_ASSIGN_OR_RETURN(probe,
                            RewriteProbe::Of(before, state_.samples->all(), state_.bench.run));
    }
    TFLQ_ASSIGN_OR_RETURN(std::string departure, probe->Departure(model, rounding_changed_));
    if (departure.empty()) return "";
    model = std::move(before);
    notes.resize(notes_before);
    return departure;
  };
  rounding_changed_ = false;
  TFLQ_ASSIGN_OR_RETURN(const std::string together, attempt(rewrites));
  for (size_t i = 0; !together.empty() && i < rewrites.size(); ++i) {
    TFLQ_ASSIGN_OR_RETURN(const std::string departure, attempt(rewrites.subspan(i, 1)));
    if (!departure.empty()) notes.push_back(LeftOutNote(rewrites[i].name, departure));
  }
  return absl::OkStatus();
}

absl::Status Driver::RewriteOnce(const GraphRewrite& rewrite) {
  Model& model = state_.bench.model;
  std::optional<Model> before;
  if (state_.stored || state_.options.check_rewrites) before = model;
  TFLQ_ASSIGN_OR_RETURN(const int64_t changes, rewrite.run(model, context_));
  if (changes == 0) return absl::OkStatus();
  ++rewrites_applied_;
  rounding_changed_ |= rewrite.changes_rounding;

  if (state_.stored && !rewrite.required &&
      state_.stored->CountMissing(model) > state_.stored->CountMissing(*before)) {
    model = *std::move(before);
    state_.record.notes.push_back(
        Cat("The statistics lack the tensors that the rewrite '", rewrite.name,
            "' makes, so it was left out. Run `calibrate` again to get it."));
    return absl::OkStatus();
  }
  if (!rewrite.note.empty()) state_.record.notes.push_back(Cat(rewrite.note, ": ", changes));
  if (!state_.options.check_rewrites) return absl::OkStatus();
  return CheckPass(rewrite.name, *before, model, state_.calibration, state_.options.run,
                   RewriteProbe::Scope::kAllInputs, rewrite.changes_rounding);
}

absl::StatusOr<std::vector<std::string>> Driver::Apply(std::span<const Method> methods,
                                                       Workbench& bench) const {
  std::vector<std::string> applied;
  for (const Method& method : methods) {
    std::optional<Model> before;
    if (method.rewrites && state_.options.check_rewrites) before = bench.model;
    TFLQ_ASSIGN_OR_RETURN(const bool applies, method.apply(state_, bench));
    if (!applies) continue;
    applied.emplace_back(method.name);
    TFLQ_RETURN_IF_ERROR(Show(method.name, bench.model));
    if (!before) continue;
    TFLQ_RETURN_IF_ERROR(CheckPass(method.name, *before, bench.model, bench.feeds, bench.run,
                                   RewriteProbe::Scope::kSampleAlone, /*roughly=*/false));
  }
  if (!applied.empty()) bench.UpdateRanges();
  return applied;
}

absl::Status Driver::Try(const MethodGroup& group) {
  // Once the held-out samples are fitted, nothing is left to show a gain on.
  if (group.bar != Bar::kNoClearLoss && state_.held_out) return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(const Verdict together, TryTogether(group.methods, group.bar));
  if (together != Verdict::kUndone) return absl::OkStatus();
  const size_t before = kept_.size();
  for (size_t i = 0; group.methods.size() > 1 && i < group.methods.size(); ++i)
    TFLQ_RETURN_IF_ERROR(TryTogether(group.methods.subspan(i, 1), Bar::kHeldOutGain).status());
  if (kept_.size() == before && !group.note.empty()) state_.record.notes.emplace_back(group.note);
  return absl::OkStatus();
}

absl::StatusOr<Driver::Verdict> Driver::TryTogether(std::span<const Method> methods, Bar bar) {
  Workbench bench = state_.bench;
  TFLQ_ASSIGN_OR_RETURN(const std::vector<std::string> applied, Apply(methods, bench));
  // The fitting needs their memory.
  state_.kept_values.clear();
  if (applied.empty()) return Verdict::kIdle;
  TFLQ_ASSIGN_OR_RETURN(Draft draft, BuildWithoutLosingFits(bench));
  std::optional<double> health_db;
  TFLQ_ASSIGN_OR_RETURN(const bool keep, IsWorthKeeping(draft, bar, health_db));
  if (!keep) return Verdict::kUndone;
  held_out_health_db_ = health_db;
  for (const Method& method : methods) {
    if (method.rewrites && std::ranges::count(applied, method.name) > 0) {
      state_.record.method_layers[std::string(method.name)] =
          CountChangedLayers(state_.bench.model, bench.model, bench.run.runtime);
    }
  }
  if (!plain_) plain_ = std::move(state_.bench);
  state_.bench = std::move(bench);
  state_.draft = std::move(draft);
  state_.record.methods.insert(state_.record.methods.end(), applied.begin(), applied.end());
  kept_.insert(kept_.end(), methods.begin(), methods.end());
  return Verdict::kKept;
}

absl::StatusOr<Draft> Driver::BuildWithoutLosingFits(Workbench& bench) const {
  TFLQ_ASSIGN_OR_RETURN(Draft draft, bench.Build(state_.choices));
  FitOptions& fit = bench.fit_options;
  if (!state_.samples->holds_out() || !(fit.weight_rounding || fit.bias_correction)) return draft;
  const std::vector<Feed> some = SomeSamples(state_.samples->HeldOut(/*only=*/true),
                                             kLayerTrialSamples, state_.samples->in_order());
  TFLQ_ASSIGN_OR_RETURN(const std::set<NodeId> losing, FindLosingFits(bench, draft, some));
  if (losing.empty()) return draft;
  // The layers after these were fitted to the errors that these made.
  fit.unfitted.insert(losing.begin(), losing.end());
  return bench.Build(state_.choices);
}

absl::StatusOr<Driver::Gain> Driver::GainOn(std::vector<Feed> feeds, const Draft& draft) const {
  TFLQ_ASSIGN_OR_RETURN(const Scorer scorer,
                        Scorer::Create(state_.bench.model, std::move(feeds), state_.options.run));
  return GainBy(scorer, draft);
}

Driver::Gain Driver::GainBy(const Scorer& scorer, const Draft& draft) const {
  const Score before = scorer.Measure(state_.draft.model, "scoring").value_or(Score::OfFailure());
  const Score after = scorer.Measure(draft.model, "scoring").value_or(Score::OfFailure());
  return Gain{after.MeanDb() - before.MeanDb(), TypicalGain::Of(before, after), after.HealthDb()};
}

// On so few samples one measure alone is often off by chance, so both must agree.
absl::StatusOr<bool> Driver::IsWorthKeeping(const Draft& draft, Bar bar,
                                            std::optional<double>& health_db) const {
  const bool named_by_user =
      state_.options.ranges && *state_.options.ranges != RangeMethod::kMinMax;
  const bool needs_no_proof = named_by_user || IsNarrowLanguageModel(state_);
  if (state_.samples->empty() || (needs_no_proof && bar == Bar::kNoClearLoss)) return true;
  TFLQ_ASSIGN_OR_RETURN(const Gain held_out, state_.held_out_scorer
                                                 ? GainBy(*state_.held_out_scorer, draft)
                                                 : GainOn(state_.samples->HeldOut(), draft));
  health_db = held_out.health_db;
  if (bar != Bar::kNoClearLoss) {
    if (held_out.least_db() <= 0 || bar == Bar::kHeldOutGain) return held_out.least_db() > 0;
    if (held_out.typical.db < held_out.typical.standard_error) return false;
    TFLQ_ASSIGN_OR_RETURN(const Gain fitted,
                          GainOn(state_.samples->Some(kMostFittingSamples), draft));
    return fitted.least_db() > kLeastFittedGainDb;
  }
  // Where the methods are trusted, a small loss needs evidence.
  const bool trusted =
      state_.bench.statistics.samples >= kTrustedSamples && held_out.total_db >= -kClearLossDb;
  const double chance = std::max(kChanceDb, trusted ? 2 * held_out.typical.standard_error : 0);
  return held_out.total_db >= -kChanceDb || held_out.typical.db >= -chance;
}

bool Driver::HeldOutSamplesMatter() const {
  const Statistics& fitted = (plain_ ? *plain_ : state_.bench).statistics;
  const Statistics& all = *state_.all_statistics;
  if (kept_.empty() || fitted.samples < kEnoughSamples || state_.samples->in_order() ||
      fitted.entered != all.entered)
    return true;
  for (size_t s = 0; s < all.tensors.size(); ++s) {
    for (size_t t = 0; t < all.tensors[s].size(); ++t) {
      const Range seen = WithZero(fitted.tensors[s][t].finite);
      if (WithZero(all.tensors[s][t].finite).width() > kNewKindStretch * seen.width()) return true;
    }
  }
  return false;
}

absl::StatusOr<bool> Driver::Refit(const std::function<bool(const Draft&)>& accept) {
  if (state_.stored || !state_.all_statistics) return false;
  const SampleSets split = *state_.samples;
  state_.samples->Release();
  Workbench bench = plain_.value_or(state_.bench);
  bench.statistics = *state_.all_statistics;
  bench.feeds = state_.samples->Some(kMostFittingSamples);
  bench.fit_options.unfitted = state_.bench.fit_options.unfitted;
  bench.UpdateRanges();
  TFLQ_RETURN_IF_ERROR(Apply(kept_, bench).status());
  TFLQ_ASSIGN_OR_RETURN(Draft draft, bench.Build(state_.choices));
  if (!accept(draft)) {
    state_.samples = split;
    return false;
  }
  state_.held_out = {split.HeldOut()};
  state_.held_out_scorer.reset();
  state_.bench = std::move(bench);
  state_.draft = std::move(draft);
  return true;
}

absl::Status Driver::RescueIfRuined() {
  const ConverterOptions& options = state_.options;
  if (!options.rescue || options.auto_precision || state_.bench.plan_options.integer_only ||
      state_.samples->empty() || IsNarrowLanguageModel(state_))
    return absl::OkStatus();
  const RescueLimits limits = {options.max_float_ops, options.max_size};
  TFLQ_RETURN_IF_ERROR(WidenTransformer(state_.bench, *state_.samples, limits, state_.choices,
                                        state_.draft, state_.record));
  if (held_out_health_db_ && RulesOutRuin(*held_out_health_db_, *state_.samples))
    return Show("rescue", state_.draft.model);
  TFLQ_RETURN_IF_ERROR(Rescue(state_.bench, *state_.samples, state_.held_out_scorer, limits,
                              std::bind_front(&Driver::Refit, this), state_.choices, state_.draft,
                              state_.record));
  return Show("rescue", state_.draft.model);
}

absl::Status Driver::RefitOnAllSamples() {
  if (state_.stored || !state_.samples->holds_out()) return absl::OkStatus();
  HeldOutTrial trial = {state_.samples->HeldOut()};
  if (state_.all_statistics && HeldOutSamplesMatter()) {
    // A new fit draws all rounding errors anew, which can cost more than a few samples add.
    const auto holds_up = [&](const Draft& refitted) {
      const absl::StatusOr<Gain> gain = GainOn(
          SomeSamples(state_.samples->all(), kMostFittingSamples, state_.samples->in_order()),
          refitted);
      return !gain.ok() || std::max(gain->total_db, gain->typical.db) > -kChanceDb;
    };
    Model earlier = state_.draft.model;
    TFLQ_ASSIGN_OR_RETURN(const bool refitted, Refit([&](const Draft& draft) {
                            return kept_.empty() || holds_up(draft);
                          }));
    if (refitted) trial.stand_in = std::move(earlier);
  }
  state_.held_out = std::move(trial);
  return absl::OkStatus();
}

absl::Status Driver::Show(std::string_view pass, const Model& model) const {
  return state_.options.after_pass ? state_.options.after_pass(pass, model) : absl::OkStatus();
}

}  // namespace tflq
