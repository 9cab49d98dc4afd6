#ifndef TFLQ_DATA_ELEMENTS_H_
#define TFLQ_DATA_ELEMENTS_H_

#include <cstdint>
#include <span>

#include "base/status.h"
#include "graph/types.h"

namespace tflq::data_io {

// Whether arrays of this type can be read, converted and written.
bool IsNumeric(DType type);

void SwapByteOrder(DType type, std::span<uint8_t> bytes);

// Fills `out`, which has its type and shape, from as many values of type `from`. A value that an
// integer or bool type cannot hold is an error.
absl::Status ConvertElements(DType from, std::span<const uint8_t> bytes, Array& out);

// Refuses NaN and +infinity. Attention masks use -infinity.
absl::Status CheckFinite(const Array& array);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_ELEMENTS_H_
