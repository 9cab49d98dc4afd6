#ifndef TFLQ_VERIFICATION_LAYERS_MATCHING_H_
#define TFLQ_VERIFICATION_LAYERS_MATCHING_H_

#include <cstdint>
#include <vector>

#include "verification/model_pair.h"

namespace tflq {

// How one subgraph of the candidate lines up with the reference.
struct GraphMatch {
  // -1 where the reference has no such subgraph.
  int32_t reference_subgraph = -1;
  // For each tensor of the candidate: the reference's tensor with the same values, or kNoTensor.
  std::vector<int32_t> counterpart;
  // For each tensor of the candidate: the values that its readers tell apart. A converter may
  // clip the rest at no cost, such as all that lies under -3 before a HARD_SWISH.
  std::vector<Range> window;
  // Of the candidate's tensors too.
  std::vector<bool> is_activation;
  std::vector<int32_t> producer;
};

// One for each subgraph of the candidate.
std::vector<GraphMatch> MatchTensors(const ModelPair& pair);

// For each tensor, whether it holds real values that vary from sample to sample.
std::vector<bool> FindActivations(const Subgraph& graph);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_MATCHING_H_
