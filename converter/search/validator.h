#ifndef TFLQ_CONVERTER_SEARCH_VALIDATOR_H_
#define TFLQ_CONVERTER_SEARCH_VALIDATOR_H_

#include <optional>
#include <string_view>
#include <vector>

#include "converter/candidates/workbench.h"
#include "converter/search/selections.h"
#include "verification/evaluator.h"

namespace tflq {

// The evaluator, set up for the candidates of one float model.
class Validator {
 public:
  // Judges the outputs, or where those come from a selection, its inputs; see selections.h.
  // `most_bytes` and `pass` are as for Evaluator::KeepOutputs.
  static absl::StatusOr<Validator> Create(const Workbench& bench, std::vector<Feed> feeds,
                                          std::optional<int64_t> most_bytes = {},
                                          const Evaluator::FloatPass& pass = nullptr);
  // Judges the outputs themselves of the finished model, as gates do. `metric` is for the first
  // feed, and may be null.
  static absl::StatusOr<Validator> ForGate(const Workbench& bench, std::vector<Feed> feeds,
                                           MetricPtr metric);

  // A candidate that cannot be run gives Comparison::OfFailure.
  absl::StatusOr<Comparison> Measure(const Model& candidate,
                                     std::string_view stage = "scoring") const;

  const Evaluator& evaluator() const { return evaluator_; }
  // The model with the outputs that are judged.
  Model Exposed(const Model& model) const {
    return WithSelectionInputs(model, float_model_, selections_);
  }

 private:
  Validator(Evaluator evaluator, const Workbench& bench, Selections selections)
      : evaluator_(std::move(evaluator)),
        float_model_(bench.model),
        plan_options_(bench.plan_options),
        selections_(std::move(selections)) {}

  Evaluator evaluator_;
  Model float_model_;
  PlanOptions plan_options_;
  Selections selections_;
  bool finishes_ = false;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_VALIDATOR_H_
