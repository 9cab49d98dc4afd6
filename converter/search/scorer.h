#ifndef TFLQ_CONVERTER_SEARCH_SCORER_H_
#define TFLQ_CONVERTER_SEARCH_SCORER_H_

#include <string>
#include <vector>

#include "calibration/sample_loop.h"
#include "converter/search/selections.h"
#include "verification/metric/metric.h"
#include "verification/parts.h"
#include "verification/spread.h"

namespace tflq {

inline std::string OutputLabel(const std::string& name) { return Cat("output '", name, "'"); }

// An output, or a part of one.
struct ScoredPiece {
  std::string name;
  bool is_part = false;
  ErrorSums error;
  // For a whole output.
  Spread spread = {};

  // Its SQNR, or less if its worst sample or its variation is in a worse state than that suggests.
  double HealthDb() const;
};

struct Score {
  // Only those that hold real values and are not all zero.
  std::vector<ScoredPiece> pieces;
  // The SQNR of each output on each sample.
  std::vector<double> sample_db = {};
  // Where the scorer has a metric, and the model could be run.
  std::optional<PairedFigure> metric = {};
  // Why the metric gave no score. Searches pass over a model that cannot be run, but
  // this has to end them.
  absl::Status metric_failure = {};

  // Of a model that a kernel refuses to run.
  static Score OfFailure() { return {{{"the model", false, {.broken = 1}}}}; }

  // Over whole outputs.
  double MeanDb() const;
  double WorstDb() const;
  const ScoredPiece* Worst() const;
  const ScoredPiece* LeastHealthy() const;
  double HealthDb() const { return pieces.empty() ? kSqnrLimit : LeastHealthy()->HealthDb(); }
};

// The mean gain of each sample's SQNR, which a few hard samples cannot dominate.
struct TypicalGain {
  double db = 0;
  double standard_error = 0;

  explicit TypicalGain(std::span<const double> gains);
  static TypicalGain Of(const Score& before, const Score& after);
};

// Holds a float model's outputs on a few samples, to score many candidates against.
class Scorer {
 public:
  // Runs a model on the scorer's feeds, and calls `after_run` for each sample.
  using FloatPass = std::function<absl::Status(const Model& model, const SampleBody& after_run)>;

  // Judges the outputs, or where those come from a selection, its inputs; see selections.h.
  // With `pass`, it takes them from a pass that the caller needs anyway.
  static absl::StatusOr<Scorer> Create(const Model& reference, std::vector<Feed> feeds,
                                       const RunSettings& settings,
                                       const FloatPass& pass = nullptr);
  // Judges the outputs themselves, as gates do. `metric` is for the first feed, and may be null.
  static absl::StatusOr<Scorer> ForGate(const Model& reference, std::vector<Feed> feeds,
                                        const RunSettings& settings, MetricPtr metric);

  absl::StatusOr<Score> Measure(const Model& candidate, std::string_view stage) const;

  // What the float outputs take. Beyond a quarter of the memory budget, they are not held.
  double output_bytes() const { return output_bytes_; }

  // From now on a language model's logits are compared without each row's mean. A softmax ignores
  // that, and in GPT-2 it is most of the signal.
  void CentreTokenScores();

  // From now on scores have no pieces, which may save running the float model. It needs a metric.
  void MeasureOnlyMetric() { measures_error_ = false; }

 private:
  struct FeedOutputs {
    std::vector<std::string> names;
    std::vector<int32_t> tensors;
    std::vector<bool> centred;
    std::vector<bool> judged;
    std::vector<bool> judges_variation;
    std::vector<OutputParts> parts;
    // For each sample, for each output.
    std::vector<std::vector<RealOutput>> values;

    // Both have an entry for each output, followed by one for each of its parts.
    std::vector<ScoredPiece> EmptyPieces() const;
    std::vector<ErrorSums> Errors(std::span<const RealOutput> reference,
                                  std::span<RealOutput> candidate) const;
  };

  Scorer(Model reference, std::vector<Feed> feeds, RunSettings settings)
      : reference_(std::move(reference)),
        feeds_(std::move(feeds)),
        settings_(std::move(settings)) {}

  bool ObservesSamples() const;
  absl::Status RecordReference(const FloatPass& pass = nullptr);
  void ReadOutputs(const SampleStep& step, size_t program, std::vector<RealOutput>& outputs) const;
  absl::StatusOr<Score> RunSamples(const Model& candidate, std::string_view stage,
                                   std::vector<Observation>& observed) const;

  Model reference_;
  Selections selections_;
  std::vector<Feed> feeds_;
  RunSettings settings_;
  MetricPtr metric_;
  // What the metric saw of the reference.
  std::vector<Observation> observed_;
  bool measures_error_ = true;
  std::vector<FeedOutputs> wanted_;
  double output_bytes_ = 0;

  // Set where the outputs would not fit the memory budget, and are computed anew each time.
  std::shared_ptr<const Program> rerun_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_SCORER_H_
