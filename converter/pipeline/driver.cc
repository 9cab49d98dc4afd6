#include "converter/pipeline/driver.h"

#include "converter/allocate/sensitivity.h"
#include "converter/core/roles.h"
#include "converter/pipeline/integer_only.h"
#include "converter/pipeline/language_models.h"
#include "converter/pipeline/rewrite_probe.h"
#include "converter/search/layer_trials.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Each sample gives a layer many values, so a few tell whether its fit loses.
constexpr int64_t kLayerTrialSamples = 8;

// With no more held-out samples than the first number, up to the second of fitted ones join them.
constexpr int64_t kFewHeldOut = 8;
constexpr int64_t kJoiningSamples = 24;
// From this many fitted samples on, a fifth more changes the result by less than chance does.
constexpr int64_t kEnoughSamples = 48;
// A held-out sample that reaches this many times as far as all fitted ones, and gets this many
// times their usual error, is of another kind.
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

bool HasStraySample(const Comparison& comparison) {
  for (const OutputComparison& output : comparison.outputs) {
    if (output.discrete || output.error.broken > 0) return true;
    for (PartComparison part : output.parts) {
      std::vector<double>& noise = part.noise_by_sample;
      std::ranges::sort(noise);
      if (noise.back() > kNewKindStretch * kNewKindStretch * noise[noise.size() / 2]) return true;
    }
  }
  return false;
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

Driver::Driver(PipelineState& state)
    : state_(state),
      context_{.runtime = state.options.run.runtime,
               .integer_only = state.options.integer_only || state.target.lowers_all,
               .static_shapes = state.target.static_shapes,
               .signatures = state.options.signatures,
               .keeps_composites = KeepsComposites(state.original, state.options),
               .runs_in_loop = state.options.unroll ? nullptr : state.target.runs_in_loop,
               .fuses_lstms = state.options.fuse_lstm || state.target.fuses_lstms,
               .resets_state = state.options.fuse_lstm && state.options.run.reset_state,
               .takes_integer_models = state.options.max_arena.has_value(),
               .retypes_ends = state.options.io_type.has_value()} {}

absl::Status Driver::Run(std::span<const Step> steps) {
  for (const Step& step : steps) {
    TFLQ_RETURN_IF_ERROR(step.run(state_));
    const bool has_candidate = !state_.candidate.model.subgraphs.empty();
    TFLQ_RETURN_IF_ERROR(
        Show(step.name, has_candidate ? state_.candidate.model : state_.bench.model));
  }
  return absl::OkStatus();
}

absl::Status Driver::Rewrite(std::span<const GraphRewrite> rewrites) {
  context_.has_operator = std::bind_front(TargetAccelerates, std::cref(state_));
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
  if (group.prior == Gain::Prior::kUnproven && state_.held_out) return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(const Verdict together, TryTogether(group.methods, group.prior));
  if (together != Verdict::kUndone) return absl::OkStatus();
  const size_t before = kept_.size();
  for (size_t i = 0; group.methods.size() > 1 && i < group.methods.size(); ++i)
    TFLQ_RETURN_IF_ERROR(TryTogether(group.methods.subspan(i, 1), Gain::Prior::kUnproven).status());
  if (kept_.size() == before && !group.note.empty()) state_.record.notes.emplace_back(group.note);
  return absl::OkStatus();
}

absl::StatusOr<Driver::Verdict> Driver::TryTogether(std::span<const Method> methods,
                                                    Gain::Prior prior) {
  Workbench bench = state_.bench;
  TFLQ_ASSIGN_OR_RETURN(const std::vector<std::string> applied, Apply(methods, bench));
  // The fitting needs their memory.
  state_.kept_values->clear();
  if (applied.empty()) return Verdict::kIdle;
  TFLQ_ASSIGN_OR_RETURN(Candidate candidate, BuildWithoutLosingFits(bench));
  TFLQ_ASSIGN_OR_RETURN(const bool keep, IsWorthKeeping(candidate, prior));
  if (!keep) return Verdict::kUndone;
  for (const Method& method : methods) {
    if (method.rewrites && std::ranges::count(applied, method.name) > 0) {
      state_.record.method_layers[std::string(method.name)] =
          CountChangedLayers(state_.bench.model, bench.model, bench.run.runtime);
    }
  }
  if (!plain_) plain_ = std::move(state_.bench);
  state_.bench = std::move(bench);
  state_.candidate = std::move(candidate);
  state_.record.methods.insert(state_.record.methods.end(), applied.begin(), applied.end());
  kept_.insert(kept_.end(), methods.begin(), methods.end());
  return Verdict::kKept;
}

absl::StatusOr<Candidate> Driver::BuildWithoutLosingFits(Workbench& bench) const {
  TFLQ_ASSIGN_OR_RETURN(Candidate candidate, bench.Build(state_.choices));
  FitOptions& fit = bench.fit_options;
  if (!state_.samples->holds_out() || !(fit.weight_rounding || fit.bias_correction))
    return candidate;
  const std::vector<Feed> some = SomeSamples(state_.samples->HeldOut(/*only=*/true),
                                             kLayerTrialSamples, state_.samples->in_order());
  TFLQ_ASSIGN_OR_RETURN(const std::set<NodeId> losing, FindLosingFits(bench, candidate, some));
  if (losing.empty()) return candidate;
  // The layers after these were fitted to the errors that these made.
  fit.unfitted.insert(losing.begin(), losing.end());
  return bench.Build(state_.choices);
}

absl::StatusOr<bool> Driver::IsWorthKeeping(const Candidate& candidate, Gain::Prior prior) {
  const bool named_by_user =
      state_.options.ranges && *state_.options.ranges != RangeMethod::kMinMax;
  const bool needs_no_proof = named_by_user || IsNarrowLanguageModel(state_);
  if (state_.samples->empty() || (needs_no_proof && prior == Gain::Prior::kUsuallyHelps))
    return true;
  TFLQ_RETURN_IF_ERROR(MeasureHeldOut());
  TFLQ_ASSIGN_OR_RETURN(Comparison after, state_.validator->Measure(candidate.model));
  if (!Gain::Between(*held_out_, after).Favours(prior)) return false;
  held_out_ = std::move(after);
  joined_.reset();
  return true;
}

absl::Status Driver::MeasureHeldOut() {
  if (!state_.validator) {
    TFLQ_ASSIGN_OR_RETURN(Validator validator,
                          Validator::Create(plain(), state_.samples->HeldOut()));
    state_.validator = std::make_shared<const Validator>(std::move(validator));
  }
  if (!held_out_) {
    TFLQ_ASSIGN_OR_RETURN(held_out_, state_.validator->Measure(state_.candidate.model));
  }
  return absl::OkStatus();
}

absl::StatusOr<Validation> Driver::Validate(std::shared_ptr<const Validator> same) {
  const SampleSets& samples = *state_.samples;
  const std::vector<Feed> held_out = samples.HeldOut();
  const int64_t count = held_out[0].samples->size();
  const int64_t joining = std::min(kJoiningSamples, AffordableProbes(state_.bench) - count);
  if (!samples.holds_out() || count > kFewHeldOut || joining <= 0) {
    TFLQ_RETURN_IF_ERROR(MeasureHeldOut());
    return Validation{state_.validator, *held_out_};
  }
  if (!same) {
    // Signatures can share state, so they keep the order that they had in calibration.
    std::vector<Feed> feeds = samples.Some(joining);
    for (size_t i = 0; i < feeds.size(); ++i)
      feeds[i].samples = JoinedSource({feeds[i].samples, held_out[i].samples});
    TFLQ_ASSIGN_OR_RETURN(Validator validator, Validator::Create(plain(), std::move(feeds)));
    same = std::make_shared<const Validator>(std::move(validator));
  }
  TFLQ_ASSIGN_OR_RETURN(Comparison comparison, same->Measure(state_.candidate.model));
  joined_ = {same, comparison};
  // Fitted samples may reveal harm, but must not hide it.
  TFLQ_RETURN_IF_ERROR(MeasureHeldOut());
  if (WorstQuality(*held_out_).db < WorstQuality(comparison).db) comparison = *held_out_;
  return Validation{std::move(same), std::move(comparison)};
}

bool Driver::HeldOutSamplesMatter() const {
  const Statistics& fitted = plain().statistics;
  const Statistics& all = *state_.all_statistics;
  if (kept_.empty() || fitted.samples < kEnoughSamples || state_.samples->in_order() ||
      fitted.entered != all.entered)
    return true;
  if (held_out_ && !HasStraySample(*held_out_)) return false;
  for (size_t s = 0; s < all.tensors.size(); ++s) {
    for (size_t t = 0; t < all.tensors[s].size(); ++t) {
      const Range seen = WithZero(fitted.tensors[s][t].finite);
      if (WithZero(all.tensors[s][t].finite).width() > kNewKindStretch * seen.width()) return true;
    }
  }
  return false;
}

absl::StatusOr<bool> Driver::Refit(const std::function<bool(const Candidate&)>& accept) {
  if (state_.stored || !state_.all_statistics) return false;
  const SampleSets split = *state_.samples;
  state_.samples->Release();
  Workbench bench = plain();
  bench.statistics = *state_.all_statistics;
  bench.feeds = state_.samples->Some(kMostFittingSamples);
  bench.fit_options.unfitted = state_.bench.fit_options.unfitted;
  bench.UpdateRanges();
  TFLQ_RETURN_IF_ERROR(Apply(kept_, bench).status());
  TFLQ_ASSIGN_OR_RETURN(Candidate candidate, bench.Build(state_.choices));
  if (!accept(candidate)) {
    state_.samples = split;
    return false;
  }
  state_.held_out = {split.HeldOut()};
  state_.validator = nullptr;
  held_out_.reset();
  joined_.reset();
  state_.bench = std::move(bench);
  state_.candidate = std::move(candidate);
  return true;
}

// A new fit draws all rounding errors anew, which can cost more than a few samples add.
bool Driver::HoldsUp(const Candidate& refitted) {
  if (!joined_) {
    const int64_t count = kFewHeldOut + kJoiningSamples;
    absl::StatusOr<Validator> validator = Validator::Create(
        plain(), SomeSamples(state_.samples->all(), count, state_.samples->in_order()));
    if (!validator.ok()) return true;
    absl::StatusOr<Comparison> before = validator->Measure(state_.candidate.model);
    if (!before.ok()) return true;
    joined_ = {std::make_shared<const Validator>(*std::move(validator)), *std::move(before)};
  }
  const absl::StatusOr<Comparison> after = joined_->validator->Measure(refitted.model);
  return !after.ok() ||
         Gain::Between(joined_->comparison, *after).Favours(Gain::Prior::kUsuallyHelps);
}

absl::Status Driver::RefitOnAllSamples() {
  if (state_.stored || !state_.samples->holds_out()) return absl::OkStatus();
  HeldOutTrial trial = {state_.samples->HeldOut()};
  if (state_.all_statistics && HeldOutSamplesMatter()) {
    Model earlier = state_.candidate.model;
    TFLQ_ASSIGN_OR_RETURN(const bool refitted, Refit([&](const Candidate& candidate) {
                            return kept_.empty() || HoldsUp(candidate);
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
