#include "kernels/matrix.h"

#include <cmath>

namespace tflq {
namespace {

// Each routine here halves its matrix, which leaves nearly all the work to AddProduct. Source:
// Gustavson (1997), "Recursion leads to automatic variable blocking". Up to this size, plain loops
// are faster.
constexpr int64_t kLargestUnsplit = 4;

// Solves the rows of a triangular system in the given direction.
void Substitute(ConstMatrix triangle, bool downwards, MutableMatrix sides) {
  const int64_t size = triangle.rows;
  if (size > kLargestUnsplit) {
    const int64_t early_rows = size / 2, late_rows = size - early_rows;
    const int64_t early = downwards ? 0 : late_rows, late = downwards ? early_rows : 0;
    Substitute(triangle.Square(early, early_rows), downwards, sides.Rows(early, early_rows));
    AddProduct(-1, triangle.Rows(late, late_rows).Columns(early, early_rows),
               sides.Rows(early, early_rows), sides.Rows(late, late_rows));
    return Substitute(triangle.Square(late, late_rows), downwards, sides.Rows(late, late_rows));
  }
  const auto row_of = [&](int64_t step) { return downwards ? step : size - 1 - step; };
  for (int64_t step = 0; step < size; ++step) {
    const int64_t row = row_of(step);
    float* values = &sides(row, 0);
    for (int64_t earlier = 0; earlier < step; ++earlier) {
      const float factor = triangle(row, row_of(earlier));
      const float* known = &sides(row_of(earlier), 0);
      for (int64_t c = 0; c < sides.columns; ++c) values[c] -= factor * known[c];
    }
    const float inverse = 1 / triangle(row, row);
    for (int64_t c = 0; c < sides.columns; ++c) values[c] *= inverse;
  }
}

// Subtracts a'a from at least the upper triangle.
void SubtractSquare(ConstMatrix a, MutableMatrix from) {
  constexpr int64_t kLargestWhole = 64;
  const int64_t size = from.rows, half = size / 2;
  if (size <= kLargestWhole) return AddProduct(-1, a.Transposed(), a, from);
  const ConstMatrix left = a.Columns(0, half), right = a.Columns(half, size - half);
  SubtractSquare(left, from.Square(0, half));
  AddProduct(-1, left.Transposed(), right, from.Rows(0, half).Columns(half, size - half));
  SubtractSquare(right, from.Square(half, size - half));
}

}  // namespace

void SolveUpper(ConstMatrix upper, MutableMatrix sides) { Substitute(upper, false, sides); }

void SolveTransposedUpper(ConstMatrix upper, MutableMatrix sides) {
  Substitute(upper.Transposed(), true, sides);
}

bool FactorCholesky(MutableMatrix matrix) {
  const int64_t size = matrix.rows, half = size / 2;
  if (size == 0) return true;
  if (size == 1) return std::isnormal(matrix(0, 0) = std::sqrt(matrix(0, 0)));
  const MutableMatrix corner = matrix.Rows(0, half).Columns(half, size - half);
  if (!FactorCholesky(matrix.Square(0, half))) return false;
  SolveTransposedUpper(matrix.Square(0, half), corner);
  SubtractSquare(corner, matrix.Square(half, size - half));
  return FactorCholesky(matrix.Square(half, size - half));
}

}  // namespace tflq
