#ifndef TFLQ_CONVERTER_TARGETS_KERNEL_MEMORY_H_
#define TFLQ_CONVERTER_TARGETS_KERNEL_MEMORY_H_

#include <cstdint>

#include "runtime/op_def.h"

// What single tensors and operators take of TFLite Micro's arena, with 64-bit pointers.

namespace tflq {

inline constexpr int64_t kArenaAlignment = 16;
// The interpreter's record of a tensor, constant or not.
inline constexpr int64_t kTensorRecordBytes = 24;

inline int64_t Aligned(int64_t bytes) {
  return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
}
inline int64_t ArenaBytes(const Tensor& tensor) {
  return Aligned(ByteSize(tensor.type, tensor.size()));
}
// What a tensor takes of the part that tensors share. Constants are in flash, and state lasts.
inline int64_t SharedBytes(const Tensor& tensor) {
  return tensor.is_constant() || tensor.is_variable ? 0 : ArenaBytes(tensor);
}

struct KernelMemory {
  int64_t lasting = 0;
  // Only while the node runs.
  int64_t scratch = 0;
};

// The part of `lasting` that does not depend on the operands.
int64_t RecordBytes(OpCode code);
KernelMemory MemoryOf(const Subgraph& graph, const Node& node, const RuntimeOptions& runtime,
                      bool with_cmsis);

// Of a layer, and 0 for any other node.
int64_t MultiplyAdds(const Subgraph& graph, const Node& node, const RuntimeOptions& runtime);

// Each output element follows from the operands' elements at its own place. Such a node can write
// over an operand of the output's size, and can compute any part of the output alone.
bool IsElementwise(const Node& node, const OpDef& def);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_KERNEL_MEMORY_H_
