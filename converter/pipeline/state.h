#ifndef TFLQ_CONVERTER_PIPELINE_STATE_H_
#define TFLQ_CONVERTER_PIPELINE_STATE_H_

#include <algorithm>
#include <deque>
#include <optional>
#include <span>

#include "calibration/channel_values.h"
#include "calibration/stored_statistics.h"
#include "converter/candidates/workbench.h"
#include "converter/core/options.h"
#include "converter/core/request.h"
#include "converter/core/roles.h"
#include "converter/core/sample_sets.h"
#include "converter/search/validator.h"
#include "converter/targets/target.h"
#include "verification/conversion_record.h"

namespace tflq {

inline bool HasIntegerActivations(const Choices& choices) {
  return std::ranges::any_of(choices, [](const std::vector<Choice>& graph) {
    return std::ranges::any_of(graph, IsInteger, &Choice::precision);
  });
}

// What passes from one step of a conversion to the next.
struct PipelineState {
  PipelineState(const Model& original, std::span<const Feed> calibration,
                const ConverterOptions& options)
      : original(original),
        calibration(calibration),
        options(options),
        target(DescriptionOf(options.target)),
        bench{.model = original,
              .fit_options = {.bias_correction = false, .weight_rounding = false},
              .run = options.run} {}

  const Model& original;
  std::span<const Feed> calibration;
  const ConverterOptions& options;
  const TargetDescription& target;
  // From statistics files, where there are any.
  std::optional<StoredStatistics> stored;

  // The float model as the passes so far have left it, and all that is known of it.
  Workbench bench;
  // These two are set once the model is normalized.
  std::optional<Request> request;
  std::optional<SampleSets> samples;
  // The request for each node, once the graph has its final shape. Searches widen it.
  Choices choices;
  // The best quantized model so far.
  Candidate candidate;
  ConversionRecord record;
  // Of the fitted and the held-out samples together. The workbench has those of the fitted ones.
  std::optional<Statistics> all_statistics;
  // Of two halves of the fitted samples, for cross-validation; or empty.
  std::vector<Statistics> halves;
  // Of the same halves, until the first methods have been applied; or empty.
  // Copies of the state share them.
  std::shared_ptr<std::deque<ChannelValues>> kept_values =
      std::make_shared<std::deque<ChannelValues>>();
  // Of the held-out samples, where calibrating them gave it for nothing.
  std::shared_ptr<const Validator> validator;
  std::optional<HeldOutTrial> held_out;

  // Whether any activation is to be an integer, so that ranges are needed.
  bool calibrates = false;

  // The request, with what the searches have changed.
  Request ChosenRequest() const {
    Request chosen = *request;
    for (size_t s = 0; s < choices.size(); ++s) {
      for (size_t n = 0; n < choices[s].size(); ++n) {
        const Node& node = bench.model.subgraphs[s].nodes[n];
        if (choices[s][n] != chosen.Of(node)) chosen.Adopt(node, choices[s][n]);
      }
    }
    return chosen;
  }

  RangeMethod range_method() const {
    return options.ranges.value_or(options.effort == Effort::kFast ? RangeMethod::kMinMax
                                                                   : RangeMethod::kMse);
  }
  // Ranges are estimated from histograms, and not taken as they were seen.
  bool selects_ranges() const { return calibrates && range_method() != RangeMethod::kMinMax; }
  bool may_rescue() const {
    return options.rescue && target.widens && !bench.plan_options.integer_only;
  }
  bool equalizes() const {
    return calibrates && options.equalization && options.effort != Effort::kFast;
  }
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_STATE_H_
