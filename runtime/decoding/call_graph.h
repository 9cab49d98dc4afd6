#ifndef TFLQ_RUNTIME_DECODING_CALL_GRAPH_H_
#define TFLQ_RUNTIME_DECODING_CALL_GRAPH_H_

#include <map>
#include <vector>

#include "runtime/decoder.h"

namespace tflq {

// One call of a decoder as one graph: all its stages, with composite operators written out. Its
// tensors have the shapes that running it gives them.
struct CallGraph {
  struct Input {
    Supply supply = Supply::kTokens;
    int32_t tensor = 0;
    // The place of its state or its raw input. For tokens: how far into the call they start.
    size_t source = 0;
  };

  struct State {
    // Each stage that takes it has an input of its own. They get the same bytes.
    std::vector<int32_t> inputs;
    int32_t output = kNoTensor;
    std::optional<size_t> axis;
    bool local = false;
  };

  Subgraph graph;
  std::vector<Input> inputs;
  std::vector<State> states;
  int32_t logits = kNoTensor;
  // As in DecoderCall.
  int32_t length = 0;
  int32_t window = 0;
  // What each node and tensor is in the model. One that joins two stages is nothing there.
  std::vector<std::optional<NodeId>> node_sources;
  std::vector<std::vector<TensorId>> tensor_sources;
  // The reverse. Of the copies of a subgraph that is called twice, it has the first.
  std::map<NodeId, int32_t> nodes;
  std::map<TensorId, int32_t> tensors;

  int64_t BytesOf(int32_t t) const {
    return ByteSize(graph.tensors[t].type, graph.tensors[t].size());
  }
};

// Its caches are shortened to `positions`, if they are longer and the graph allows it.
absl::StatusOr<CallGraph> MakeCallGraph(const Model& model, const DecoderCall& call,
                                        int64_t positions, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODING_CALL_GRAPH_H_
