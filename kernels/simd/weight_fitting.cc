// The matrix product, the transposition and the rounding loops with which weights are fitted.

#include <algorithm>
#include <memory>

#include "kernels/matrix.h"
#include "kernels/weight_rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/weight_fitting.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, RoundingPanel::kOutputMultiple>;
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

// From four values of each of kLanes rows to four rows of kLanes values.
HWY_INLINE void TransposeFour(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
  const Floats d;
  const auto load = [&](int row)
                        HWY_ATTR { return LoadBlocks(d, from + row * from_pitch, 4 * from_pitch); };
  const Vector a = load(0), b = load(1), c = load(2), e = load(3);
  const Vector low_ac = hn::InterleaveLower(d, a, c), low_be = hn::InterleaveLower(d, b, e);
  const Vector high_ac = hn::InterleaveUpper(d, a, c), high_be = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, low_ac, low_be), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low_ac, low_be), d, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(d, high_ac, high_be), d, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(d, high_ac, high_be), d, to + 3 * to_pitch);
}
#endif

void TunedCopyMatrix(ConstMatrix from, MutableMatrix to) {
#if HWY_TARGET != HWY_SCALAR
  if (from.row_stride == 1 && to.rows >= 4 && to.columns >= kLanes) {
    // The last tile of each axis overlaps the one before it.
    for (int64_t next_row = 0; next_row < to.rows; next_row += 4) {
      const int64_t row = std::min(next_row, to.rows - 4);
      for (int64_t next_column = 0; next_column < to.columns; next_column += kLanes) {
        const int64_t column = std::min(next_column, to.columns - kLanes);
        TransposeFour(&from(row, column), from.column_stride, &to(row, column), to.row_stride);
      }
    }
    return;
  }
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
    } else {
      if (width < kTileColumns) std::fill_n(packed, b.rows * kTileColumns, 0.0f);
      TunedCopyMatrix(b.Columns(first, width), {packed, b.rows, width, kTileColumns});
    }
    packed += b.rows * kTileColumns;
  }
}

// `a` has adjacent columns, and it and `sum` have at most a tile's size.
template <bool kBothHalves>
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
      const Vector value = hn::Set(d, rows[r][k]);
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

void AddBlock(float factor, ConstMatrix a, const float* packed, MutableMatrix sum) {
  float strip[kTileRows * kBlockDepth];
  for (int64_t row = 0; row < sum.rows; row += kTileRows) {
    const int64_t rows = std::min<int64_t>(kTileRows, sum.rows - row);
    ConstMatrix part = a.Rows(row, rows);
    if (part.column_stride != 1) {
      TunedCopyMatrix(part, {strip, rows, part.columns});
      part = {strip, rows, part.columns};
    }
    for (int64_t c = 0; c < sum.columns; c += kTileColumns) {
      const int64_t width = std::min(kTileColumns, sum.columns - c);
      const auto add_tile = width > kLanes ? AddTile<true> : AddTile<false>;
      add_tile(factor, part, packed + c * a.columns, sum.Rows(row, rows).Columns(c, width));
    }
  }
}

HWY_INLINE Vector NearestLevel(Vector steps, Range levels) {
  const Floats d;
  return hn::Round(hn::Min(hn::Max(steps, hn::Set(d, levels.lo)), hn::Set(d, levels.hi)));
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

void TunedAddRoundingErrors(std::span<const float> values, std::span<const float> importance,
                            std::span<const float> steps, Range levels, std::span<double> errors) {
  const Floats d;
  const size_t whole = values.size() / kLanes * kLanes;
  for (size_t s = 0; s < steps.size() && whole > 0; ++s) {
    const Vector step = hn::Set(d, steps[s]), inverse = hn::Set(d, 1 / steps[s]);
    Vector sum = hn::Zero(d);
    for (size_t i = 0; i < whole; i += kLanes) {
      const Vector value = hn::LoadU(d, &values[i]);
      const Vector error = hn::MulSub(NearestLevel(hn::Mul(value, inverse), levels), step, value);
      sum = hn::MulAdd(importance.empty() ? error : hn::Mul(error, hn::LoadU(d, &importance[i])),
                       error, sum);
    }
    errors[s] += hn::GetLane(hn::SumOfLanes(d, sum));
  }
  if (whole == values.size()) return;
  reference::AddRoundingErrors(values.subspan(whole),
                               importance.subspan(importance.empty() ? 0 : whole), steps, levels,
                               errors);
}

// Until its column is rounded, a row of `levels` holds what has been carried over to it.
void TunedRoundPanel(const RoundingPanel& shared_panel, MutableMatrix levels,
                     std::span<float> losses) {
  const Floats d;
  // A copy, since any float that is stored could otherwise change it.
  const RoundingPanel panel = shared_panel;
  for (int64_t o = 0; o < levels.columns; o += kLanes) {
    const Vector step = hn::LoadU(d, &panel.steps[o]), inverse = hn::Div(hn::Set(d, 1), step);
    for (int64_t j = 0; j < levels.rows; ++j)
      hn::StoreU(hn::LoadU(d, &panel.carried(j, o)), d, &levels(j, o));
    Vector loss = hn::Zero(d);
    for (int64_t j = levels.rows - 1; j >= 0; --j) {
      const float pivot = panel.factor(j, j);
      const Vector weight = hn::LoadU(d, &panel.weights(j, o));
      const Vector carried = hn::LoadU(d, &levels(j, o));
      const Vector aim = hn::NegMulAdd(carried, hn::Set(d, 1 / pivot), weight);
      const Vector level = NearestLevel(hn::Mul(aim, inverse), panel.levels);
      const Vector change = hn::MulSub(level, step, weight);
      const Vector term = hn::MulAdd(hn::Set(d, pivot), change, carried);
      loss = hn::MulAdd(term, term, loss);
      hn::StoreU(level, d, &levels(j, o));
      for (int64_t i = j - 1; i >= 0; --i) {
        float* at = &levels(i, o);
        hn::StoreU(hn::MulAdd(hn::Set(d, panel.factor(i, j)), change, hn::LoadU(d, at)), d, at);
      }
    }
    hn::StoreU(loss, d, &losses[o]);
  }
}

}  // namespace tflq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq {

HWY_EXPORT(TunedCopyMatrix);
HWY_EXPORT(TunedAddProduct);
HWY_EXPORT(TunedAddRoundingErrors);
HWY_EXPORT(TunedRoundPanel);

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

void AddRoundingErrors(std::span<const float> values, std::span<const float> importance,
                       std::span<const float> steps, Range levels, std::span<double> errors) {
  HWY_DYNAMIC_DISPATCH(TunedAddRoundingErrors)(values, importance, steps, levels, errors);
}

void RoundPanel(const RoundingPanel& panel, MutableMatrix levels, std::span<float> losses) {
  HWY_DYNAMIC_DISPATCH(TunedRoundPanel)(panel, levels, losses);
}

}  // namespace tflq
#endif
