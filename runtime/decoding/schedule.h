#ifndef TFLQ_RUNTIME_DECODING_SCHEDULE_H_
#define TFLQ_RUNTIME_DECODING_SCHEDULE_H_

#include <map>
#include <set>
#include <vector>

#include "runtime/decoding/call_graph.h"

namespace tflq {

// An order in which many calls of a decoder can go through its graph together, layer by layer.
//
// Where the tokens are known, a call depends on the one before it only through the states. So only
// the nodes between a state's input and its readers need to run call after call: the attention, or
// a recurrence. All others run on all calls at once, and a dense layer reads its weights once.
//
// The graph is cut into stretches. A tensor that passes from one to another is held for all calls,
// as a column. Each node runs as late as it can, which keeps a cache within one stretch.

// How often a tensor's value differs: weights that are widened, an encoder's result, all the rest.
enum class Scope { kOnce, kSequence, kCall };

struct Stretch {
  Scope scope = Scope::kCall;
  std::vector<int32_t> nodes;
  // It is one dense layer, which takes all the rows of a column at once.
  bool stacked = false;
  // The states that it takes from call to call.
  std::vector<size_t> states = {};
  // The columns that it reads and writes, and those that nothing needs after it.
  std::vector<int32_t> reads = {};
  std::vector<int32_t> writes = {};
  std::vector<int32_t> frees = {};
};

struct Schedule {
  std::vector<Stretch> stretches;
  // For each tensor.
  std::vector<Scope> scopes;
  // For each node with weights: after how many stretches its inputs are there, as columns.
  std::map<int32_t, size_t> stops;
  // The tensors that calls read of the encoder's, or that no node writes. All batches need them.
  std::set<int32_t> lasting;
  // No node calls a subgraph or keeps a state of its own. Otherwise there is one stretch.
  bool is_plain = true;
  // The most that the columns take between two stretches, but for the logits.
  int64_t bytes_per_call = 0;
  int64_t bytes_per_sequence = 0;
};

// The nodes that lead neither to a state nor to `result` are left out, unless `everything` is set.
// The column of `result`, which may be kNoTensor, is kept at the end.
Schedule MakeSchedule(const CallGraph& call, int32_t result, bool everything,
                      const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODING_SCHEDULE_H_
