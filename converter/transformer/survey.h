#ifndef TFLQ_CONVERTER_TRANSFORMER_SURVEY_H_
#define TFLQ_CONVERTER_TRANSFORMER_SURVEY_H_

#include <map>
#include <set>
#include <span>
#include <vector>

#include "calibration/sample_loop.h"

namespace tflq {

// What a few samples did to the rows of one tensor. Padding tokens are left out.
struct RowSurvey {
  // For the inputs and outputs of dense layers.
  std::vector<float> channel_means;
  std::vector<float> channel_lo;
  std::vector<float> channel_hi;

  // For tensors of the residual stream's width: each row's length and mean, in the samples' order.
  std::vector<float> lengths;
  std::vector<float> row_means;
  // For sums of that width: each sample's longest rows.
  std::vector<std::vector<float>> longest_rows;

  // For a softmax: how far a row's sum is from 1 on average, once it is rounded to int8.
  float lost_share = 0;
};

class Survey {
 public:
  // Runs the float model. `widths` are those of its norms.
  static absl::StatusOr<Survey> Of(const Model& model, std::span<const Feed> feeds,
                                   const std::set<int32_t>& widths, bool keeps_longest_rows,
                                   const RunSettings& settings);

  // Empty for a tensor that was not seen.
  const RowSurvey& operator[](TensorId id) const;

 private:
  std::map<TensorId, RowSurvey> tensors_;
};

float Median(std::vector<float> values);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_SURVEY_H_
