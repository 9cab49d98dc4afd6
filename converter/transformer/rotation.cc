#include "converter/transformer/rotation.h"

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "base/idle_threads.h"

namespace tflq {
namespace {

using FloatRow = Eigen::Map<Eigen::VectorXf>;
using ConstFloatRow = Eigen::Map<const Eigen::VectorXf>;

// In multiplications of a matrix product that take as long.
constexpr int64_t kWorkOfValue = 64;

// Without the factor that would make it orthogonal. `row` holds whole blocks.
void HadamardInBlocks(std::span<float> row, size_t block) {
  using Quad = Eigen::Map<Eigen::Array4f>;
  for (size_t half = 1; half < block; half *= 2) {
    for (size_t start = 0; start < row.size(); start += 2 * half) {
      size_t i = start;
      for (; i + 4 <= start + half; i += 4) {
        Quad first(&row[i]);
        Quad second(&row[i + half]);
        const Eigen::Array4f sum = first + second;
        second = first - second;
        first = sum;
      }
      for (; i < start + half; ++i) {
        const float first = row[i];
        row[i] += row[i + half];
        row[i + half] = first - row[i + half];
      }
    }
  }
}

}  // namespace

Rotation::Rotation(int32_t width, uint64_t seed, bool keeps_mean)
    : signs_(width), odd_part_(width >> std::countr_zero(static_cast<uint32_t>(width))) {
  std::mt19937_64 random(seed);
  const float size = 1 / std::sqrt(static_cast<float>(width));
  for (float& sign : signs_) sign = random() % 2 == 0 ? size : -size;
  for (int32_t i = 0; i < odd_part_; ++i) {
    const double angle = 2 * std::numbers::pi * i / odd_part_;
    hartley_.push_back(static_cast<float>(std::cos(angle) + std::sin(angle)));
  }
  if (!keeps_mean) return;

  std::vector<float> normal(width, 1);
  ApplyToRows(normal);
  FloatRow difference(normal.data(), width);
  difference.array() -= 1;
  // In a few narrow cases the ones are in their place already.
  if (difference.norm() < 1e-3f) return;
  difference.normalize();
  mirror_ = std::move(normal);
}

void Rotation::ApplyToRows(std::span<float> matrix) const {
  const int64_t rows = std::ssize(matrix) / width();
  SplitAmongIdleThreads(rows, kWorkOfValue * std::ssize(matrix), [&](int64_t first, int64_t end) {
    std::vector<float> scratch(width());
    for (int64_t at = first * width(); at < end * width(); at += width()) {
      Spread(matrix.subspan(at, width()), scratch);
      if (mirror_.empty()) continue;
      FloatRow row(&matrix[at], width());
      const ConstFloatRow normal(mirror_.data(), width());
      row -= 2 * row.dot(normal) * normal;
    }
  });
}

void Rotation::Spread(std::span<float> row, std::vector<float>& scratch) const {
  const int64_t block = width() / odd_part_;
  FloatRow(scratch.data(), width()) =
      FloatRow(row.data(), width()).cwiseProduct(ConstFloatRow(signs_.data(), width()));
  HadamardInBlocks(scratch, block);
  for (int64_t i = 0; i < odd_part_; ++i) {
    FloatRow sum(&row[i * block], block);
    sum.setZero();
    for (int64_t j = 0; j < odd_part_; ++j)
      sum += hartley_[i * j % odd_part_] * FloatRow(&scratch[j * block], block);
  }
}

}  // namespace tflq
