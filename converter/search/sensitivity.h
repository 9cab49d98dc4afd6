#ifndef TFLQ_CONVERTER_SEARCH_SENSITIVITY_H_
#define TFLQ_CONVERTER_SEARCH_SENSITIVITY_H_

#include <vector>

#include "converter/plan/crossings.h"
#include "converter/search/scorer.h"
#include "converter/workbench.h"

namespace tflq {

struct Sensitivity {
  NodeId node;
  // Noise over signal at the outputs, when this node alone is quantized.
  double noise = 0;
};

struct SensitivityOptions {
  // Only these outputs and parts count; all do where it is empty.
  std::vector<std::string> pieces;
  // Stretches of nodes with less noise than this are not looked into.
  double negligible = 0;
  int most_measurements = 0;
};

// Ranks the quantized nodes of `choices`, the most harmful first. It measures stretches of nodes
// and halves the noisiest, so finding a few culprits takes far fewer runs than there are nodes.
absl::StatusOr<std::vector<Sensitivity>> RankBySensitivity(const Workbench& bench,
                                                           const Choices& choices,
                                                           std::vector<Feed> probes,
                                                           const SensitivityOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_SENSITIVITY_H_
