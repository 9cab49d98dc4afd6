#ifndef TFLQ_CONVERTER_SEARCH_SCORER_H_
#define TFLQ_CONVERTER_SEARCH_SCORER_H_

#include <string>
#include <vector>

#include "calibration/sample_loop.h"
#include "converter/search/selections.h"
#include "verification/metrics.h"
#include "verification/parts.h"

namespace tflq {

inline std::string OutputLabel(const std::string& name) { return Cat("output '", name, "'"); }

// An output, or a part of one.
struct ScoredPiece {
  std::string name;
  bool is_part = false;
  ErrorSums error;
};

struct Score {
  // Only those that hold real values and are not all zero.
  std::vector<ScoredPiece> pieces;
  // Top-1 accuracy lost, in points; 0 without labels.
  double drop = 0;
  // The mean of each sample's SQNR, which a few hard samples cannot dominate.
  double typical_db = 0;

  // Of a model that a kernel refuses to run.
  static Score OfFailure() { return {{{"the model", false, {.broken = 1}}}, 100, -kSqnrLimit}; }

  // Over whole outputs.
  double MeanDb() const;
  double WorstDb() const;
  const ScoredPiece* Worst() const;
};

// Holds a float model's outputs on a few samples, to score many candidates against.
class Scorer {
 public:
  // Judges what shows the harm of quantization best; see converter/search/selections.h.
  static absl::StatusOr<Scorer> Create(const Model& reference, std::vector<Feed> feeds,
                                       const RunSettings& settings);
  // Judges the outputs themselves, as gates do. `labels` belong to the first feed and output.
  static absl::StatusOr<Scorer> ForGate(const Model& reference, std::vector<Feed> feeds,
                                        const RunSettings& settings, std::vector<int64_t> labels);

  absl::StatusOr<Score> Measure(const Model& candidate, std::string_view stage) const;

 private:
  struct FeedOutputs {
    std::vector<std::string> names;
    std::vector<bool> judged;
    std::vector<OutputParts> parts;
    // For each sample, for each output.
    std::vector<std::vector<std::vector<float>>> values;
  };

  Scorer(Model reference, std::vector<Feed> feeds, RunSettings settings)
      : reference_(std::move(reference)),
        feeds_(std::move(feeds)),
        settings_(std::move(settings)) {}

  absl::Status RecordOutputs();
  std::vector<ScoredPiece> EmptyPieces(size_t feed) const;

  Model reference_;
  Selections selections_;
  std::vector<Feed> feeds_;
  RunSettings settings_;
  std::vector<int64_t> labels_;
  std::vector<FeedOutputs> wanted_;
  // Set where the outputs would not fit the memory budget, and are computed anew each time.
  std::shared_ptr<const Program> rerun_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_SCORER_H_
