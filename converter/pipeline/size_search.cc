#include "converter/pipeline/size_search.h"

#include "base/option_mention.h"
#include "converter/recipe/recipe.h"
#include "verification/wording.h"

namespace tflq {

bool SeeksSize(const ConverterOptions& options) {
  const std::optional<PrecisionGoal>& goal = options.auto_precision;
  return goal && !goal->min_sqnr_db && !goal->max_drop && options.max_size;
}

SizeSearch::SizeSearch(const ConverterOptions& options)
    : options_(options), evaluation_(options.auto_precision->data), aim_(*options.max_size) {
  if (!options.recipe) options_.weight_bits = 4;
}

absl::Status SizeSearch::Measure(const PipelineState& state) {
  // Layers that were fitted alone show their own share, and do not make up for each other.
  const FitOptions fitting = {
      .bias_correction = false,
      .weight_rounding = options_.weight_rounding && options_.effort != Effort::kFast,
      .noise_regression = false};
  const std::vector<Feed> probes = state.samples->empty() ? evaluation_ : state.samples->HeldOut();
  if (probes.empty()) return Misuse(TFLQ_OPTION(auto_precision) " needs data");
  TFLQ_ASSIGN_OR_RETURN(
      widths_, WidthChoice::Measure(state.bench, state.choices, state.draft, fitting, probes));
  request_ = state.request;
  return absl::OkStatus();
}

void SizeSearch::ChooseWidths(const Model& original) {
  Request request = *request_;
  outcome_ = widths_->Apply(aim_, request);
  // The recipe holds all that these asked for.
  options_.recipe = SaveRecipe(original, request);
  options_.mode = Mode::kInt8;
  options_.weight_bits = 8;
  options_.block_size = 0;
  options_.keep_float = options_.keep_8_bit = options_.int16 = options_.per_tensor = {};
  options_.auto_precision.reset();
}

bool SizeSearch::Accepts(const Draft& plain) {
  constexpr int kMostRounds = 8;
  bytes_ = FinishedSize(plain.model, {.target = options_.target, .runtime = options_.run.runtime});
  const int64_t excess = bytes_ - *options_.max_size;
  // Wider layers may lose their rotations, which may leave room worth another choice.
  const bool has_room = rounds_ == 0 && -excess > bytes_ / 100 && bytes_ < outcome_.bytes;
  const bool can_shrink = excess > 0 && outcome_.bytes <= aim_;
  if ((!has_room && !can_shrink) || ++rounds_ == kMostRounds) return true;
  aim_ = outcome_.bytes - excess;
  return false;
}

void SizeSearch::Record(ConversionRecord& record) const {
  for (OperatorRecord& op : record.operators) {
    if (op.reason == kRecipeReason) op.reason.clear();
  }
  if (bytes_ <= *options_.max_size) {
    record.notes.push_back(Cat(TFLQ_OPTION(auto_precision) " chose ", outcome_.text,
                               ". " TFLQ_OPTION(save_recipe) " keeps this choice."));
  } else {
    record.warnings.push_back(Cat(
        TFLQ_OPTION(auto_precision) " cannot meet " TFLQ_OPTION(max_size) ". It came nearest, at ",
        ByteCount(bytes_), ", by choosing ", outcome_.text, "."));
  }
}

}  // namespace tflq
