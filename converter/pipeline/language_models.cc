#include "converter/pipeline/language_models.h"

#include <algorithm>

#include "base/option_mention.h"
#include "converter/allocate/divergence.h"
#include "converter/core/roles.h"
#include "converter/narrow/lower_lookups.h"
#include "converter/narrow/rotate_layers.h"
#include "converter/normalize/normalize.h"
#include "converter/recipe/recipe.h"
#include "converter/targets/release.h"
#include "runtime/decoder.h"

namespace tflq {
namespace {

// Whether any operator is asked for such a form. Only a normalized model shows that. Unset if the
// conversion is going to fail.
std::optional<bool> Asks(const Model& original, const ConverterOptions& options,
                         bool keeps_composites, const std::function<bool(const Choice&)>& is_such) {
  Model model = original;
  RewriteContext context = {.runtime = options.run.runtime, .signatures = options.signatures};
  context.keeps_composites = keeps_composites;
  for (const GraphRewrite& pass : NormalizationPasses()) {
    if (!pass.run(model, context).ok()) return std::nullopt;
  }
  const absl::StatusOr<Request> request = ResolveRequest(original, model, options);
  if (!request.ok()) return std::nullopt;
  return std::ranges::any_of(request->All(),
                             [&](const auto& item) { return is_such(item.second); });
}

}  // namespace

bool KeepsComposites(const Model& original, const ConverterOptions& options) {
  const bool integer_mode = options.mode == Mode::kInt8 || options.mode == Mode::kInt16x8;
  const auto has_composite = [](const Subgraph& graph) {
    return std::ranges::count(graph.nodes, OpCode::kStablehloComposite, &Node::code) > 0;
  };
  if ((integer_mode && !options.recipe) || !DescriptionOf(options.target).has_dynamic_range ||
      options.integer_only || options.has_integer_caches() ||
      std::ranges::none_of(original.subgraphs, has_composite)) {
    return false;
  }
  const absl::StatusOr<Release> release = ParseRelease(options.runtime);
  if (release.ok() && *release < FirstWithVersion(OpCode::kStablehloComposite, 1)) return false;
  return !Asks(original, options, /*keeps_composites=*/true, [](const Choice& choice) {
            return IsInteger(choice.precision);
          }).value_or(true);
}

bool NeedsSamples(const Model& original, const ConverterOptions& options, bool has_statistics) {
  const bool fits = options.weight_rounding && options.effort != Effort::kFast;
  const auto needs = [&](const Choice& choice) {
    return (fits && choice.weight_bits < 8) || (!has_statistics && IsInteger(choice.precision));
  };
  return options.auto_precision || (options.has_integer_caches() && !has_statistics) ||
         Asks(original, options, /*keeps_composites=*/false, needs).value_or(false);
}

absl::Status AddEntryForSequences(std::span<const Feed> feeds, Model& model) {
  const auto feed = std::ranges::find(feeds, kSequenceKey, &Feed::signature);
  if (feed == feeds.end() || HasSequenceEntry(model) || !HasDecodeSignature(model))
    return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
  AddSequenceEntry(decoder, model);
  return absl::OkStatus();
}

absl::Status AdmitSequences(PipelineState& state) {
  TFLQ_RETURN_IF_ERROR(AddEntryForSequences(state.calibration, state.bench.model));
  const std::optional<PrecisionGoal>& goal = state.options.auto_precision;
  return goal ? AddEntryForSequences(goal->data, state.bench.model) : absl::OkStatus();
}

absl::Status DismissSequences(PipelineState& state) {
  if (!HasSequenceEntry(state.bench.model)) return absl::OkStatus();
  RemoveSequenceEntry(state.bench.model);
  RemoveSequenceEntry(state.candidate.model);
  state.candidate.plan.pop_back();
  state.choices.pop_back();
  return absl::OkStatus();
}

absl::Status PrepareNarrowWeights(PipelineState& state) {
  const Request& request = *state.request;
  ConversionRecord& record = state.record;
  const bool fits = !state.samples->empty() && state.options.effort != Effort::kFast &&
                    state.options.weight_rounding;
  if (!request.fitting_algorithm.empty() && !fits) {
    record.warnings.push_back(Cat("The recipe asks for ", request.fitting_algorithm,
                                  ", but no weights were fitted. That needs " TFLQ_OPTION(
                                      calib) ", and the normal or best " TFLQ_OPTION(effort) "."));
  }
  if (!state.target.has_dynamic_range) return absl::OkStatus();
  Model& model = state.bench.model;
  const RuntimeOptions& runtime = state.options.run.runtime;
  if (state.options.graph_rewrites && request.integer_tables && !state.stored)
    LowerLookups(model, request, runtime);
  const bool where_it_pays = state.options.graph_rewrites && state.options.effort != Effort::kFast;
  if (const int64_t rotated = RotateLayers(model, request, where_it_pays, runtime); rotated > 0) {
    record.methods.emplace_back("rotation");
    record.method_layers["rotation"] = rotated;
  }
  return absl::OkStatus();
}

bool IsNarrowLanguageModel(const PipelineState& state) {
  const auto is_narrow = [](const std::vector<Choice>& graph) {
    return std::ranges::any_of(graph, [](const Choice& choice) {
      return choice.weight_bits < 8 && !IsInteger(choice.precision);
    });
  };
  return std::ranges::any_of(state.choices, is_narrow) &&
         (HasSequenceEntry(state.bench.model) ||
          std::ranges::any_of(state.bench.model.subgraphs, [](const Subgraph& graph) {
            return std::ranges::any_of(graph.outputs,
                                       [&](int32_t output) { return ScoresTokens(graph, output); });
          }));
}

}  // namespace tflq
