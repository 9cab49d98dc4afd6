#ifndef TFLQ_VERIFICATION_LAYERS_MATCHING_H_
#define TFLQ_VERIFICATION_LAYERS_MATCHING_H_

#include <cstdint>
#include <vector>

#include "verification/layers/readers_view.h"
#include "verification/model_pair.h"

namespace tflq {

// How one subgraph of the candidate lines up with the reference.
struct GraphMatch {
  // -1 where the reference has no such subgraph.
  int32_t reference_subgraph = -1;
  // For each tensor of the candidate: the reference's tensor with the same values, or kNoTensor.
  std::vector<int32_t> counterpart;
  // These too are for each tensor of the candidate.
  std::vector<ReadersView> views;
  std::vector<bool> is_activation;
  std::vector<int32_t> producer;
};

// One for each subgraph of the candidate.
std::vector<GraphMatch> MatchTensors(const ModelPair& pair);

// For each tensor, whether it holds real values that vary from sample to sample.
std::vector<bool> FindActivations(const Subgraph& graph);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_MATCHING_H_
