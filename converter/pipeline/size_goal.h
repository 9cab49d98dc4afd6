#ifndef TFLQ_CONVERTER_PIPELINE_SIZE_GOAL_H_
#define TFLQ_CONVERTER_PIPELINE_SIZE_GOAL_H_

#include <optional>

#include "converter/allocate/allocator.h"
#include "converter/pipeline/state.h"

namespace tflq {

// Gives each layer 2, 4 or 8 bits for the least loss within a size. Widths are chosen on one
// conversion, and then asked of another as a recipe. So that recipe, once saved, leads to the same
// rewrites and the same file.
class SizeGoal {
 public:
  // Under --auto-precision the size is the user's. Otherwise weights of under 8 bits are given a
  // little more room, since a few small layers have most of their loss.
  // A language model has no small layers, and is left as it was asked for.
  static bool AppliesTo(const Model& model, const ConverterOptions& options);

  // The first conversion has 4 bits wherever the user has not said otherwise.
  explicit SizeGoal(const ConverterOptions& options);

  const ConverterOptions& options() const { return options_; }

  // The state is that of the first conversion, with its plain candidate.
  absl::Status Measure(const PipelineState& state);
  // Makes the options ask for widths that should fit.
  void ChooseWidths(const Model& original);
  // False if the estimate of their size was off. The next choice then makes up for that.
  bool Accepts(const PipelineState& state);
  void Record(ConversionRecord& record) const;

 private:
  ConverterOptions options_;
  bool is_users_ = false;
  std::vector<Feed> evaluation_;
  int64_t limit_ = 0;
  int64_t aim_ = 0;
  int64_t bytes_ = 0;
  int rounds_ = 0;
  std::optional<Request> request_;
  // The nodes of each subgraph, for their origins.
  std::vector<std::vector<Node>> nodes_;
  FormTable table_;
  // Of all that the table does not count.
  double other_bytes_ = 0;
  Allocation allocation_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_SIZE_GOAL_H_
