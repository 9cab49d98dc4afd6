#ifndef TFLQ_CONVERTER_ARENA_BANDS_H_
#define TFLQ_CONVERTER_ARENA_BANDS_H_

#include <optional>
#include <span>
#include <vector>

#include "runtime/kernel.h"

// A stage is a run of nodes of which only the last output is needed later. It can be computed a
// band of rows at a time, so that its inner tensors are never whole. Rows are the indices of a
// tensor's first axis with more than one: those of an image, or the steps of a signal.
//
// The windows of neighbouring bands overlap. The rows that they share are either kept from one band
// to the next (Alwani et al., "Fused-layer CNN accelerators", 2016), or computed again, which takes
// fewer operators (Lin et al., "MCUNetV2", 2021). Each value is computed as it was before.

namespace tflq {

struct Rows {
  int32_t first = 0;
  int32_t end = 0;

  int32_t count() const { return std::max(end - first, 0); }
  friend bool operator==(const Rows&, const Rows&) = default;
};

size_t RowAxis(const Shape& shape);
inline int32_t RowCount(const Tensor& tensor) { return tensor.shape[RowAxis(tensor.shape)]; }
inline int64_t RowBytes(const Tensor& tensor) {
  return ByteSize(tensor.type, tensor.size()) / RowCount(tensor);
}
// The rows that start at an aligned byte are the multiples of this.
int32_t AlignedRowStep(const Tensor& tensor);

// How a node's rows follow from those of its inputs.
struct RowAccess {
  // Of the inputs that are read by rows. The others are the same for all bands.
  std::vector<int> operands;
  int32_t reach = 1;
  int32_t stride = 1;
  // Before and after each axis of input 0, as for PAD; or empty.
  std::vector<int32_t> paddings;
  int32_t rows_before = 0;

  // They can lie in the padding, beyond the input's edges.
  Rows Behind(Rows output) const {
    return {output.first * stride - rows_before, (output.end - 1) * stride + reach - rows_before};
  }
};

// Nothing for a node that cannot be computed in bands.
std::optional<RowAccess> RowAccessOf(const Subgraph& graph, const Node& node,
                                     const RuntimeOptions& runtime);

struct Stage {
  // Its first and last node.
  int32_t first = 0;
  int32_t last = 0;
  int32_t bands = 0;
  bool keeps_overlap = false;

  friend bool operator==(const Stage&, const Stage&) = default;
};

// What each band of a stage computes and holds.
struct BandSchedule {
  struct Entry {
    // The rows that the band computes, and those that it reads.
    Rows made;
    Rows read;
    // The rows that the earlier bands have left for this one and the later ones.
    Rows kept;
  };

  // Nothing if a band would be empty, or would read only padding.
  static std::optional<BandSchedule> Of(const Subgraph& graph,
                                        std::span<const std::optional<RowAccess>> accesses,
                                        const Stage& stage);

  size_t SlotOf(int32_t tensor) const {
    return std::ranges::find(tensors, tensor) - tensors.begin();
  }
  // There is a last, empty band, which keeps nothing.
  Entry& at(int32_t band, size_t slot) { return entries[band * tensors.size() + slot]; }
  const Entry& at(int32_t band, size_t slot) const { return entries[band * tensors.size() + slot]; }

  // The outputs of the stage's nodes, and then the other tensors that they read by rows.
  std::vector<int32_t> tensors;
  // For each node of the stage, the slots of RowAccess::operands.
  std::vector<std::vector<size_t>> sources;
  std::vector<Entry> entries;
};

// Replaces each of the stages, which are in order and have schedules, by its bands.
void ComputeInBands(Subgraph& graph, std::span<const std::optional<RowAccess>> accesses,
                    std::span<const Stage> stages);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ARENA_BANDS_H_
