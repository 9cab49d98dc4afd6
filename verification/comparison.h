#ifndef TFLQ_VERIFICATION_COMPARISON_H_
#define TFLQ_VERIFICATION_COMPARISON_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/range.h"
#include "calibration/sample_loop.h"
#include "verification/gallery.h"
#include "verification/spread.h"

namespace tflq {

struct FedInput {
  std::string signature;
  std::string name;
  // Over all samples.
  Range range;
  // Of the values fed to an integer input of the candidate, those that it cannot hold.
  Share clipped;
};

struct PartComparison {
  std::string name;
  ErrorSums error;
};

struct OutputComparison {
  std::string signature;
  std::string name;
  // Plain integers or booleans, such as indices: agreement means something, and SQNR does not.
  bool discrete = false;
  ErrorSums error;
  // Equal values of a discrete output, or equal top-1 classes of a classifier.
  std::optional<Share> agreement;
  // Samples for which the two shapes differed. Values that only one model gave count as errors.
  int64_t shape_mismatches = 0;
  // Empty unless the output joins several tensors.
  std::vector<PartComparison> parts;
  Spread spread = {};
};

struct Comparison {
  int64_t samples = 0;
  std::vector<FedInput> inputs;
  std::vector<OutputComparison> outputs;
  std::optional<MetricResult> metric;
  // Whole sentences.
  std::vector<std::string> warnings;
};

struct CompareOptions {
  RunSettings run;
  // Both are for the first feed, and may be null. A metric that takes the model's file is not
  // measured here.
  MetricPtr metric = {};
  Gallery* gallery = nullptr;
};

// Runs both models on every sample. The feeds follow the reference's entries. The result does not
// depend on the number of threads.
absl::StatusOr<Comparison> Compare(const Model& reference, const Model& candidate,
                                   std::span<const Feed> feeds, const CompareOptions& options);

struct WorstOutput {
  // "output 'boxes'", or "part 'scores' of output 'detections'".
  std::string what;
  double sqnr_db = 0;
};

// The lowest SQNR of any real-valued output or part of one: what --min-sqnr judges.
std::optional<WorstOutput> WorstSqnr(const Comparison& comparison);

// "output 'boxes'", with the signature where there is one.
std::string DescribeOutput(const OutputComparison& output);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_COMPARISON_H_
