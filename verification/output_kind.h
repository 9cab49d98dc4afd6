#ifndef TFLQ_VERIFICATION_OUTPUT_KIND_H_
#define TFLQ_VERIFICATION_OUTPUT_KIND_H_

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "calibration/sample_loop.h"
#include "graph/model.h"

// What a model's outputs mean. The decibels of raw values can hide a lost face or condemn a good
// ranking, so an output's kind decides its range, its loss and the figure that users read.

namespace tflq {

enum class OutputKind {
  // Nothing more is known, as of an image or a state.
  kValues,
  kClassScores,
  kTokenScores,
  // An application compares them with a threshold near zero, or their sigmoids with one near 0.5.
  kLogits,
  kCoordinates,
  // Each column is a quantity of its own.
  kRegression,
  kWaveform,
  // Integers that are compared one by one.
  kIndices,
  // The numbers of the best items. Neighbours in it swap places at the least error.
  kRankedList,
  // Integers of which nearly all are the background's.
  kSparseMask,
  // What suppression has sorted, so that a row means nothing by its place.
  kDetections,
};

// As users write and read it: "ranked-list".
std::string_view KindName(OutputKind kind);
absl::StatusOr<OutputKind> ParseOutputKind(std::string_view name);

// What an error in some values is measured against.
enum class ErrorScale {
  // Their own power.
  kPower,
  // Their power about each row's mean, which a softmax ignores.
  kCentred,
  // The width of a sigmoid's slope. The error is that of the probabilities.
  kLogit,
  kProbability,
  // The distance between the cells of a grid.
  kCell,
};

// Values of an output that are judged together. An output that joins unlike things, such as boxes
// and scores, can look healthy as a whole while one scale has wiped out a part.
struct OutputPart {
  // Empty if it is the whole output.
  std::string name;
  ErrorScale scale = ErrorScale::kPower;
  float cell = 0;
};

struct OutputMeaning {
  OutputKind kind = OutputKind::kValues;
  std::vector<OutputPart> parts = {{}};
  // With several parts: the part of each element of `shape`, or -1 for padding and constants.
  std::vector<int32_t> part_of;
  Shape shape;
  // The length of a row, for class scores and ranked lists.
  int64_t row = 0;
  float background = 0;
  bool judges_variation = false;
  // All values beyond these mean the same as these.
  Range significant = kAllReals;

  // The parts repeat along a batch. After any other change of shape they are unknown.
  bool HasPartsAt(const Shape& actual) const;
};

// By the key of the entry, in the order of its outputs.
using OutputMeanings = std::map<std::string, std::vector<OutputMeaning>>;

// What the graph alone tells.
OutputMeaning MeaningInGraph(const Model& model, int32_t subgraph, int32_t output,
                             const RuntimeOptions& runtime);

// Also looks at the float values on a few samples. `stated` gives outputs a kind by their names.
absl::StatusOr<OutputMeanings> FindOutputMeanings(
    const Model& model, std::span<const Feed> feeds, const RunSettings& settings,
    const std::map<std::string, OutputKind>& stated = {});

// Plain integers or booleans: agreement means something for them, and SQNR does not.
bool IsDiscrete(const Tensor& tensor);

// Whether an output has a score for each row of a table that its subgraph looks up, as the logits
// of a language model do.
bool ScoresTokens(const Subgraph& graph, int32_t output);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_OUTPUT_KIND_H_
