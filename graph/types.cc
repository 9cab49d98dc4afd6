#include "graph/types.h"

#include <algorithm>
#include <limits>

namespace tflq {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

constexpr TypeFacts kTypes[] = {
    {"float32", 32}, {"float16", 16},      {"int32", 32},     {"uint8", 8},      {"int64", 64},
    {"string", 0},   {"bool", 8},          {"int16", 16},     {"complex64", 64}, {"int8", 8},
    {"float64", 64}, {"complex128", 128},  {"uint64", 64},    {"resource", 32},  {"variant", 0},
    {"uint32", 32},  {"uint16", 16},       {"int4", 4},       {"bfloat16", 16},  {"int2", 2},
    {"uint4", 4},    {"float8_e4m3fn", 8}, {"float8_e5m2", 8}};

TypeFacts FactsOf(DType type) {
  const auto index = static_cast<uint8_t>(type);
  return index < std::size(kTypes) ? kTypes[index] : TypeFacts{"unknown type", 0};
}

}  // namespace

std::string_view TypeName(DType type) { return FactsOf(type).name; }
int TypeBits(DType type) { return FactsOf(type).bits; }
int64_t ByteSize(DType type, int64_t elements) {
  const int bits = TypeBits(type);
  return bits % 8 == 0 ? elements * (bits / 8) : (elements * bits + 7) / 8;
}

IntegerBounds BoundsOf(DType type) {
  const int bits = TypeBits(type);
  switch (type) {
    case DType::kInt2:
    case DType::kInt4:
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
      return {-(int64_t{1} << (bits - 1)), (int64_t{1} << (bits - 1)) - 1};
    case DType::kInt64:
      return {std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
    case DType::kUint4:
    case DType::kUint8:
    case DType::kUint16:
    case DType::kUint32:
      return {0, (int64_t{1} << bits) - 1};
    default:
      return {};
  }
}

int64_t NumElements(std::span<const int32_t> shape) {
  constexpr int64_t kMost = int64_t{1} << 56;
  int64_t count = 1;
  for (const int32_t extent : shape) {
    if (extent <= 0) return 0;
    // The product of two 32-bit numbers cannot overflow, which spares most shapes the division.
    count = count > INT32_MAX && count > kMost / extent ? kMost : std::min(count * extent, kMost);
  }
  return count;
}

std::string ShapeText(std::span<const int32_t> shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) {
    if (i > 0) text += ", ";
    text += std::to_string(shape[i]);
  }
  return text + "]";
}

void Array::Reset(DType new_type, const Shape& new_shape) {
  type = new_type;
  shape = new_shape;
  bytes.resize(ByteSize(type, NumElements(shape)));
}

}  // namespace tflq
