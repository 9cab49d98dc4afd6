#include "converter/pipeline/driver.h"

#include "converter/pipeline/rewrite_check.h"
#include "converter/search/scorer.h"

namespace tflq {
namespace {

// On the few held-out samples of the models in benchmarks/, differences this small are chance.
constexpr double kChanceDb = 0.5;
// Four times the noise.
constexpr double kClearLossDb = 6;

// From this many fitted samples on, a fifth more changes the result by less than chance does.
constexpr int64_t kEnoughSamples = 64;
// A held-out sample that reaches this many times as far as all fitted ones is of another kind.
constexpr float kNewKindStretch = 2;

}  // namespace

Driver::Driver(PipelineState& state)
    : state_(state),
      context_{.runtime = state.options.run.runtime,
               .integer_only = state.options.integer_only || state.target.lowers_all,
               .static_shapes = state.target.static_shapes,
               .signatures = state.options.signatures} {}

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

absl::Status Driver::RewriteOnce(const GraphRewrite& rewrite) {
  Model& model = state_.bench.model;
  std::optional<Model> before;
  if (state_.stored || state_.options.check_rewrites) before = model;
  TFLQ_ASSIGN_OR_RETURN(const int64_t changes, rewrite.run(model, context_));
  if (changes == 0) return absl::OkStatus();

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
  return Annotate(CheckSameOutputs(*before, model, state_.calibration, state_.options.run,
                                   rewrite.changes_rounding),
                  rewrite.name);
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
    TFLQ_RETURN_IF_ERROR(
        Annotate(CheckSameOutputs(*before, bench.model, bench.feeds, bench.run, /*roughly=*/false),
                 method.name));
  }
  if (!applied.empty()) bench.UpdateRanges();
  return applied;
}

absl::Status Driver::Try(const MethodGroup& group) {
  Workbench bench = state_.bench;
  TFLQ_ASSIGN_OR_RETURN(const std::vector<std::string> applied, Apply(group.methods, bench));
  if (applied.empty()) return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(Draft draft, bench.Build(state_.choices));
  TFLQ_ASSIGN_OR_RETURN(const bool keep, IsWorthKeeping(draft, group.must_gain));
  if (!keep) {
    if (!group.note.empty()) state_.record.notes.emplace_back(group.note);
    return absl::OkStatus();
  }
  if (!plain_) plain_ = std::move(state_.bench);
  state_.bench = std::move(bench);
  state_.draft = std::move(draft);
  state_.record.methods.insert(state_.record.methods.end(), applied.begin(), applied.end());
  kept_.push_back(group.methods);
  return absl::OkStatus();
}

// On so few samples one measure alone is often off by chance, so both must agree.
absl::StatusOr<bool> Driver::IsWorthKeeping(const Draft& draft, bool must_gain) const {
  const bool named_by_user =
      state_.options.ranges && *state_.options.ranges != RangeMethod::kMinMax;
  if (state_.samples->empty() || (named_by_user && !must_gain)) return true;
  TFLQ_ASSIGN_OR_RETURN(
      const Scorer scorer,
      Scorer::Create(state_.bench.model, state_.samples->HeldOut(), state_.options.run));
  const Score before = scorer.Measure(state_.draft.model, "").value_or(Score::OfFailure());
  const Score after = scorer.Measure(draft.model, "").value_or(Score::OfFailure());
  const double total_gain = after.MeanDb() - before.MeanDb();
  const TypicalGain typical(before, after);
  if (must_gain) return std::min(total_gain, typical.db) > kChanceDb;
  // With enough samples the methods gain on almost every model, so a small loss needs evidence.
  const bool trusted =
      state_.bench.statistics.samples >= kEnoughSamples && total_gain >= -kClearLossDb;
  const double chance = std::max(kChanceDb, trusted ? 2 * typical.standard_error : 0);
  return total_gain >= -kChanceDb || typical.db >= -chance;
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

absl::Status Driver::RefitOnAllSamples() {
  if (state_.stored || !state_.samples->holds_out()) return absl::OkStatus();
  state_.held_out = {state_.samples->HeldOut()};
  if (!state_.all_statistics || !HeldOutSamplesMatter()) return absl::OkStatus();

  state_.held_out->stand_in = state_.draft.model;
  state_.samples->Release();
  Workbench bench = plain_.value_or(state_.bench);
  bench.statistics = *state_.all_statistics;
  bench.feeds = state_.samples->Some(kMostFittingSamples);
  bench.UpdateRanges();
  // A search starts from the draft of the group before it.
  if (kept_.empty()) kept_.emplace_back();
  for (const std::span<const Method> methods : kept_) {
    TFLQ_RETURN_IF_ERROR(Apply(methods, bench).status());
    TFLQ_ASSIGN_OR_RETURN(state_.draft, bench.Build(state_.choices));
  }
  state_.bench = std::move(bench);
  return absl::OkStatus();
}

absl::Status Driver::Show(std::string_view pass, const Model& model) const {
  return state_.options.after_pass ? state_.options.after_pass(pass, model) : absl::OkStatus();
}

}  // namespace tflq
