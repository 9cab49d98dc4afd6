#include "converter/pipeline/transformer_step.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "calibration/calibrate.h"
#include "converter/core/roles.h"
#include "converter/normalize/passes.h"
#include "converter/pipeline/integer_only.h"
#include "converter/pipeline/rewrite_probe.h"
#include "converter/plan/precisions.h"
#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"
#include "graph/validate.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Outlying neurons fire on few tokens, so their survey needs the most. The others need only the
// rough sizes of things.
constexpr int64_t kTokensForNeurons = 6144;
constexpr int64_t kTokensForLengths = 1024;
constexpr int64_t kFewestSurveyedSamples = 2;
constexpr int64_t kMostSurveyedSamples = 128;
struct TransformerRewrite {
  std::string_view name;
  int64_t (*run)(Model&, const TransformerContext&);
  // For the summary, after a number; empty for what users need not know of.
  std::string_view counted_noun = {};
  std::string_view done = {};
  // Not 0: a new survey of about so many tokens is taken before it.
  int64_t surveyed_tokens = 0;
};

constexpr TransformerRewrite kPlainForms[] = {
    {"plain layers", LowerPlainLayers},
};

constexpr TransformerRewrite kIntegerEnds[] = {
    {"integer masks", LookUpMasks, "mask", "looked up or dropped"},
    {"integer pooling", PoolInIntegers, "pooling", "made a product"},
};

constexpr TransformerRewrite kForIntegers[] = {
    {"rotate streams", RotateStreams, "residual stream", "rotated"},
    {"centre keys", CentreKeys, "set", "of keys centred", kTokensForNeurons},
    {"balance values", BalanceValues, "set", "of values balanced"},
    {"split softmaxes", SplitSoftmaxes, "long attention", "split in two"},
    {"keep small shares", KeepSmallShares, "long attention", "widened or centred"},
    {"group neurons", GroupNeurons, "block", "split by neurons"},
    {"shrink tokens", ShrinkMassiveTokens, "sum", "with massive tokens shrunk", kTokensForLengths},
    {"integer norms", LowerIntegerNorms, "norm", "respelled", kTokensForLengths},
};

// A float model, and what has been done to it.
struct RewrittenModel {
  Model model;
  std::vector<std::string> changes;
  std::vector<std::string> notes;
  std::vector<std::string> lowerings;
};

// The grid of an integer input does not count, since no rewrite touches it.
bool HasTrainedRanges(const Model& model) {
  return std::ranges::any_of(model.subgraphs, [](const Subgraph& graph) {
    const auto grids =
        std::ranges::count_if(graph.tensors, [](const Tensor& t) { return t.trained.has_value(); });
    return grids > std::ranges::count_if(
                       graph.inputs, [&](int32_t t) { return graph.tensors[t].quant.quantized(); });
  });
}

// The integer precision that most nodes are asked in.
Precision MainPrecision(const Choices& choices) {
  int64_t lead_of_int16 = 0;
  for (const std::vector<Choice>& graph : choices) {
    lead_of_int16 += std::ranges::count(graph, Precision::kInt16, &Choice::precision) -
                     std::ranges::count(graph, Precision::kInt8, &Choice::precision);
  }
  return lead_of_int16 > 0 ? Precision::kInt16 : Precision::kInt8;
}

std::string RecognitionNote(const PartCounts& parts) {
  std::string note = Cat("Transformer parts: ", Counted(parts.norms, "norm"), ", ",
                         Counted(parts.attentions, "attention"), " and ",
                         Counted(parts.feed_forwards, "feed-forward block"), ".");
  std::vector<std::string> unknown;
  if (parts.unknown_norms > 0)
    unknown.push_back(Counted(parts.unknown_norms, "other normalization"));
  if (parts.unknown_attentions > 0)
    unknown.push_back(Cat(parts.unknown_attentions, " other SOFTMAX"));
  if (unknown.empty()) return note;
  return Cat(note, " Not recognized, and left alone: ", absl::StrJoin(unknown, " and "), ".");
}

// Weights take a byte each in the file, and four here.
std::string SizeNote(const Model& before, const Model& after) {
  const int64_t added = (BytesOfConstants(after) - BytesOfConstants(before)) / 4;
  if (added <= 0) return "That adds no weights.";
  return Cat(
      "That adds ", ByteCount(added), " of weights (",
      Percentage(400 * static_cast<double>(added) / static_cast<double>(BytesOfConstants(before))),
      ").");
}

// The few layers that a rotation adds carry the whole stream, so they keep 8 bits.
void KeepBridgesIn8Bits(const Model& model, Request& request) {
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      Choice choice = request.Of(node);
      if (!IsBridgeLayer(node) || choice.weight_bits == 8) continue;
      choice.weight_bits = 8;
      choice.block_size = 0;
      choice.reason = "it turns the residual stream";
      request.Set(node.origin, choice);
    }
  }
}

absl::Status RotateForNarrowWeights(PipelineState& state) {
  const auto is_narrow = [](const auto& item) { return item.second.weight_bits < 8; };
  if (std::ranges::none_of(state.request->All(), is_narrow)) return absl::OkStatus();
  const RunSettings& run = state.options.run;
  const TransformerContext context = {run.runtime, *state.request, Precision::kFloat};
  Model model = state.bench.model;
  LowerPlainLayers(model, context);
  SweepDeadNodes(model, run.runtime);
  const int64_t streams = RotateStreams(model, context);
  if (streams == 0) return absl::OkStatus();
  if (!state.samples->empty()) {
    TFLQ_ASSIGN_OR_RETURN(const RewriteProbe probe,
                          RewriteProbe::Of(state.bench.model, state.samples->all(), run));
    TFLQ_ASSIGN_OR_RETURN(const std::string departure, probe.Departure(model, /*roughly=*/false));
    if (!departure.empty()) {
      state.record.notes.push_back(LeftOutNote("rotate streams", departure));
      return absl::OkStatus();
    }
  }
  state.record.notes.push_back(Cat("A rotation of the residual stream is folded into the weights. ",
                                   SizeNote(state.bench.model, model)));
  RemoveUnusedTensors(model);
  KeepBridgesIn8Bits(model, *state.request);
  state.bench.model = std::move(model);
  return absl::OkStatus();
}

class TransformerStep {
 public:
  explicit TransformerStep(PipelineState& state)
      : state_(state),
        run_(state.bench.run),
        context_{run_.runtime, *state.request,
                 MainPrecision(state.request->For(state.bench.model))} {
    context_.integer_only = state.bench.plan_options.integer_only;
    context_.has_operator = [this](OpCode code) {
      return TargetHas(state_, code, context_.precision);
    };
    context_.accelerates = [this](OpCode code) {
      return TargetAccelerates(state_, code, context_.precision);
    };
    context_.has_accelerator = !state.target.accelerators.empty();
    if (context_.has_accelerator && state.target.widens && !context_.integer_only) {
      context_.widen = [this](const Node& node) {
        state_.request->Adopt(node,
                              InFloat("int8 would round most shares of a long attention to zero"));
      };
    }
  }

  absl::Status Run() {
    RewrittenModel plain = {state_.bench.model};
    // The marks are only for the counts here.
    Model marked = plain.model;
    const PartCounts found = MarkTransformerRegions(marked, run_.runtime);
    if (found.norms == 0 && found.attentions == 0) return absl::OkStatus();
    if (state_.stored || state_.samples->empty()) {
      state_.record.notes.push_back(
          Cat(RecognitionNote(found),
              " The rewrites that let integers hold them need samples, and "
              "cannot use statistics files; give " TFLQ_OPTION(calib) " alone."));
      return absl::OkStatus();
    }
    MeasureRows(marked);
    TFLQ_ASSIGN_OR_RETURN(probe_, RewriteProbe::Of(plain.model, state_.samples->all(), run_));

    TFLQ_RETURN_IF_ERROR(ApplyChecked(kPlainForms, plain));
    const PartCounts parts = MarkTransformerRegions(plain.model, run_.runtime);
    TFLQ_RETURN_IF_ERROR(ApplyChecked(kIntegerEnds, plain));
    RewrittenModel rewritten = plain;
    TFLQ_RETURN_IF_ERROR(ApplyChecked(kForIntegers, rewritten));
    MarkNormsPlain(plain.model);
    for (RewrittenModel* each : {&plain, &rewritten})
      TFLQ_RETURN_IF_ERROR(LowerForIntegerOnly(state_, each->model, each->lowerings));
    TFLQ_ASSIGN_OR_RETURN(const bool gains, Gains(plain.model, rewritten.model));

    std::vector<std::string>& notes = state_.record.notes;
    notes.push_back(RecognitionNote(parts));
    notes.insert(notes.end(), rewritten.notes.begin(), rewritten.notes.end());
    if (!gains)
      notes.emplace_back(
          "The rewrites for transformers gained nothing on a few samples, and were left out.");
    RewrittenModel& kept = gains ? rewritten : plain;
    if (!kept.changes.empty()) {
      notes.push_back(Cat("Rewritten for integers: ", absl::StrJoin(kept.changes, ", "), ". ",
                          SizeNote(state_.bench.model, kept.model)));
    }
    notes.insert(notes.end(), kept.lowerings.begin(), kept.lowerings.end());
    RemoveUnusedTensors(kept.model);
    KeepBridgesIn8Bits(kept.model, *state_.request);
    state_.bench.model = std::move(kept.model);
    return absl::OkStatus();
  }

 private:
  void MeasureRows(Model& model) {
    ForEachGraph(model, [&](GraphEditor& editor, int32_t) {
      for (const Norm& norm : FindNorms(editor, run_.runtime)) {
        const Tensor& input = editor.tensor(norm.input);
        widths_.insert(WidthOf(input));
        tokens_ = std::max(tokens_, input.size() / WidthOf(input));
      }
      return 0;
    });
  }

  int64_t SamplesFor(int64_t tokens) const {
    return std::clamp(tokens / tokens_, kFewestSurveyedSamples, kMostSurveyedSamples);
  }

  // These two kinds stand for the integer spellings, whose ranges follow rules of their own. A norm
  // stays a region, so that the rescue widens all of it or nothing.
  static void MarkNormsPlain(Model& model) {
    for (Subgraph& graph : model.subgraphs) {
      for (Node& node : graph.nodes) {
        if (RegionKind(graph, node) == kResidualRegion) node.region = -1;
      }
      for (Region& region : graph.regions) {
        if (region.kind == kNormRegion) region.kind = kPlainNormRegion;
      }
    }
  }

  absl::Status Apply(const TransformerRewrite& rewrite, RewrittenModel& rewritten) {
    if (rewrite.surveyed_tokens > 0) {
      const std::vector<Feed> feeds = state_.samples->Some(SamplesFor(rewrite.surveyed_tokens));
      TFLQ_ASSIGN_OR_RETURN(context_.survey, Survey::Of(rewritten.model, feeds, widths_,
                                                        rewrite.run == ShrinkMassiveTokens, run_));
    }
    const int64_t changes = rewrite.run(rewritten.model, context_);
    if (changes == 0) return absl::OkStatus();
    SweepDeadNodes(rewritten.model, run_.runtime);
    if (!rewrite.counted_noun.empty())
      rewritten.changes.push_back(Cat(Counted(changes, rewrite.counted_noun), " ", rewrite.done));
    const auto& show = state_.options.after_pass;
    return show ? show(rewrite.name, rewritten.model) : absl::OkStatus();
  }

  // Checking takes a run of the model, so the rewrites are checked one by one only if they fail
  // together.
  absl::Status ApplyChecked(std::span<const TransformerRewrite> rewrites,
                            RewrittenModel& rewritten) {
    RewrittenModel together = rewritten;
    absl::Status status;
    for (size_t i = 0; i < rewrites.size() && status.ok(); ++i)
      status = Apply(rewrites[i], together);
    if (absl::IsCancelled(status)) return status;
    TFLQ_ASSIGN_OR_RETURN(const std::string of_all,
                          probe_->Departure(together.model, /*roughly=*/false));
    if (status.ok() && of_all.empty()) {
      rewritten = std::move(together);
      return absl::OkStatus();
    }
    for (const TransformerRewrite& rewrite : rewrites) {
      RewrittenModel next = rewritten;
      TFLQ_RETURN_IF_ERROR(Apply(rewrite, next));
      TFLQ_ASSIGN_OR_RETURN(const std::string departure,
                            probe_->Departure(next.model, /*roughly=*/false));
      if (departure.empty()) {
        rewritten = std::move(next);
      } else {
        rewritten.notes.push_back(LeftOutNote(rewrite.name, departure));
      }
    }
    return absl::OkStatus();
  }

  // With min/max ranges from a few samples, and one precision throughout, so that a saved recipe
  // leads to the same decision as the run that saved it.
  absl::StatusOr<Comparison> Trial(const Model& model, const Validator& validator) const {
    Workbench bench = state_.bench;
    bench.model = model;
    bench.plan_options.integer_only = true;
    const std::vector<Feed> feeds = state_.samples->Some(SamplesFor(kTokensForLengths));
    TFLQ_ASSIGN_OR_RETURN(bench.statistics, Calibrate(model, feeds, {}, run_));
    bench.UpdateRanges();
    // Rotation spreads what all tokens share over all weights, whose rounding then shifts the
    // outputs.
    bench.fit_options.bias_correction =
        state_.options.bias_correction && state_.options.effort != Effort::kFast;
    bench.feeds = feeds;
    const Choices choices = Request(model, {.precision = context_.precision}).For(model);
    absl::StatusOr<Candidate> candidate = bench.Build(choices);
    if (!candidate.ok()) {
      bench.plan_options.integer_only = false;
      candidate = bench.Build(choices);
    }
    return candidate.ok() ? validator.Measure(candidate->model) : Comparison::OfFailure();
  }

  absl::StatusOr<bool> Gains(const Model& plain, const Model& rewritten) const {
    const std::vector<Feed> feeds = SomeSamples(
        state_.samples->HeldOut(), SamplesFor(kTokensForLengths / 2), state_.samples->in_order());
    Workbench bench = state_.bench;
    bench.model = plain;
    TFLQ_ASSIGN_OR_RETURN(const Validator validator, Validator::Create(bench, feeds));
    TFLQ_ASSIGN_OR_RETURN(const Comparison before, Trial(plain, validator));
    // A ruined model is no alternative, and the trial's difference would be chance.
    if (WorstQuality(before).db < kRuinedDb) return true;
    TFLQ_ASSIGN_OR_RETURN(const Comparison after, Trial(rewritten, validator));
    return Gain::Between(before, after).Favours(Gain::Prior::kUnproven);
  }

  PipelineState& state_;
  const RunSettings& run_;
  TransformerContext context_;
  std::optional<RewriteProbe> probe_;
  std::set<int32_t> widths_;
  // In one sample.
  int64_t tokens_ = 1;
};

}  // namespace

absl::Status RewriteTransformer(PipelineState& state) {
  if (!state.options.graph_rewrites || HasTrainedRanges(state.bench.model)) return absl::OkStatus();
  return state.calibrates ? TransformerStep(state).Run() : RotateForNarrowWeights(state);
}

}  // namespace tflq
