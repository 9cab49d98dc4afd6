#include "graph/sparsity.h"

#include <algorithm>
#include <numeric>

// A sparse tensor is a tree with one level for each axis, and one more for each axis that is cut
// into blocks. A dense level has every child; a compressed one lists those that it has.

namespace tflq {
namespace {

constexpr std::string_view kMismatch = "its sparse layout does not fit its shape";

struct Level {
  int64_t extent = 1;
  // In the dense tensor.
  int64_t stride = 1;
};

absl::StatusOr<std::vector<Level>> LevelsOf(const Sparsity& sparsity, const Shape& shape) {
  const size_t rank = shape.size();
  const std::vector<int32_t>& order = sparsity.traversal_order;
  TFLQ_ENSURE(NumElements(shape) > 0 && NumElements(shape) < (int64_t{1} << 48) &&
                  sparsity.block_map.size() <= rank &&
                  order.size() == rank + sparsity.block_map.size() &&
                  order.size() == sparsity.dimensions.size(),
              kMismatch);
  std::vector<int32_t> each(order.size());
  std::iota(each.begin(), each.end(), 0);
  TFLQ_ENSURE(std::is_permutation(order.begin(), order.end(), each.begin()), kMismatch);

  std::vector<Level> axes(order.size());
  int64_t stride = 1;
  for (size_t axis = rank; axis-- > 0; stride *= shape[axis]) axes[axis] = {shape[axis], stride};
  std::vector<Level> levels(order.size());
  for (size_t level = order.size(); level-- > 0;) {
    if (order[level] < rank) continue;
    const int32_t axis = sparsity.block_map[order[level] - rank];
    const int32_t block = sparsity.dimensions[level].dense_size;
    TFLQ_ENSURE(axis >= 0 && axis < rank && block > 0 && axes[axis].extent % block == 0, kMismatch);
    axes[order[level]] = {block, axes[axis].stride};
    axes[axis] = {axes[axis].extent / block, axes[axis].stride * block};
  }
  for (size_t level = 0; level < order.size(); ++level) levels[level] = axes[order[level]];
  return levels;
}

struct Walk {
  const Sparsity& sparsity;
  std::vector<Level> levels;
  const std::function<void(int64_t, int64_t)>& visit;

  void Descend(size_t depth, int64_t position, int64_t dense) const {
    if (depth == levels.size()) return visit(position, dense);
    const auto [extent, stride] = levels[depth];
    const SparseDimension& level = sparsity.dimensions[depth];
    if (level.compressed) {
      for (int32_t i = level.segments[position]; i < level.segments[position + 1]; ++i) {
        Descend(depth + 1, i, dense + level.indices[i] * stride);
      }
    } else {
      for (int64_t i = 0; i < extent; ++i) {
        Descend(depth + 1, position * extent + i, dense + i * stride);
      }
    }
  }
};

}  // namespace

absl::StatusOr<int64_t> CountStoredValues(const Sparsity& sparsity, const Shape& shape) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Level> levels, LevelsOf(sparsity, shape));
  int64_t count = 1;
  for (size_t depth = 0; depth < levels.size(); ++depth) {
    const SparseDimension& level = sparsity.dimensions[depth];
    const int64_t extent = levels[depth].extent;
    if (!level.compressed) {
      TFLQ_ENSURE(level.dense_size == extent, kMismatch);
      count *= extent;
      continue;
    }
    TFLQ_ENSURE(level.segments.size() == count + 1 && level.segments.front() == 0 &&
                    level.segments.back() == level.indices.size() &&
                    level.indices.size() <= count * extent &&
                    std::is_sorted(level.segments.begin(), level.segments.end()),
                kMismatch);
    for (const int32_t index : level.indices) TFLQ_ENSURE(index >= 0 && index < extent, kMismatch);
    count = level.segments.back();
  }
  return count;
}

void ForEachStoredValue(const Sparsity& sparsity, const Shape& shape,
                        const std::function<void(int64_t, int64_t)>& visit) {
  absl::StatusOr<std::vector<Level>> levels = LevelsOf(sparsity, shape);
  if (levels.ok()) Walk{sparsity, *std::move(levels), visit}.Descend(0, 0, 0);
}

}  // namespace tflq
