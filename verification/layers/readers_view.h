#ifndef TFLQ_VERIFICATION_LAYERS_READERS_VIEW_H_
#define TFLQ_VERIFICATION_LAYERS_READERS_VIEW_H_

#include <cstdint>
#include <span>
#include <vector>

#include "base/range.h"
#include "runtime/kernel.h"

namespace tflq {

// Which of a tensor's values its readers tell apart. A converter may clip the rest at no cost, and
// counting that as error would point at the wrong layer.
struct ReadersView {
  // Such as all above -3 before a HARD_SWISH. Empty while no reader is known.
  Range window;
  // Where only a SOFTMAX reads the tensor: the length of its rows, and how far under a row's
  // largest value the probabilities round to zero.
  int64_t row = 0;
  float depth = 0;
  // The values are copied to an output of the subgraph.
  bool reaches_output = false;

  // Clamps `values` to what can be told apart, going by the rows of `want`, which may be the same.
  void Trim(std::span<const float> want, std::span<float> values) const;
};

// One for each tensor.
std::vector<ReadersView> FindViews(const Subgraph& graph, const RuntimeOptions& options);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_READERS_VIEW_H_
