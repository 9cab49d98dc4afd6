#include "runtime/ops/math/widened.h"

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "graph/constants.h"

namespace tflq::math {
namespace {

// A byte that is true for any value but 0.
struct Flag {
  uint8_t byte;
};
struct Half {
  uint16_t bits;
};
struct Bfloat {
  uint16_t bits;
};

template <typename T>
T Value(T number) {
  return number;
}
int Value(Flag flag) { return flag.byte != 0 ? 1 : 0; }
float Value(Half half) { return HalfToFloat(half.bits); }
float Value(Bfloat bfloat) { return std::bit_cast<float>(uint32_t{bfloat.bits} << 16); }

Bfloat ToBfloat(float value) {
  if (std::isnan(value)) return {0x7fc0};
  const auto bits = std::bit_cast<uint32_t>(value);
  return {static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16)};
}

template <typename To, typename From>
To Store(From value) {
  if constexpr (std::is_same_v<To, Flag>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, Half>) {
    return {FloatToHalf(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bfloat>) {
    return ToBfloat(static_cast<float>(value));
  } else {
    if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
      using Limits = std::numeric_limits<To>;
      if (value <= static_cast<From>(Limits::min())) return Limits::min();
      if (!(value < static_cast<From>(Limits::max()))) return Limits::max();
    }
    return static_cast<To>(value);
  }
}

template <typename Visit>
void WithElement(DType type, Visit visit) {
  switch (type) {
    case DType::kBool:
      return visit(Flag{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kUint16:
      return visit(uint16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kUint32:
      return visit(uint32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUint64:
      return visit(uint64_t{});
    case DType::kFloat16:
      return visit(Half{});
    case DType::kBfloat16:
      return visit(Bfloat{});
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    default:
      return;
  }
}

template <typename Wide>
void WidenTo(DType type, const void* from, std::span<Wide> to) {
  WithElement(type, [=]<typename T>(T) {
    const T* next = static_cast<const T*>(from);
    for (Wide& value : to) value = Store<Wide>(Value(*next++));
  });
}

template <typename Wide>
void NarrowFrom(std::span<const Wide> from, DType type, void* to) {
  WithElement(type, [=]<typename T>(T) {
    T* next = static_cast<T*>(to);
    for (const Wide value : from) *next++ = Store<T>(value);
  });
}

template <typename Wide>
void ConvertThrough(DType from_type, const void* from, DType to_type, void* to, size_t count) {
  Wide buffer[kWidenedChunk];
  for (size_t done = 0; done < count; done += kWidenedChunk) {
    const std::span values(buffer, std::min(kWidenedChunk, count - done));
    Widen(from_type, Advance(from, from_type, done), values);
    Narrow(values, to_type, Advance(to, to_type, done));
  }
}

}  // namespace

bool FitsInt64(DType type) {
  return type == DType::kBool || (TypeBits(type) >= 8 && BoundsOf(type).hi > 0);
}

bool FitsDouble(DType type) {
  return type == DType::kFloat32 || type == DType::kFloat16 || type == DType::kBfloat16 ||
         type == DType::kFloat64;
}

void Widen(DType type, const void* from, std::span<int64_t> to) { WidenTo(type, from, to); }
void Widen(DType type, const void* from, std::span<double> to) { WidenTo(type, from, to); }
void Narrow(std::span<const int64_t> from, DType type, void* to) { NarrowFrom(from, type, to); }
void Narrow(std::span<const double> from, DType type, void* to) { NarrowFrom(from, type, to); }

void Convert(DType from_type, const void* from, DType to_type, void* to, int64_t count) {
  if (FitsDouble(from_type) || (from_type == DType::kUint64 && FitsDouble(to_type))) {
    ConvertThrough<double>(from_type, from, to_type, to, count);
  } else {
    ConvertThrough<int64_t>(from_type, from, to_type, to, count);
  }
}

}  // namespace tflq::math
