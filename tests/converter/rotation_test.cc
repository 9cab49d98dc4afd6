#include "converter/transformer/rotation.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "tests/support/expect.h"

namespace tflq::testing {
namespace {

std::vector<float> MatrixOf(const Rotation& rotation) {
  const size_t width = rotation.width();
  std::vector<float> matrix(width * width);
  for (size_t i = 0; i < width; ++i) matrix[i * width + i] = 1;
  rotation.ApplyToRows(matrix);
  return matrix;
}

TEST(Rotation, IsOrthogonalAtAnyWidth) {
  for (const int32_t width : {1, 2, 7, 12, 45, 64, 96}) {
    for (const bool keeps_mean : {false, true}) {
      const std::vector<float> matrix = MatrixOf(Rotation(width, 3, keeps_mean));
      for (size_t a = 0; a < matrix.size(); a += width) {
        for (size_t b = 0; b <= a; b += width) {
          const double product =
              std::inner_product(&matrix[a], &matrix[a] + width, &matrix[b], 0.0);
          ASSERT_NEAR(product, a == b ? 1 : 0, 1e-5) << width;
        }
      }
    }
  }
}

TEST(Rotation, SpreadsEveryChannel) {
  for (const int32_t width : {45, 64, 96}) {
    for (const float entry : MatrixOf(Rotation(width, 3))) ASSERT_LE(entry * entry, 2.001 / width);
  }
}

TEST(Rotation, CanLeaveTheOnesInPlace) {
  for (const int32_t width : {4, 45, 96}) {
    std::vector<float> ones(width, 1);
    Rotation(width, 3, /*keeps_mean=*/true).ApplyToRows(ones);
    for (const float one : ones) ASSERT_NEAR(one, 1, 1e-5);
  }
}

}  // namespace
}  // namespace tflq::testing
