#ifndef TFLQ_VERIFICATION_EVALUATOR_H_
#define TFLQ_VERIFICATION_EVALUATOR_H_

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "calibration/sample_loop.h"
#include "verification/comparison.h"
#include "verification/gallery.h"
#include "verification/metric/metric.h"
#include "verification/model_pair.h"

namespace tflq {

struct EvaluatorOptions {
  RunSettings run;
  // Both are for the first feed, and may be null. A metric that takes the model's file is not
  // measured here.
  MetricPtr metric = {};
  Gallery* gallery = nullptr;
  // Outputs that are missing here get the meaning that the graph shows.
  OutputMeanings meanings = {};
};

// Holds models against one reference on some samples. Methods, searches, gates and reports all
// measure with it, so they cannot disagree. The result does not depend on the number of threads.
class Evaluator {
 public:
  // Runs the reference on the feeds, and calls `after_run` for each sample.
  using FloatPass = std::function<absl::Status(const Model& model, const SampleBody& after_run)>;

  // The feeds follow the reference's entries.
  static absl::StatusOr<Evaluator> Create(const Model& reference, std::vector<Feed> feeds,
                                          EvaluatorOptions options);

  // Keeps the reference's outputs if they take at most `most_bytes`, so that it need not run beside
  // each candidate. With `pass`, they come from a pass that the caller needs anyway.
  absl::Status KeepOutputs(int64_t most_bytes, const FloatPass& pass = nullptr);

  absl::StatusOr<Comparison> Evaluate(const Model& candidate, std::string_view stage,
                                      Intervals intervals = Intervals::kSkip) const;

  const Model& reference() const { return reference_; }
  const std::vector<Feed>& feeds() const { return feeds_; }
  const EvaluatorOptions& options() const { return options_; }

 private:
  struct Tally;

  Evaluator(Model reference, std::vector<Feed> feeds, EvaluatorOptions options)
      : reference_(std::move(reference)), feeds_(std::move(feeds)), options_(std::move(options)) {}

  std::vector<TensorView> ReferenceOutputs(const SampleStep& step) const;
  Tally TallySample(const SampleStep& step, std::span<const TensorView> want,
                    std::span<const TensorView> got, RealValuePair& values) const;
  void AppendFigures(const Entry& entry, const Tally& tally, Comparison& comparison) const;

  Model reference_;
  std::vector<Feed> feeds_;
  EvaluatorOptions options_;
  // For each feed.
  std::vector<Entry> entries_;
  // For each feed, sample and output. Empty unless they are kept.
  std::vector<std::vector<std::vector<Array>>> kept_;
};

// One evaluation as reports want it, with confidence intervals and warnings.
absl::StatusOr<Comparison> Compare(const Model& reference, const Model& candidate,
                                   std::span<const Feed> feeds, const EvaluatorOptions& options);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_EVALUATOR_H_
