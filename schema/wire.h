#ifndef TFLQ_SCHEMA_WIRE_H_
#define TFLQ_SCHEMA_WIRE_H_

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

// What the files of this folder share. No other layer includes it.

namespace tflq {

static_assert(std::endian::native == std::endian::little, "constants are used in place");

// The metadata entry that marks a file whose constants follow the FlatBuffer.
inline constexpr std::string_view kBufferLocation = "buffer_location";

// Where a table's vtable keeps the field with this id.
constexpr flatbuffers::voffset_t FieldOffset(int id) {
  return static_cast<flatbuffers::voffset_t>(4 + 2 * id);
}

// The id of a field that is set at or past vtable position `end`.
inline std::optional<int> FieldSetFrom(const void* table, flatbuffers::voffset_t end) {
  const auto* fields = static_cast<const flatbuffers::Table*>(table);
  const int size = flatbuffers::ReadScalar<flatbuffers::voffset_t>(fields->GetVTable());
  for (int at = end; at + 2 <= size; at += 2) {
    if (fields->CheckField(static_cast<flatbuffers::voffset_t>(at))) return (at - 4) / 2;
  }
  return std::nullopt;
}

inline bool IsAligned(const Bytes& bytes, size_t alignment) {
  return reinterpret_cast<uintptr_t>(bytes.data()) % alignment == 0;
}

inline Bytes Aligned(const Bytes& bytes, size_t alignment) {
  if (IsAligned(bytes, alignment)) return bytes;
  return Bytes::Of(std::vector<uint8_t>(bytes.span().begin(), bytes.span().end()));
}

// A FlatBuffer lies in the first 2 GB of its file. Every table takes at least four bytes.
inline flatbuffers::Verifier VerifierFor(const Bytes& bytes) {
  const size_t size = std::min<size_t>(bytes.size(), (size_t{1} << 31) - 2);
  return flatbuffers::Verifier(bytes.data(), size, 64,
                               static_cast<flatbuffers::uoffset_t>(size / 4 + 64));
}

// Copies strings and lists out of a file. Tables may share them, so a small file could ask for
// any amount of memory; past the allowance every copy is empty and exhausted() is true.
class Copier {
 public:
  explicit Copier(size_t file_size) : left_((uint64_t{16} << 20) + uint64_t{8} * file_size) {}

  bool exhausted() const { return exhausted_; }

  bool Take(uint64_t bytes) {
    exhausted_ = exhausted_ || bytes > left_;
    if (!exhausted_) left_ -= bytes;
    return !exhausted_;
  }

  std::string Text(const flatbuffers::String* text) {
    return text != nullptr && Take(text->size()) ? text->str() : std::string();
  }

  // The verifier does not check that 8-byte elements are aligned, hence the memcpy.
  template <typename To, typename From>
  std::vector<To> List(const flatbuffers::Vector<From>* list) {
    if (list == nullptr || !Take(uint64_t{list->size()} * sizeof(To))) return {};
    std::vector<To> values(list->size());
    for (size_t i = 0; i < values.size(); ++i) {
      From value;
      std::memcpy(&value, list->Data() + i * sizeof(From), sizeof(From));
      values[i] = static_cast<To>(value);
    }
    return values;
  }

 private:
  uint64_t left_;
  bool exhausted_ = false;
};

// The tables of a list that may be absent.
template <typename T>
std::vector<const T*> Tables(const flatbuffers::Vector<flatbuffers::Offset<T>>* list) {
  std::vector<const T*> tables;
  for (flatbuffers::uoffset_t i = 0; list != nullptr && i < list->size(); ++i) {
    tables.push_back(list->Get(i));
  }
  return tables;
}

}  // namespace tflq

#endif  // TFLQ_SCHEMA_WIRE_H_
