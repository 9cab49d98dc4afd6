#include "data/byte_source.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/system/files.h"

namespace tflq::data_io {
namespace {

absl::Status SystemError(std::string_view action) {
  const int number = errno;
  const std::string message = Cat(action, ": ", std::generic_category().message(number));
  return number == ENOENT ? absl::NotFoundError(message) : absl::UnavailableError(message);
}

absl::Status CannotSpool() {
  return SystemError(
      Cat("cannot write a temporary file (", sys::kTemporaryFolderVariable, " sets its folder)"));
}

absl::Status CheckBounds(int64_t offset, int64_t length, int64_t size) {
  TFLQ_ENSURE(offset >= 0 && length >= 0 && offset <= size && length <= size - offset,
              "the file is cut off or damaged");
  return absl::OkStatus();
}

BytesPtr FileBytes(FilePtr file, int64_t size) {
  return std::make_shared<ByteSource>(size, [file](int64_t offset, std::span<uint8_t> out) {
    while (!out.empty()) {
      const int64_t got = sys::ReadAt(file.get(), offset, out);
      if (got < 0) return SystemError("cannot read");
      TFLQ_ENSURE(got > 0, "the file became shorter while it was read");
      offset += got;
      out = out.subspan(got);
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status ByteSource::ReadAt(int64_t offset, std::span<uint8_t> out) const {
  TFLQ_RETURN_IF_ERROR(CheckBounds(offset, std::ssize(out), size()));
  return out.empty() ? absl::OkStatus() : reader_(offset, out);
}

absl::StatusOr<std::vector<uint8_t>> ByteSource::Read(int64_t offset, int64_t length) const {
  TFLQ_RETURN_IF_ERROR(CheckBounds(offset, length, size()));
  std::vector<uint8_t> bytes(length);
  TFLQ_RETURN_IF_ERROR(ReadAt(offset, bytes));
  return bytes;
}

absl::StatusOr<std::vector<uint8_t>> ByteSource::Peek(int64_t length) const {
  return Read(0, std::min(length, size()));
}

absl::StatusOr<BytesPtr> OpenFile(const std::string& path) {
  std::FILE* stream = sys::OpenStream(path, sys::Access::kReadWithoutWaiting);
  if (stream == nullptr) return SystemError("cannot open");
  FilePtr file(stream, std::fclose);
  const std::optional<sys::FileFacts> facts = sys::FactsOf(stream);
  if (!facts) return SystemError("cannot open");
  TFLQ_ENSURE(facts->is_regular,
              "not a regular file; data is read more than once, so save it to a file first");
  TFLQ_ENSURE(facts->size > 0, "the file is empty");
  return FileBytes(std::move(file), facts->size);
}

BytesPtr MemoryBytes(std::vector<uint8_t> bytes) {
  return SourceOfBytes(Bytes::Of(std::move(bytes)));
}

BytesPtr SourceOfBytes(const Bytes& bytes) {
  return std::make_shared<ByteSource>(static_cast<int64_t>(bytes.size()),
                                      [bytes](int64_t offset, std::span<uint8_t> out) {
                                        std::copy_n(bytes.data() + offset, out.size(), out.begin());
                                        return absl::OkStatus();
                                      });
}

absl::StatusOr<BytesPtr> SliceBytes(BytesPtr source, int64_t offset, int64_t length) {
  TFLQ_RETURN_IF_ERROR(CheckBounds(offset, length, source->size()));
  return std::make_shared<ByteSource>(length, [source, offset](int64_t at, std::span<uint8_t> out) {
    return source->ReadAt(offset + at, out);
  });
}

absl::StatusOr<FilePtr> CreateNamelessFile() {
  std::FILE* stream = sys::OpenNamelessFile();
  if (stream == nullptr) return CannotSpool();
  return FilePtr(stream, std::fclose);
}

absl::StatusOr<BytesPtr> WrittenBytes(FilePtr file) {
  if (std::fflush(file.get()) != 0 || sys::Seek(file.get(), 0, SEEK_END) != 0) return CannotSpool();
  return FileBytes(file, sys::Tell(file.get()));
}

absl::Status ForEachChunk(const ByteSource& source,
                          const std::function<absl::Status(std::span<const uint8_t>)>& take) {
  std::vector<uint8_t> chunk;
  for (int64_t offset = 0; offset < source.size(); offset += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, source.size() - offset));
    TFLQ_RETURN_IF_ERROR(source.ReadAt(offset, chunk));
    TFLQ_RETURN_IF_ERROR(take(chunk));
  }
  return absl::OkStatus();
}

absl::Status Spool::Append(std::span<const uint8_t> bytes) {
  size_ += std::ssize(bytes);
  if (size_ <= kResidentBytes) {
    // Reserved memory costs nothing until it is written, while growing step by step would copy it.
    if (size_ > kChunkBytes) memory_.reserve(kResidentBytes);
    memory_.insert(memory_.end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }
  if (!file_) {
    TFLQ_ASSIGN_OR_RETURN(file_, CreateNamelessFile());
  }
  const std::vector<uint8_t> held = std::move(memory_);
  for (const std::span<const uint8_t> piece : {std::span(held), bytes}) {
    if (!piece.empty()) std::fwrite(piece.data(), 1, piece.size(), file_.get());
  }
  return std::ferror(file_.get()) ? CannotSpool() : absl::OkStatus();
}

absl::StatusOr<BytesPtr> Spool::Finish() && {
  return file_ ? WrittenBytes(std::move(file_)) : MemoryBytes(std::move(memory_));
}

int64_t Cursor::Read(void* out, int64_t length) {
  length = std::min(length, source->size() - position);
  if (length <= 0 ||
      !source->ReadAt(position, std::span(static_cast<uint8_t*>(out), length)).ok()) {
    return 0;
  }
  position += length;
  return length;
}

int64_t Cursor::Seek(int64_t offset, int whence) {
  const int64_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? position : source->size();
  return offset < -origin || offset > INT64_MAX - origin ? -1 : position = origin + offset;
}

}  // namespace tflq::data_io
