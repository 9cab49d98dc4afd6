#include "data/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "data/byte_source.h"
#include "graph/constants.h"

namespace tflq::data_io {
namespace {

bool IsComplex(DType type) { return type == DType::kComplex64 || type == DType::kComplex128; }

// The type of a complex number's parts; any other type itself.
DType PartType(DType type) {
  if (!IsComplex(type)) return type;
  return type == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

bool IsFloat(DType type) {
  return type == DType::kFloat32 || type == DType::kFloat64 || type == DType::kFloat16;
}

template <typename T>
auto Loader(std::span<const uint8_t> bytes) {
  return [bytes](size_t i) { return LoadAt<T>(bytes, i * sizeof(T)); };
}

// Calls body(load), where load(i) gives element i of a real type as a C++ number.
template <typename Body>
absl::Status WithLoader(DType type, std::span<const uint8_t> bytes, const Body& body) {
  switch (type) {
    case DType::kFloat32:
      return body(Loader<float>(bytes));
    case DType::kFloat64:
      return body(Loader<double>(bytes));
    case DType::kFloat16:
      return body([bytes](size_t i) { return HalfToFloat(LoadAt<uint16_t>(bytes, 2 * i)); });
    case DType::kBfloat16:
      return body([bytes](size_t i) {
        return std::bit_cast<float>(uint32_t{LoadAt<uint16_t>(bytes, 2 * i)} << 16);
      });
    case DType::kBool:
      return body([bytes](size_t i) { return bytes[i] != 0 ? 1 : 0; });
    case DType::kInt8:
      return body(Loader<int8_t>(bytes));
    case DType::kUint8:
      return body(Loader<uint8_t>(bytes));
    case DType::kInt16:
      return body(Loader<int16_t>(bytes));
    case DType::kUint16:
      return body(Loader<uint16_t>(bytes));
    case DType::kInt32:
      return body(Loader<int32_t>(bytes));
    case DType::kUint32:
      return body(Loader<uint32_t>(bytes));
    case DType::kInt64:
      return body(Loader<int64_t>(bytes));
    case DType::kUint64:
      return body(Loader<uint64_t>(bytes));
    default:
      return Unsupported("values of type ", TypeName(type), " are not supported");
  }
}

struct WholeRange {
  int64_t lo = 0;
  uint64_t hi = 0;
};

WholeRange RangeOf(DType type) {
  if (type == DType::kBool) return {0, 1};
  if (type == DType::kUint64) return {0, std::numeric_limits<uint64_t>::max()};
  return {BoundsOf(type).lo, static_cast<uint64_t>(BoundsOf(type).hi)};
}

template <typename T>
bool Holds(WholeRange range, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    // hi + 1 is a power of two, which a double holds exactly.
    return value == std::trunc(value) && value >= static_cast<double>(range.lo) &&
           value < static_cast<double>(range.hi) + 1;
  } else {
    return std::cmp_greater_equal(value, range.lo) && std::cmp_less_equal(value, range.hi);
  }
}

template <typename Load>
absl::Status StoreIntegers(const Load& load, Array& out) {
  const WholeRange range = RangeOf(out.type);
  const size_t width = TypeBits(out.type) / 8;
  for (size_t i = 0; i < out.bytes.size() / width; ++i) {
    const auto value = load(i);
    TFLQ_ENSURE(Holds(range, value), "the value ", value, " (element ", i, ") does not fit ",
                TypeName(out.type));
    const auto bits = std::signbit(value) ? static_cast<uint64_t>(static_cast<int64_t>(value))
                                          : static_cast<uint64_t>(value);
    std::memcpy(&out.bytes[i * width], &bits, width);
  }
  return absl::OkStatus();
}

template <typename Load>
void StoreFloats(const Load& load, DType type, Array& out) {
  if (type == DType::kFloat32) {
    const std::span<float> values = out.As<float>();
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(load(i));
  } else if (type == DType::kFloat64) {
    const std::span<double> values = out.As<double>();
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(load(i));
  } else {
    const std::span<uint16_t> values = out.As<uint16_t>();
    for (size_t i = 0; i < values.size(); ++i) values[i] = FloatToHalf(static_cast<float>(load(i)));
  }
}

// Has no branch, so that it is vectorized.
bool AllBelowInfinity(std::span<const float> values) {
  int32_t all = -1;
  for (const float value : values) all &= value < std::numeric_limits<float>::infinity() ? -1 : 0;
  return all != 0;
}

}  // namespace

bool IsNumeric(DType type) {
  return IsFloat(PartType(type)) || (TypeBits(type) >= 8 && RangeOf(type).hi > 0);
}

void SwapByteOrder(DType type, std::span<uint8_t> bytes) {
  const size_t width = TypeBits(PartType(type)) / 8;
  for (size_t at = 0; at + width <= bytes.size(); at += width) {
    std::ranges::reverse(bytes.subspan(at, width));
  }
}

absl::Status ConvertElements(DType from, std::span<const uint8_t> bytes, Array& out) {
  TFLQ_ENSURE(IsComplex(from) == IsComplex(out.type), TypeName(from), " values cannot become ",
              TypeName(out.type));
  const DType to = PartType(out.type);
  return WithLoader(PartType(from), bytes, [&](const auto& load) {
    if (!IsFloat(to)) return StoreIntegers(load, out);
    StoreFloats(load, to, out);
    return absl::OkStatus();
  });
}

absl::Status CheckFinite(const Array& array) {
  const DType type = PartType(array.type);
  if (!IsFloat(type)) return absl::OkStatus();
  if (type == DType::kFloat32 && AllBelowInfinity(array.As<float>())) return absl::OkStatus();
  const size_t count = array.bytes.size() / (TypeBits(type) / 8);
  return WithLoader(type, array.bytes, [&](const auto& load) {
    for (size_t i = 0; i < count; ++i) {
      const auto value = static_cast<double>(load(i));
      TFLQ_ENSURE(!std::isnan(value), "element ", i, " is NaN");
      TFLQ_ENSURE(value <= std::numeric_limits<double>::max(), "element ", i, " is infinite as ",
                  TypeName(type));
    }
    return absl::OkStatus();
  });
}

}  // namespace tflq::data_io
