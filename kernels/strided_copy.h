#ifndef TFLQ_KERNELS_STRIDED_COPY_H_
#define TFLQ_KERNELS_STRIDED_COPY_H_

#include <cstdint>
#include <span>
#include <vector>

// Moving bytes. Slicing, padding, transposing, tiling and filling are all one strided copy.

namespace tflq {

// One loop of a copy. Strides may be negative, and `from` may be zero.
struct CopyAxis {
  int64_t count = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Copies axis.count blocks of `block` bytes. The strides are in bytes.
void CopyBlocks(const uint8_t* from, uint8_t* to, CopyAxis axis, int64_t block);

// Copies the blocks with these indices next to each other.
void GatherBlocks(const uint8_t* from, std::span<const int64_t> indices, uint8_t* to,
                  int64_t block);

// A nest of loops, simplified once so that running it moves the longest possible blocks.
class StridedCopy {
 public:
  // The axes go from the outermost in, with strides in elements of `width` bytes.
  StridedCopy(std::span<const CopyAxis> axes, int width);

  // No byte may be both read and written.
  void Run(const uint8_t* from, uint8_t* to) const;

 private:
  void ChooseInnerAxes();
  void RunFrom(size_t depth, const uint8_t* from, uint8_t* to) const;

  // At least two, in bytes; none for an empty copy.
  std::vector<CopyAxis> axes_;
  int64_t block_ = 0;
  // The source is contiguous along the last axis but one, and the destination along the last.
  bool transposes_ = false;
};

}  // namespace tflq

#endif  // TFLQ_KERNELS_STRIDED_COPY_H_
