#ifndef TFLQ_CALIBRATION_SAMPLE_CHECKS_H_
#define TFLQ_CALIBRATION_SAMPLE_CHECKS_H_

#include <optional>
#include <string>
#include <vector>

#include "base/job.h"
#include "base/range.h"
#include "calibration/sample_source.h"

// Finds calibration data that cannot be right, from the samples alone. Such data is dangerous
// because the model's error is measured on the same data, and so looks small.

namespace tflq {

// What is known of a model's input.
struct ExpectedInput {
  std::string name;
  // The values that the model's metadata gives to pixels of 0 to 255.
  std::optional<Range> pixel_range;
  // Its values come from an output, and not from the samples.
  bool is_fed_back = false;
};

struct SampleChecks {
  std::vector<ExpectedInput> inputs;
  // May be null.
  SourcePtr evaluation;
  // The normalization that the user stated, if any.
  std::vector<float> mean;
  std::vector<float> stddev;
  // Off where these are only some of the samples, as for a shard.
  bool counts_samples = true;
};

// A warning for each cause. Reads 16 samples of each source, and 256 before it warns. Samples that
// cannot be read are left for the calibration to report.
absl::StatusOr<std::vector<std::string>> CheckSamples(const SampleSource& calibration,
                                                      const SampleChecks& checks, const Job& job);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_SAMPLE_CHECKS_H_
