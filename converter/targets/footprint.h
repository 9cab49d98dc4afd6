#ifndef TFLQ_CONVERTER_TARGETS_FOOTPRINT_H_
#define TFLQ_CONVERTER_TARGETS_FOOTPRINT_H_

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/kernel.h"

// TFLite Micro's arena holds the interpreter's records, which last, and buffers, which share space.

namespace tflq {

// A tensor or a kernel's scratch space, and the first and last step at which it is alive.
struct Buffer {
  int64_t bytes = 0;
  int32_t first = -1;
  int32_t last = -1;
  // -1 leaves the place to Micro.
  int64_t offset = -1;

  bool AliveWith(const Buffer& other) const { return first <= other.last && other.first <= last; }
};

// A model as Micro's planner sees it. The steps of a called subgraph lie within that of its caller.
struct Footprint {
  Footprint(const Model& model, const RuntimeOptions& runtime, bool with_cmsis);

  int32_t BufferOf(TensorId id) const { return first_buffer[id.subgraph] + id.tensor; }
  // The arena, if the buffers reach so far. The interpreter prepares and plans in their space.
  int64_t Arena(int64_t reach) const;

  int64_t lasting = 0;
  int64_t preparing = 0;
  // The tensors of all subgraphs in order, and then one scratch buffer for each node.
  std::vector<Buffer> buffers;
  // For each subgraph, and at the end the number of all tensors.
  std::vector<int32_t> first_buffer;
  // Each node with its step, when it first runs.
  std::vector<std::pair<NodeId, int32_t>> steps;
};

// Enough for the model, with its memory plan if it has one. 32-bit pointers need a little less.
int64_t EstimateArena(const Model& model, const RuntimeOptions& runtime, bool with_cmsis);

// Stores these tensors' offsets in the metadata that Micro reads. No tensor may be added, removed
// or renumbered after that, and no node moved.
void StoreMemoryPlan(std::span<const Buffer> tensors, Model& model);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_FOOTPRINT_H_
