#ifndef TFLQ_KERNELS_TRANSPOSE_H_
#define TFLQ_KERNELS_TRANSPOSE_H_

#include <cstdint>

namespace tflq {

// The side of the tiles that TransposeElements moves at once. Copies are bound by memory, so the
// 16-byte vectors that every processor has are enough.
inline constexpr int kTransposeTileBytes = 16;

// Makes `lines` lines of `length` elements into `length` lines of `lines` elements. An element has
// `width` bytes: 1, 2, 4 or 8. The strides from line to line are in bytes.
void TransposeElements(const uint8_t* from, int64_t from_stride, uint8_t* to, int64_t to_stride,
                       int64_t lines, int64_t length, int width);

}  // namespace tflq

#endif  // TFLQ_KERNELS_TRANSPOSE_H_
