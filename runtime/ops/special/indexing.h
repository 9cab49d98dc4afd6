#ifndef TFLQ_RUNTIME_OPS_SPECIAL_INDEXING_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_INDEXING_H_

#include <utility>
#include <vector>

#include "runtime/kernel.h"

namespace tflq::special {

using Index = std::vector<int64_t>;

// Calls visit(flat position, index) for each element of a shape, in row-major order.
template <typename Visit>
void ForEachIndex(const Shape& shape, const Visit& visit) {
  Index index(shape.size());
  for (int64_t flat = 0, count = NumElements(shape); flat < count; ++flat) {
    visit(flat, std::as_const(index));
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

// -1 for an index outside the shape.
inline int64_t FlatPosition(const Shape& shape, const Index& index) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis]) return -1;
    flat = flat * shape[axis] + index[axis];
  }
  return flat;
}

// Fails for types whose elements are not whole bytes.
inline absl::StatusOr<int64_t> ElementBytes(DType type) {
  const int bits = TypeBits(type);
  if (bits < 8) return Unsupported("it has no kernel for ", TypeName(type));
  return bits / 8;
}

// The shape without its first `axes` axes.
inline Shape Inner(const Shape& shape, int axes) { return {shape.begin() + axes, shape.end()}; }

}  // namespace tflq::special

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_INDEXING_H_
