#ifndef TFLQ_VERIFICATION_LAYERS_PROBE_H_
#define TFLQ_VERIFICATION_LAYERS_PROBE_H_

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "verification/layers/channel_map.h"
#include "verification/layers/matching.h"

namespace tflq {

// A subgraph and a tensor in it.
using TensorKey = std::pair<int32_t, int32_t>;

inline constexpr int64_t kMostTurns = 8;

// What a model computed for one sample. A tensor in a loop has a value for each of the first turns.
using Trace = std::map<TensorKey, std::vector<Array>>;

struct Traces {
  Trace reference;
  Trace candidate;
};

// How the two models relate.
struct Correspondence {
  const ModelPair& pair;
  std::vector<GraphMatch> matches;
  // By the reference's tensor.
  std::map<TensorKey, ChannelMap> maps;

  TensorKey Counterpart(TensorKey tensor) const {
    const GraphMatch& match = matches[tensor.first];
    return {match.reference_subgraph, match.counterpart[tensor.second]};
  }
};

// The tensors that the traces have to hold.
struct TracedTensors {
  std::set<TensorKey> reference;
  std::set<TensorKey> candidate;
  size_t turns = kMostTurns;
};

// Those that Probe::Read needs for a tensor of the candidate that `node` makes.
TracedTensors TensorsToTrace(const Correspondence& models, TensorKey tensor, int32_t node);

// Runs both models on the step's sample.
absl::StatusOr<Traces> RecordTraces(const SampleStep& step, const TracedTensors& wanted);

// The real values of one tensor, all of the same length unless empty.
struct Readings {
  // The reference's, after its channel map.
  std::vector<float> want;
  std::vector<float> accumulated;
  // Empty where the operator cannot run by itself.
  std::vector<float> isolated;
};

// One thread's means to read tensors from traces, and to run the candidate's operators alone.
class Probe {
 public:
  explicit Probe(const Correspondence& models);

  // How many values of the candidate's tensor both traces have.
  size_t Turns(const Traces& traces, TensorKey tensor) const;
  // `node` made the tensor. The readings last until the next call, and are empty if shapes differ.
  Readings& Read(const Traces& traces, TensorKey tensor, int32_t node, size_t turn);

 private:
  // False if the trace has no such value.
  bool ReadWanted(const Traces& traces, TensorKey tensor, size_t turn, std::vector<float>& values);
  bool FillInput(const Traces& traces, TensorKey tensor, size_t turn, int depth);
  bool RunAlone(const Traces& traces, int32_t subgraph, int32_t node, size_t turn, int depth);

  const Correspondence& models_;
  const Program& program_;
  std::vector<std::vector<Slot>> slots_;
  NodeRunner runner_;
  std::vector<float> input_;
  Readings readings_;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_PROBE_H_
