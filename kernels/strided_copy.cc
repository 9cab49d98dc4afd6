#include "kernels/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/transpose.h"

namespace tflq {
namespace {

// Copies are bound by memory, so the 16-byte vectors that every target has are enough.
constexpr int kVectorBytes = 16;

template <int kBytes>
using Fixed = std::integral_constant<int64_t, kBytes>;

// Hands `body` the size as a constant where it is small, so that memcpy becomes a move.
template <typename Body>
void WithBlockSize(int64_t block, Body body) {
  if (block == 1) return body(Fixed<1>());
  if (block == 2) return body(Fixed<2>());
  if (block == 3) return body(Fixed<3>());
  if (block == 4) return body(Fixed<4>());
  if (block == 8) return body(Fixed<8>());
  if (block == 12) return body(Fixed<12>());
  if (block == 16) return body(Fixed<16>());
  if (block == 32) return body(Fixed<32>());
  body(block);
}

template <typename Size>
void MoveBlock(uint8_t* to, const uint8_t* from, Size size) {
  if (!std::is_integral_v<Size> || size < kVectorBytes || size > 4 * kVectorBytes) {
    std::memcpy(to, from, size);
    return;
  }
  // A pixel of a few dozen bytes is moved sooner than memcpy is called.
  const int64_t last = size - kVectorBytes;
  for (int64_t i = 0; i < last; i += kVectorBytes) std::memcpy(to + i, from + i, kVectorBytes);
  std::memcpy(to + last, from + last, kVectorBytes);
}

template <typename Size>
void CopyPlane(const uint8_t* from, uint8_t* to, CopyAxis rows, CopyAxis columns, Size block) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const uint8_t* source = from + row * rows.from;
    uint8_t* target = to + row * rows.to;
    for (int64_t i = 0; i < columns.count; ++i) {
      MoveBlock(target + i * columns.to, source + i * columns.from, block);
    }
  }
}

// Repeats one block along each row. A row has at least kVectorBytes, which `block` divides.
template <typename Size>
void FillPlane(const uint8_t* from, uint8_t* to, CopyAxis rows, int64_t row_bytes, Size block) {
  uint8_t pattern[kVectorBytes];
  for (int64_t row = 0; row < rows.count; ++row) {
    if (row == 0 || rows.from != 0) {
      for (int i = 0; i < kVectorBytes; i += block) {
        std::memcpy(pattern + i, from + row * rows.from, std::min<int64_t>(block, kVectorBytes));
      }
    }
    uint8_t* target = to + row * rows.to;
    if (row_bytes > 16 * kVectorBytes && std::memcmp(pattern, pattern + 1, kVectorBytes - 1) == 0) {
      std::memset(target, pattern[0], row_bytes);
      continue;
    }
    const int64_t last = row_bytes - kVectorBytes;
    for (int64_t i = 0; i < last; i += kVectorBytes) std::memcpy(target + i, pattern, kVectorBytes);
    std::memcpy(target + last, pattern, kVectorBytes);
  }
}

}  // namespace

void CopyBlocks(const uint8_t* from, uint8_t* to, CopyAxis axis, int64_t block) {
  if (block == 0) return;
  WithBlockSize(block, [&](auto size) { CopyPlane(from, to, {}, axis, size); });
}

void GatherBlocks(const uint8_t* from, std::span<const int64_t> indices, uint8_t* to,
                  int64_t block) {
  if (block == 0) return;
  WithBlockSize(block, [=](auto size) {
    uint8_t* target = to;
    for (const int64_t index : indices) {
      MoveBlock(target, from + index * size, size);
      target += size;
    }
  });
}

StridedCopy::StridedCopy(std::span<const CopyAxis> axes, int width) : block_(width) {
  if (std::ranges::any_of(axes, [](const CopyAxis& axis) { return axis.count == 0; })) return;
  for (const CopyAxis& axis : axes) {
    if (axis.count == 1) continue;
    CopyAxis inner = {axis.count, axis.from * width, axis.to * width};
    if (!axes_.empty() && axes_.back().from == inner.from * inner.count &&
        axes_.back().to == inner.to * inner.count) {
      inner.count *= axes_.back().count;
      axes_.pop_back();
    }
    axes_.push_back(inner);
  }
  if (!axes_.empty() && axes_.back().from == block_ && axes_.back().to == block_) {
    block_ *= axes_.back().count;
    axes_.pop_back();
  }
  while (axes_.size() < 2) axes_.insert(axes_.begin(), CopyAxis{});
  ChooseInnerAxes();
}

void StridedCopy::ChooseInnerAxes() {
  const auto last = axes_.end() - 1;
  if (block_ > 8 || last->to != block_ || last->from == 0) return;
  const auto reads = std::ranges::find(axes_.begin(), last, block_, &CopyAxis::from);
  if (reads == last) return;
  std::rotate(reads, reads + 1, last);
  CopyAxis& rows = last[-1];
  const int64_t side = kTransposeTileBytes / block_;
  transposes_ = kTransposeTileBytes % block_ == 0 && rows.count >= side && last->count >= side;
  // Too narrow for a tile, as an image's three channels are: the longer loop goes inside.
  if (!transposes_ && rows.count > last->count) std::swap(rows, *last);
}

void StridedCopy::Run(const uint8_t* from, uint8_t* to) const {
  if (!axes_.empty()) RunFrom(0, from, to);
}

void StridedCopy::RunFrom(size_t depth, const uint8_t* from, uint8_t* to) const {
  const CopyAxis rows = axes_[depth];
  if (depth + 2 < axes_.size()) {
    for (int64_t i = 0; i < rows.count; ++i) {
      RunFrom(depth + 1, from + i * rows.from, to + i * rows.to);
    }
    return;
  }
  const CopyAxis columns = axes_.back();
  if (transposes_) {
    return TransposeElements(from, columns.from, to, rows.to, columns.count, rows.count,
                             static_cast<int>(block_));
  }
  const int64_t row_bytes = columns.count * block_;
  const bool fills = columns.from == 0 && columns.to == block_ && row_bytes >= kVectorBytes &&
                     kVectorBytes % block_ == 0;
  WithBlockSize(block_, [&](auto size) {
    fills ? FillPlane(from, to, rows, row_bytes, size) : CopyPlane(from, to, rows, columns, size);
  });
}

}  // namespace tflq
