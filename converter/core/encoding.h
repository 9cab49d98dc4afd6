#ifndef TFLQ_CONVERTER_CORE_ENCODING_H_
#define TFLQ_CONVERTER_CORE_ENCODING_H_

#include <optional>
#include <span>

#include "base/range.h"
#include "graph/model.h"

namespace tflq {

// How the values on an edge are stored.
struct Encoding {
  DType type = DType::kFloat32;
  Affine params;

  bool is_float() const { return type == DType::kFloat32; }
  friend bool operator==(const Encoding&, const Encoding&) = default;
};

// Covers a finite range, with zero exact. Int16 is always symmetric.
Encoding EncodingFor(Range range, DType type, bool symmetric = false);

// The real values that an encoding can hold.
Range RangeOf(const Encoding& encoding);

// Int8 and uint8 hold the same values, 128 apart.
Encoding AsInt8(Encoding encoding);
Encoding AsUint8(Encoding encoding);

// What training fixed for a tensor, where that is one int8 or int16 scale.
std::optional<Encoding> TrainedEncoding(const Tensor& tensor);

// A model's own QUANTIZE may lead to a type that no kernel writes, or lack a scale.
bool CanEncode(const Encoding& encoding);
// Rounds and saturates.
Bytes Encode(std::span<const float> values, const Encoding& encoding);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_ENCODING_H_
