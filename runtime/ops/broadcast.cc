#include "runtime/ops/broadcast.h"

#include <algorithm>
#include <cstring>

namespace tflq {
namespace {

constexpr int64_t kRunBytes = 4096;
constexpr int64_t kFillBytes = 64;

int32_t ExtentFromEnd(const Shape& shape, size_t i) {
  return i < shape.size() ? shape[shape.size() - 1 - i] : 1;
}

// Writes up to kFillBytes past the end, which spares it a loop over the remainder.
void Fill(const char* element, int64_t width, char* to, int64_t bytes) {
  uint64_t word = 0;
  if (width == 1) {
    word = static_cast<uint8_t>(*element) * 0x0101010101010101U;
  } else if (width == 4) {
    uint32_t half = 0;
    std::memcpy(&half, element, sizeof(half));
    word = half * 0x100000001U;
  } else {
    for (int64_t i = 0; i < 8; i += width) {
      std::memcpy(reinterpret_cast<char*>(&word) + i, element, width);
    }
  }
  const uint64_t words[kFillBytes / 8] = {word, word, word, word, word, word, word, word};
  for (int64_t i = 0; i < bytes; i += kFillBytes) std::memcpy(to + i, words, kFillBytes);
}

// One operand's part of a block, as contiguous values.
class Tiles {
 public:
  Tiles(const TensorView& view, int64_t row_stride, int64_t column_stride)
      : data_(view.As<char>()),
        width_(TypeBits(view.type) / 8),
        row_stride_(row_stride),
        column_stride_(column_stride) {}

  const char* Get(int64_t block, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    const char* from = data_ + (block + row * row_stride_ + column * column_stride_) * width_;
    if (column_stride_ == 1 && (rows == 1 || row_stride_ == columns)) return from;
    // The first tile from any place is the largest.
    if (from == buffered_) return buffer_;
    buffered_ = from;
    const int64_t bytes = columns * width_;
    for (int64_t i = 0; i < rows; ++i) {
      const char* source = from + i * row_stride_ * width_;
      if (column_stride_ == 1) {
        std::memcpy(buffer_ + i * bytes, source, bytes);
      } else {
        Fill(source, width_, buffer_ + i * bytes, bytes);
      }
    }
    return buffer_;
  }

 private:
  const char* data_;
  int64_t width_;
  int64_t row_stride_;
  int64_t column_stride_;
  const char* buffered_ = nullptr;
  alignas(64) char buffer_[kRunBytes + kFillBytes];
};

}  // namespace

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  Shape shape(std::max(a.size(), b.size()));
  for (size_t i = 0; i < shape.size(); ++i) {
    const int32_t left = ExtentFromEnd(a, i);
    const int32_t right = ExtentFromEnd(b, i);
    TFLQ_ENSURE(left == right || left == 1 || right == 1, "shapes ", ShapeText(a), " and ",
                ShapeText(b), " do not broadcast");
    shape[shape.size() - 1 - i] = left == 1 ? right : left;
  }
  return shape;
}

absl::StatusOr<BroadcastPlan> BroadcastPlan::Of(const Shape& a, const Shape& b) {
  BroadcastPlan plan;
  TFLQ_ASSIGN_OR_RETURN(plan.shape_, BroadcastShapes(a, b));
  const int64_t count = NumElements(plan.shape_);
  if (count >= int64_t{1} << 56)
    return OverLimit("shape ", ShapeText(plan.shape_), " is too large");
  std::vector<Axis>& axes = plan.axes_;
  if (count == 0) axes.push_back({.size = 0});
  int64_t stride_a = 1;
  int64_t stride_b = 1;
  for (size_t i = 0; count > 0 && i < plan.shape_.size(); ++i) {
    const int32_t left = ExtentFromEnd(a, i);
    const int32_t right = ExtentFromEnd(b, i);
    const Axis axis = {std::max(left, right), left == 1 ? 0 : stride_a, right == 1 ? 0 : stride_b};
    stride_a *= left;
    stride_b *= right;
    if (axis.size == 1) continue;
    if (!axes.empty() && axis.stride_a == axes.back().stride_a * axes.back().size &&
        axis.stride_b == axes.back().stride_b * axes.back().size) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  if (axes.size() == 1) axes.emplace_back();
  return plan;
}

void BroadcastPlan::Walk(size_t axis, int64_t a, int64_t b, int64_t& out,
                         BlockVisitor visit) const {
  if (axis == 1) {
    visit(a, b, out);
    out += rows().size * columns().size;
    return;
  }
  for (int64_t i = 0; i < axes_[axis].size; ++i) {
    Walk(axis - 1, a + i * axes_[axis].stride_a, b + i * axes_[axis].stride_b, out, visit);
  }
}

void BroadcastPlan::ForEachBlock(BlockVisitor visit) const {
  int64_t out = 0;
  if (columns().size > 0) Walk(axes_.size() - 1, 0, 0, out, visit);
}

void BroadcastPlan::ForEachRun(const TensorView& a, const TensorView& b, const TensorView& out,
                               RunVisitor visit) const {
  const int64_t height = rows().size;
  const int64_t width = columns().size;
  if (width == 0) return;
  const int64_t capacity = kRunBytes * 8 / std::max(TypeBits(a.type), TypeBits(b.type));
  const bool repeats = columns().stride_a == 0 || columns().stride_b == 0;
  const int64_t tile_width = repeats ? std::min(width, capacity) : width;
  // Rows that are long already are not worth copying.
  const int64_t tile_height = width > capacity / 8 ? 1 : capacity / width;
  const int64_t out_bytes = TypeBits(out.type) / 8;
  Tiles tiles_a(a, rows().stride_a, columns().stride_a);
  Tiles tiles_b(b, rows().stride_b, columns().stride_b);
  ForEachBlock([&](int64_t block_a, int64_t block_b, int64_t block_out) {
    for (int64_t row = 0; row < height; row += tile_height) {
      const int64_t h = std::min(tile_height, height - row);
      for (int64_t column = 0; column < width; column += tile_width) {
        const int64_t w = std::min(tile_width, width - column);
        visit(tiles_a.Get(block_a, row, column, h, w), tiles_b.Get(block_b, row, column, h, w),
              out.As<char>() + (block_out + row * width + column) * out_bytes, h * w);
      }
    }
  });
}

}  // namespace tflq
