#ifndef TFLQ_DATA_BYTE_SOURCE_H_
#define TFLQ_DATA_BYTE_SOURCE_H_

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/status.h"

namespace tflq::data_io {

// Bytes that any thread may read at any offset. Errors leave it to the caller to name the file.
class ByteSource {
 public:
  // Is only asked for stretches that are in bounds and not empty.
  using Reader = std::function<absl::Status(int64_t offset, std::span<uint8_t> out)>;
  ByteSource(int64_t size, Reader reader) : size_(size), reader_(std::move(reader)) {}

  int64_t size() const { return size_; }
  // Fails unless all of `out` can be filled.
  absl::Status ReadAt(int64_t offset, std::span<uint8_t> out) const;
  absl::StatusOr<std::vector<uint8_t>> Read(int64_t offset, int64_t length) const;
  // The first `length` bytes, or all if there are fewer.
  absl::StatusOr<std::vector<uint8_t>> Peek(int64_t length) const;

 private:
  int64_t size_;
  Reader reader_;
};

using BytesPtr = std::shared_ptr<const ByteSource>;
using FilePtr = std::shared_ptr<std::FILE>;
using FileOpener = std::function<absl::StatusOr<BytesPtr>(const std::string& path)>;

// The size of the pieces in which long stretches are read: well inside a core's own cache.
inline constexpr int64_t kChunkBytes = int64_t{256} << 10;
// What one unpacked or rearranged file may hold in memory.
inline constexpr int64_t kResidentBytes = int64_t{16} << 20;

absl::StatusOr<BytesPtr> OpenFile(const std::string& path);
BytesPtr MemoryBytes(std::vector<uint8_t> bytes);
BytesPtr SourceOfBytes(const Bytes& bytes);
absl::StatusOr<BytesPtr> SliceBytes(BytesPtr source, int64_t offset, int64_t length);
// A file in TMPDIR that goes away when it is closed.
absl::StatusOr<FilePtr> CreateNamelessFile();
absl::StatusOr<BytesPtr> WrittenBytes(FilePtr file);

// Calls `take` with each piece of kChunkBytes in turn.
absl::Status ForEachChunk(const ByteSource& source,
                          const std::function<absl::Status(std::span<const uint8_t>)>& take);

// Collects bytes: in memory up to kResidentBytes, and beyond that in a nameless file.
class Spool {
 public:
  absl::Status Append(std::span<const uint8_t> bytes);
  int64_t size() const { return size_; }
  absl::StatusOr<BytesPtr> Finish() &&;

 private:
  std::vector<uint8_t> memory_;
  FilePtr file_;
  int64_t size_ = 0;
};

// Reads a ByteSource as fread and fseek would, for the callbacks of C libraries.
struct Cursor {
  BytesPtr source;
  int64_t position = 0;

  // The number of bytes read, which is 0 at the end and after an error.
  int64_t Read(void* out, int64_t length);
  // The new position, or -1.
  int64_t Seek(int64_t offset, int whence);
  static Cursor& Of(void* handle) { return *static_cast<Cursor*>(handle); }
};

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
