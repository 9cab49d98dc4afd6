#include "kernels/transpose.h"

#include <algorithm>
#include <bit>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/transpose.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
void TransposeOneByOne(const uint8_t* from, int64_t from_stride, uint8_t* to, int64_t to_stride,
                       int64_t lines, int64_t length) {
  constexpr int64_t kWidth = sizeof(T);
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t i = 0; i < length; ++i) {
      std::memcpy(to + i * to_stride + line * kWidth, from + line * from_stride + i * kWidth,
                  kWidth);
    }
  }
}

// A perfect shuffle rotates the bits of an element's position by one, so log2(side) of them swap
// its row and column.
template <typename T>
HWY_INLINE void TransposeTile(const uint8_t* from, int64_t from_stride, uint8_t* to,
                              int64_t to_stride) {
  constexpr int kSide = kTransposeTileBytes / sizeof(T);
#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE
  TransposeOneByOne<T>(from, from_stride, to, to_stride, kSide, kSide);
#else
  constexpr int kRounds = std::countr_zero(unsigned{kSide});
  const hn::Full128<T> d;
  const hn::Full128<uint8_t> bytes;
  hn::Vec128<T> rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i)
    rows[i] = hn::BitCast(d, hn::LoadU(bytes, from + i * from_stride));
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
    hn::Vec128<T> next[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i)
    hn::StoreU(hn::BitCast(bytes, rows[i]), bytes, to + i * to_stride);
#endif
}

// The last tile along each axis overlaps its neighbour.
template <typename T>
void TransposeInTiles(const uint8_t* from, int64_t from_stride, uint8_t* to, int64_t to_stride,
                      int64_t lines, int64_t length) {
  constexpr int64_t kWidth = sizeof(T);
  constexpr int64_t kSide = kTransposeTileBytes / kWidth;
  if (lines < kSide || length < kSide) {
    return TransposeOneByOne<T>(from, from_stride, to, to_stride, lines, length);
  }
  // The source lines of one band stay in cache until all their bytes are used.
  constexpr int64_t kBand = 128;
  for (int64_t band = 0; band < lines; band += kBand) {
    const int64_t band_end = std::min(band + kBand, lines);
    for (int64_t along = 0; along < length; along += kSide) {
      const int64_t i = std::min(along, length - kSide);
      for (int64_t across = band; across < band_end; across += kSide) {
        const int64_t line = std::min(across, lines - kSide);
        TransposeTile<T>(from + line * from_stride + i * kWidth, from_stride,
                         to + i * to_stride + line * kWidth, to_stride);
      }
    }
  }
}

}  // namespace

void TransposeByWidth(const uint8_t* from, int64_t from_stride, uint8_t* to, int64_t to_stride,
                      int64_t lines, int64_t length, int width) {
  const auto transpose = width == 1   ? TransposeInTiles<uint8_t>
                         : width == 2 ? TransposeInTiles<uint16_t>
                         : width == 4 ? TransposeInTiles<uint32_t>
                                      : TransposeInTiles<uint64_t>;
  transpose(from, from_stride, to, to_stride, lines, length);
}

}  // namespace tflq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {
namespace simd {
HWY_EXPORT(TransposeByWidth);
}  // namespace simd

void TransposeElements(const uint8_t* from, int64_t from_stride, uint8_t* to, int64_t to_stride,
                       int64_t lines, int64_t length, int width) {
  using namespace simd;  // NOLINT(google-build-using-namespace)
  HWY_DYNAMIC_DISPATCH(TransposeByWidth)(from, from_stride, to, to_stride, lines, length, width);
}

}  // namespace tflq
#endif
