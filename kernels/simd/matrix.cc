#include "kernels/matrix.h"

#include <algorithm>
#include <cstring>
#include <memory>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/matrix.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// The product follows Goto and van de Geijn (2008). A tile of sums stays in registers, a strip of
// the left matrix in the first cache, and a packed block of the right one in the second.
constexpr int kTileRows = 6;
constexpr int64_t kTileColumns = 2 * kLanes;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;

#if HWY_TARGET != HWY_SCALAR
// Four adjacent values in each block of a vector, from places that are `pitch` apart.
template <typename D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const float* from, int64_t pitch) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    const float* upper = from + hn::MaxLanes(D()) / 8 * pitch;
    return hn::Combine(d, LoadBlocks(half, upper, pitch), LoadBlocks(half, from, pitch));
  }
}

// From four values of each of a vector's rows to four rows of a vector's width.
template <typename D>
HWY_INLINE void TransposeFour(D d, const float* from, int64_t from_pitch, float* to,
                              int64_t to_pitch) {
  const auto load = [&](int row)
                        HWY_ATTR { return LoadBlocks(d, from + row * from_pitch, 4 * from_pitch); };
  const auto a = load(0), b = load(1), c = load(2), e = load(3);
  const auto low_ac = hn::InterleaveLower(d, a, c), low_be = hn::InterleaveLower(d, b, e);
  const auto high_ac = hn::InterleaveUpper(d, a, c), high_be = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, low_ac, low_be), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low_ac, low_be), d, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(d, high_ac, high_be), d, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(d, high_ac, high_be), d, to + 3 * to_pitch);
}

// With the widest vectors that a row of `to` holds.
template <typename D>
void TransposeMatrix(D d, ConstMatrix from, MutableMatrix to) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  if constexpr (kWidth > 4) {
    if (to.columns < kWidth) return TransposeMatrix(hn::Half<D>(), from, to);
  }
  // The last tile of each axis overlaps the one before it.
  for (int64_t next_row = 0; next_row < to.rows; next_row += 4) {
    const int64_t row = std::min(next_row, to.rows - 4);
    for (int64_t next_column = 0; next_column < to.columns; next_column += kWidth) {
      const int64_t column = std::min(next_column, to.columns - kWidth);
      TransposeFour(d, &from(row, column), from.column_stride, &to(row, column), to.row_stride);
    }
  }
}
#endif

void TunedCopyMatrix(ConstMatrix from, MutableMatrix to) {
#if HWY_TARGET != HWY_SCALAR
  if (from.row_stride == 1 && to.rows >= 4 && to.columns >= 4)
    return TransposeMatrix(Floats(), from, to);
#endif
  reference::CopyMatrix(from, to);
}

// Lays the matrix out as panels of kTileColumns columns, each row after row.
void PackPanels(ConstMatrix b, float* packed) {
  const Floats d;
  for (int64_t first = 0; first < b.columns; first += kTileColumns) {
    const int64_t width = std::min(kTileColumns, b.columns - first);
    if (width == kTileColumns && b.column_stride == 1) {
      for (int64_t k = 0; k < b.rows; ++k) {
        hn::Store(hn::LoadU(d, &b(k, first)), d, packed + k * kTileColumns);
        hn::Store(hn::LoadU(d, &b(k, first) + kLanes), d, packed + k * kTileColumns + kLanes);
      }
    } else if (width == kLanes && b.column_stride == 1) {
      for (int64_t k = 0; k < b.rows; ++k)
        hn::Store(hn::LoadU(d, &b(k, first)), d, packed + k * kTileColumns);
    } else {
      if (width < kTileColumns) std::fill_n(packed, b.rows * kTileColumns, 0.0f);
      TunedCopyMatrix(b.Columns(first, width), {packed, b.rows, width, kTileColumns});
    }
    packed += b.rows * kTileColumns;
  }
}

// `a` has this column stride, and it and `sum` have at most a tile's size.
template <bool kBothHalves, int kStride>
HWY_NOINLINE void AddTile(float factor, const ConstMatrix& a, const float* panel,
                          const MutableMatrix& sum) {
  const Floats d;
  const float* rows[kTileRows];
  Vector left[kTileRows], right[kTileRows];
#pragma GCC unroll 8
  for (int r = 0; r < kTileRows; ++r) {
    rows[r] = &a(std::min<int64_t>(r, a.rows - 1), 0);
    left[r] = right[r] = hn::Zero(d);
  }
  for (int64_t k = 0, depth = a.columns; k < depth; ++k, panel += kTileColumns) {
    const Vector first = hn::Load(d, panel), second = hn::Load(d, panel + kLanes);
#pragma GCC unroll 8
    for (int r = 0; r < kTileRows; ++r) {
      const Vector value = hn::Set(d, rows[r][k * kStride]);
      left[r] = hn::MulAdd(value, first, left[r]);
      if constexpr (kBothHalves) right[r] = hn::MulAdd(value, second, right[r]);
    }
  }
  HWY_ALIGN float tile[kTileRows][kTileColumns];
#pragma GCC unroll 8
  for (int r = 0; r < kTileRows; ++r) {
    hn::Store(hn::Mul(left[r], hn::Set(d, factor)), d, tile[r]);
    hn::Store(hn::Mul(right[r], hn::Set(d, factor)), d, tile[r] + kLanes);
  }
  for (int64_t r = 0; r < sum.rows; ++r) {
    float* to = &sum(r, 0);
    int64_t c = 0;
    for (; c + kLanes <= sum.columns; c += kLanes)
      hn::StoreU(hn::Add(hn::LoadU(d, to + c), hn::Load(d, tile[r] + c)), d, to + c);
    for (; c < sum.columns; ++c) to[c] += tile[r][c];
  }
}

template <int kStride>
void AddStrip(float factor, ConstMatrix a, const float* packed, MutableMatrix sum) {
  for (int64_t c = 0; c < sum.columns; c += kTileColumns) {
    const int64_t width = std::min(kTileColumns, sum.columns - c);
    const auto add_tile = width > kLanes ? AddTile<true, kStride> : AddTile<false, kStride>;
    add_tile(factor, a, packed + c * a.columns, sum.Columns(c, width));
  }
}

void AddBlock(float factor, ConstMatrix a, const float* packed, MutableMatrix sum) {
  // A transposed matrix is gathered for several strips at once, so that whole cache lines are used.
  constexpr int kStrips = 8;
  float strips[kStrips][kBlockDepth * kTileRows];
  int64_t row = 0;
  while (a.row_stride == 1 && a.column_stride != 1 && sum.rows - row >= kTileRows) {
    const int64_t count = std::min<int64_t>(kStrips, (sum.rows - row) / kTileRows);
    for (int64_t k = 0; k < a.columns; ++k) {
      for (int64_t s = 0; s < count; ++s)
        std::memcpy(&strips[s][k * kTileRows], &a(row + s * kTileRows, k),
                    kTileRows * sizeof(float));
    }
    for (int64_t s = 0; s < count; ++s, row += kTileRows)
      AddStrip<kTileRows>(factor, {strips[s], kTileRows, a.columns, 1, kTileRows}, packed,
                          sum.Rows(row, kTileRows));
  }
  for (; row < sum.rows; row += kTileRows) {
    const int64_t rows = std::min<int64_t>(kTileRows, sum.rows - row);
    ConstMatrix part = a.Rows(row, rows);
    if (part.column_stride != 1) {
      TunedCopyMatrix(part, {strips[0], rows, part.columns});
      part = {strips[0], rows, part.columns};
    }
    AddStrip<1>(factor, part, packed, sum.Rows(row, rows));
  }
}

}  // namespace

void TunedAddProduct(float factor, ConstMatrix a, ConstMatrix b, MutableMatrix sum) {
  struct alignas(64) Line {
    float values[16];
  };
  // A depthwise layer takes thousands of products of one panel, which need no heap. The others'
  // memory is not thread_local, since MinGW frees such a variable before it runs its destructor.
  Line one_panel[kBlockDepth * kTileColumns / 16];
  std::unique_ptr<Line[]> block;
  if (sum.columns > kTileColumns)
    block = std::make_unique_for_overwrite<Line[]>(kBlockDepth * kBlockColumns / 16);
  auto* packed = reinterpret_cast<float*>(block ? block.get() : one_panel);
  for (int64_t c = 0; c < sum.columns; c += kBlockColumns) {
    const int64_t columns = std::min(kBlockColumns, sum.columns - c);
    for (int64_t k = 0; k < a.columns; k += kBlockDepth) {
      const int64_t depth = std::min(kBlockDepth, a.columns - k);
      PackPanels(b.Rows(k, depth).Columns(c, columns), packed);
      AddBlock(factor, a.Columns(k, depth), packed, sum.Columns(c, columns));
    }
  }
}

}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(TunedCopyMatrix);
HWY_EXPORT(TunedAddProduct);

void CopyMatrix(ConstMatrix from, MutableMatrix to) {
  HWY_DYNAMIC_DISPATCH(TunedCopyMatrix)(from, to);
}

void AddProduct(float factor, ConstMatrix a, ConstMatrix b, MutableMatrix sum) {
  // Packing and a whole tile would cost more than so few products.
  constexpr int64_t kMostPlainProducts = 128;
  if (sum.rows * sum.columns * a.columns <= kMostPlainProducts)
    return reference::AddProduct(factor, a, b, sum);
  HWY_DYNAMIC_DISPATCH(TunedAddProduct)(factor, a, b, sum);
}

}  // namespace tflq
#endif
