#ifndef TFLQ_KERNELS_MATRIX_H_
#define TFLQ_KERNELS_MATRIX_H_

#include <cstdint>
#include <type_traits>
#include <vector>

namespace tflq {

// A view of a matrix. Strides are in elements.
template <typename T>
struct MatrixView {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = columns;
  int64_t column_stride = 1;

  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  MatrixView Rows(int64_t first, int64_t count) const {
    return {data + first * row_stride, count, columns, row_stride, column_stride};
  }
  MatrixView Columns(int64_t first, int64_t count) const {
    return {data + first * column_stride, rows, count, row_stride, column_stride};
  }
  // The square block on the diagonal.
  MatrixView Square(int64_t first, int64_t count) const {
    return Rows(first, count).Columns(first, count);
  }
  MatrixView Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  // NOLINTNEXTLINE(google-explicit-constructor): as a pointer converts to a pointer to const.
  operator MatrixView<const T>() const requires(!std::is_const_v<T>) {
    return {data, rows, columns, row_stride, column_stride};
  }
};
using ConstMatrix = MatrixView<const float>;
// Every function that writes to one needs a column stride of 1.
using MutableMatrix = MatrixView<float>;

// Row-major, and zero at first.
class Matrix {
 public:
  Matrix() = default;
  Matrix(int64_t rows, int64_t columns) : values_(rows * columns), rows_(rows), columns_(columns) {}

  bool empty() const { return values_.empty(); }
  std::vector<float>& values() { return values_; }
  const std::vector<float>& values() const { return values_; }
  MutableMatrix view() { return {values_.data(), rows_, columns_}; }
  ConstMatrix view() const { return {values_.data(), rows_, columns_}; }
  float& operator()(int64_t row, int64_t column) { return values_[row * columns_ + column]; }
  const float& operator()(int64_t row, int64_t column) const {
    return values_[row * columns_ + column];
  }

 private:
  std::vector<float> values_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

// The matrices have the same shape and share no memory. It is tuned for a transposed `from`.
void CopyMatrix(ConstMatrix from, MutableMatrix to);

// sum += factor * a * b. The sum shares no memory with the others.
void AddProduct(float factor, ConstMatrix a, ConstMatrix b, MutableMatrix sum);

// Cholesky's factorization. It reads the upper triangle of a symmetric H, and writes there the
// upper triangular U with U'U = H. What lies below the diagonal is left with any values. Returns
// false unless H is positive definite.
bool FactorCholesky(MutableMatrix matrix);

// Replace B by the X with U X = B, or with U'X = B. They read only the upper triangle of U.
void SolveUpper(ConstMatrix upper, MutableMatrix sides);
void SolveTransposedUpper(ConstMatrix upper, MutableMatrix sides);

namespace reference {

void CopyMatrix(ConstMatrix from, MutableMatrix to);
void AddProduct(float factor, ConstMatrix a, ConstMatrix b, MutableMatrix sum);

}  // namespace reference

}  // namespace tflq

#endif  // TFLQ_KERNELS_MATRIX_H_
