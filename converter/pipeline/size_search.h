#ifndef TFLQ_CONVERTER_PIPELINE_SIZE_SEARCH_H_
#define TFLQ_CONVERTER_PIPELINE_SIZE_SEARCH_H_

#include <optional>

#include "converter/narrow/width_choice.h"
#include "converter/pipeline/state.h"

namespace tflq {

// Whether the goal of --auto-precision is a size alone.
bool SeeksSize(const ConverterOptions& options);

// Holds the options of the conversions that a search for widths takes.
class SizeSearch {
 public:
  // The first conversion has 4 bits wherever the user has not said otherwise.
  explicit SizeSearch(const ConverterOptions& options);

  const ConverterOptions& options() const { return options_; }

  // The state is that of the first conversion, with its plain draft.
  absl::Status Measure(const PipelineState& state);
  // Makes the options ask for widths that should fit.
  void ChooseWidths(const Model& original);
  // False if the estimate of their size was off. The next choice then makes up for that.
  bool Accepts(const Draft& plain);
  void Record(ConversionRecord& record) const;

 private:
  ConverterOptions options_;
  std::vector<Feed> evaluation_;
  int64_t aim_ = 0;
  int64_t bytes_ = 0;
  int rounds_ = 0;
  std::optional<Request> request_;
  std::optional<WidthChoice> widths_;
  WidthChoice::Outcome outcome_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_SIZE_SEARCH_H_
