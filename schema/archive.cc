#include "schema/archive.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>

namespace tflq {
namespace {

constexpr uint32_t kEndSignature = 0x06054b50;
constexpr uint32_t kEntrySignature = 0x02014b50;
constexpr uint32_t kZip64LocatorSignature = 0x07064b50;
constexpr size_t kEndSize = 22;
constexpr size_t kEntrySize = 46;
constexpr size_t kZip64LocatorSize = 20;
constexpr size_t kLongestComment = 65535;

template <typename T>
T Load(std::span<const uint8_t> bytes, size_t at) {
  T value;
  std::memcpy(&value, bytes.data() + at, sizeof(T));
  return value;
}

// The position of the end record. Its comment reaches to the end of the bytes, or to padding.
std::optional<size_t> FindEndRecord(std::span<const uint8_t> bytes) {
  size_t content = bytes.size();
  while (content > 0 && bytes.size() - content < kLongestComment && bytes[content - 1] == 0) {
    --content;
  }
  for (size_t back = kEndSize; back <= std::min(bytes.size(), kEndSize + kLongestComment); ++back) {
    const size_t at = bytes.size() - back;
    if (Load<uint32_t>(bytes, at) != kEndSignature) continue;
    const size_t end = at + kEndSize + Load<uint16_t>(bytes, at + 20);
    if (end >= content && end <= bytes.size()) return at;
  }
  return std::nullopt;
}

struct Directory {
  // The positions of the fields that hold offsets.
  std::vector<size_t> offset_fields;
  // The archive's first byte, and the offset by which the archive knows it.
  size_t start = 0;
  uint32_t origin = 0;
};

absl::StatusOr<Directory> ReadDirectory(std::span<const uint8_t> bytes, size_t end) {
  if (end >= kZip64LocatorSize &&
      Load<uint32_t>(bytes, end - kZip64LocatorSize) == kZip64LocatorSignature) {
    return Unsupported("the archive after the model is in zip64 form; pack it as a plain zip");
  }
  constexpr std::string_view kDamaged = "the zip archive after the model is damaged";
  const auto size = Load<uint32_t>(bytes, end + 12);
  const auto offset = Load<uint32_t>(bytes, end + 16);
  TFLQ_ENSURE(size <= end, kDamaged);
  Directory directory{.offset_fields = {end + 16}, .origin = offset};
  for (size_t at = end - size; at != end;) {
    TFLQ_ENSURE(at + kEntrySize <= end && Load<uint32_t>(bytes, at) == kEntrySignature, kDamaged);
    const auto member = Load<uint32_t>(bytes, at + 42);
    TFLQ_ENSURE(member < offset, kDamaged);
    directory.offset_fields.push_back(at + 42);
    directory.origin = std::min(directory.origin, member);
    // A name, an extra field and a comment follow.
    at += kEntrySize + Load<uint16_t>(bytes, at + 28) + Load<uint16_t>(bytes, at + 30) +
          Load<uint16_t>(bytes, at + 32);
  }
  TFLQ_ENSURE(offset - directory.origin <= end - size, kDamaged);
  directory.start = end - size - (offset - directory.origin);
  return directory;
}

}  // namespace

absl::StatusOr<AppendedArchive> FindArchive(const Bytes& file, size_t from) {
  const Bytes tail = file.Slice(from, file.size() - from);
  const std::optional<size_t> end = FindEndRecord(tail.span());
  if (!end) return AppendedArchive();
  TFLQ_ASSIGN_OR_RETURN(const Directory directory, ReadDirectory(tail.span(), *end));
  return AppendedArchive{tail.Slice(directory.start, tail.size() - directory.start),
                         directory.origin};
}

absl::StatusOr<Bytes> MoveArchive(const AppendedArchive& archive, uint64_t position) {
  const std::span<const uint8_t> bytes = archive.data.span();
  const std::optional<size_t> end = FindEndRecord(bytes);
  TFLQ_ENSURE(end.has_value(), "the bytes to append to the model are not a zip archive");
  TFLQ_ASSIGN_OR_RETURN(const Directory directory, ReadDirectory(bytes, *end));
  // Where offsets from the start of the file do not fit, readers also take them from the archive's.
  if (position + bytes.size() >= std::numeric_limits<uint32_t>::max()) position = 0;
  std::vector<uint8_t> moved(bytes.begin(), bytes.end());
  for (const size_t field : directory.offset_fields) {
    const auto offset = static_cast<uint32_t>(Load<uint32_t>(bytes, field) - directory.origin +
                                              directory.start + position);
    std::memcpy(&moved[field], &offset, sizeof(offset));
  }
  return Bytes::Of(std::move(moved));
}

}  // namespace tflq
