#ifndef TFLQ_GRAPH_TYPES_H_
#define TFLQ_GRAPH_TYPES_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tflq {

// Element types, numbered as in the file format.
enum class DType : int8_t {
  kFloat32,
  kFloat16,
  kInt32,
  kUint8,
  kInt64,
  kString,
  kBool,
  kInt16,
  kComplex64,
  kInt8,
  kFloat64,
  kComplex128,
  kUint64,
  kResource,
  kVariant,
  kUint32,
  kUint16,
  kInt4,
  kBfloat16,
  kInt2,
  kUint4,
  kFloat8E4M3,
  kFloat8E5M2,
};

std::string_view TypeName(DType type);  // "float32"
// 0 for strings and variants, which have no fixed width. A resource is a 32-bit handle.
int TypeBits(DType type);
int64_t ByteSize(DType type, int64_t elements);

struct IntegerBounds {
  int64_t lo = 0;
  int64_t hi = 0;
};
// Of the signed integer types and of the unsigned ones up to 32 bits; {0, 0} for the rest.
IntegerBounds BoundsOf(DType type);

using Shape = std::vector<int32_t>;

// Saturates at 2^56, so that a hostile shape fails a limit where it would overflow.
int64_t NumElements(std::span<const int32_t> shape);
std::string ShapeText(std::span<const int32_t> shape);  // "[1, 224, 224, 3]"

// Values that own their memory: a model's input or output.
struct Array {
  DType type = DType::kFloat32;
  Shape shape;
  std::vector<uint8_t> bytes;

  // Keeps the allocation where it is large enough.
  void Reset(DType new_type, const Shape& new_shape);

  template <typename T>
  std::span<T> As() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

}  // namespace tflq

#endif  // TFLQ_GRAPH_TYPES_H_
