#ifndef TFLQ_DATA_BYTE_SOURCE_H_
#define TFLQ_DATA_BYTE_SOURCE_H_

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace tflq::data_io {

// Bytes that any thread may read at any offset. Errors leave it to the caller to name the file.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual int64_t size() const = 0;
  // Fails unless all of `out` can be filled.
  absl::Status ReadAt(int64_t offset, std::span<uint8_t> out) const;
  absl::StatusOr<std::vector<uint8_t>> Read(int64_t offset, int64_t length) const;

 private:
  virtual absl::Status ReadInBounds(int64_t offset, std::span<uint8_t> out) const = 0;
};

using BytesPtr = std::shared_ptr<const ByteSource>;

// The size of the pieces in which long stretches are read: well inside a core's own cache.
inline constexpr int64_t kChunkBytes = int64_t{256} << 10;
// What one unpacked or rearranged file may hold in memory.
inline constexpr int64_t kResidentBytes = int64_t{16} << 20;

absl::StatusOr<BytesPtr> OpenFile(const std::string& path);
BytesPtr MemoryBytes(std::vector<uint8_t> bytes);
absl::StatusOr<BytesPtr> SliceBytes(BytesPtr source, int64_t offset, int64_t length);

// Collects bytes: in memory up to kResidentBytes, and beyond that in a nameless temporary file.
class Spool {
 public:
  Spool();
  ~Spool();

  absl::Status Append(std::span<const uint8_t> bytes);
  int64_t size() const { return size_; }
  BytesPtr Finish() &&;

 private:
  class File;
  std::vector<uint8_t> memory_;
  std::shared_ptr<File> file_;
  int64_t size_ = 0;
};

absl::Status ReadFromDescriptor(int descriptor, int64_t offset, std::span<uint8_t> out);
absl::Status WriteToDescriptor(int descriptor, int64_t offset, std::span<const uint8_t> bytes);

// The caller has checked the bounds. Like the model format, this needs a little-endian machine.
template <typename T>
T LoadAt(std::span<const uint8_t> bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

inline std::string_view AsText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline std::span<const uint8_t> AsBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// Names the file or sample in a failed result.
template <typename T>
absl::StatusOr<T> Named(absl::StatusOr<T> result, std::string_view name) {
  if (!result.ok()) return Annotate(result.status(), name);
  return result;
}

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_BYTE_SOURCE_H_
