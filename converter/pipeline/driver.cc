#include "converter/pipeline/driver.h"

#include "converter/pipeline/rewrite_check.h"
#include "converter/search/scorer.h"

namespace tflq {
namespace {

// On the few held-out samples of the models in benchmarks/, differences this small are chance.
constexpr double kChanceDb = 0.5;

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

  if (state_.stored && state_.stored->CountMissing(model) > state_.stored->CountMissing(*before)) {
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

absl::Status Driver::Try(std::span<const Method> methods, std::string_view note) {
  Workbench bench = state_.bench;
  std::vector<std::string> applied;
  for (const Method& method : methods) {
    TFLQ_ASSIGN_OR_RETURN(const bool applies, method.apply(state_, bench));
    if (!applies) continue;
    applied.emplace_back(method.name);
    TFLQ_RETURN_IF_ERROR(Show(method.name, bench.model));
    if (!method.rewrites || !state_.options.check_rewrites) continue;
    TFLQ_RETURN_IF_ERROR(Annotate(CheckSameOutputs(state_.bench.model, bench.model, bench.feeds,
                                                   bench.run, /*roughly=*/false),
                                  method.name));
  }
  if (applied.empty()) return absl::OkStatus();

  bench.UpdateRanges();
  TFLQ_ASSIGN_OR_RETURN(Draft draft, bench.Build(state_.choices));
  TFLQ_ASSIGN_OR_RETURN(const bool loses, LosesOnHeldOutSamples(draft));
  if (loses) {
    if (!note.empty()) state_.record.notes.emplace_back(note);
    return absl::OkStatus();
  }
  state_.bench = std::move(bench);
  state_.draft = std::move(draft);
  state_.record.methods.insert(state_.record.methods.end(), applied.begin(), applied.end());
  return absl::OkStatus();
}

// On so few samples one measure alone is often lower by chance, so both must be.
absl::StatusOr<bool> Driver::LosesOnHeldOutSamples(const Draft& draft) const {
  const bool named_by_user =
      state_.options.ranges && *state_.options.ranges != RangeMethod::kMinMax;
  if (state_.samples->empty() || named_by_user) return false;
  TFLQ_ASSIGN_OR_RETURN(
      const Scorer scorer,
      Scorer::Create(state_.bench.model, state_.samples->HeldOut(), state_.options.run));
  const Score before = scorer.Measure(state_.draft.model, "").value_or(Score::OfFailure());
  const Score after = scorer.Measure(draft.model, "").value_or(Score::OfFailure());
  return after.MeanDb() < before.MeanDb() - kChanceDb &&
         after.typical_db < before.typical_db - kChanceDb;
}

absl::Status Driver::Show(std::string_view pass, const Model& model) const {
  return state_.options.after_pass ? state_.options.after_pass(pass, model) : absl::OkStatus();
}

}  // namespace tflq
