#ifndef TFLQ_GRAPH_CONSTANTS_H_
#define TFLQ_GRAPH_CONSTANTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "base/status.h"
#include "graph/model.h"

namespace tflq {

float HalfToFloat(uint16_t bits);
// Rounds to nearest, ties to even; beyond 65504 it gives infinity.
uint16_t FloatToHalf(float value);

// Sub-byte values (int4, uint4, int2), one to a byte and back.
std::vector<int8_t> UnpackSubByte(DType type, std::span<const uint8_t> packed, int64_t count);
std::vector<uint8_t> PackSubByte(DType type, std::span<const int8_t> values);

// The bytes of a sparse constant, laid out densely in the same element type.
absl::StatusOr<Bytes> Densify(const Tensor& tensor);

// A constant's real values, whatever its stored form: narrow float, sparse, affine or blockwise.
absl::StatusOr<std::vector<float>> RealValues(const Subgraph& graph, const Tensor& tensor);

}  // namespace tflq

#endif  // TFLQ_GRAPH_CONSTANTS_H_
