#ifndef TFLQ_CALIBRATION_KEY_MASK_H_
#define TFLQ_CALIBRATION_KEY_MASK_H_

#include <optional>
#include <vector>

#include "calibration/sample_loop.h"
#include "runtime/excerpt.h"

namespace tflq {

// What hides keys from the first softmax of a graph: a term that is added to its scores, or a
// condition that selects them. It is computed from the inputs, without weights.
struct KeyMask {
  int32_t mask = kNoTensor;
  int32_t scores = kNoTensor;
  // For a condition: the value that hides a key.
  std::optional<float> hiding_value;

  bool Hides(float value) const;
};
std::optional<KeyMask> FindKeyMask(const Subgraph& graph, const RuntimeOptions& runtime);

// For each tensor, whether `tensor` depends on it.
std::vector<bool> SourcesOf(const Subgraph& graph, int32_t tensor);

// The nodes that compute the mask from an entry's inputs.
absl::StatusOr<Excerpt> MaskExcerpt(const Subgraph& graph, const Entry& entry, const KeyMask& mask,
                                    const RuntimeOptions& runtime);

// Short texts take a model's tensors further than long ones, since fewer tokens are averaged. So
// where the mask hides nothing in a feed, every third of its samples is cut short, to lengths that
// are spread evenly in their logarithm. Returns the names of the inputs that were changed.
absl::StatusOr<std::vector<std::string>> ShortenUnpaddedTexts(const Model& model,
                                                              const RuntimeOptions& runtime,
                                                              std::vector<Feed>& feeds);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_KEY_MASK_H_
