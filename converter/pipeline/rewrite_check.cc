#include "converter/pipeline/rewrite_check.h"

#include <algorithm>

#include "converter/search/scorer.h"
#include "graph/validate.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr int64_t kCheckedSamples = 4;
// Reordered float sums stay far above the first. A changed rounding to 8 bits stays above the
// second, while a wrong operand or constant gives about 0 dB.
constexpr double kExactDb = 50;
constexpr double kRoughDb = 12;

// Passes move, merge and fold the roundings that training left.
bool HasTrainedGrids(const Model& model) {
  return std::ranges::any_of(model.subgraphs, [](const Subgraph& graph) {
    return std::ranges::any_of(graph.tensors,
                               [](const Tensor& t) { return t.trained.has_value(); });
  });
}

}  // namespace

absl::Status CheckSameOutputs(const Model& before, const Model& after, std::span<const Feed> feeds,
                              const RunSettings& settings, bool roughly) {
  // The first passes remove operators that have no kernel.
  if (!CheckOps(before, settings.runtime).ok()) return absl::OkStatus();
  const absl::StatusOr<Scorer> scorer =
      Scorer::Create(before, SomeSamples(feeds, kCheckedSamples, /*leading=*/true), settings);
  if (!scorer.ok()) return absl::OkStatus();
  const absl::Status valid = Validate(after, settings.runtime.limits);
  const absl::StatusOr<Score> score = valid.ok() ? scorer->Measure(after, "") : valid;
  if (!score.ok()) {
    return absl::InternalError(
        Cat("this pass broke the model: ", std::string(score.status().message())));
  }
  if (score->WorstDb() >= (roughly || HasTrainedGrids(after) ? kRoughDb : kExactDb))
    return absl::OkStatus();
  return absl::InternalError(Cat("this pass changed ", score->Worst()->name, ", to an SQNR of ",
                                 Decibels(score->WorstDb())));
}

}  // namespace tflq
