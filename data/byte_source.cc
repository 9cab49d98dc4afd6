#include "data/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace tflq::data_io {
namespace {

absl::Status SystemError(std::string_view action) {
  const int number = errno;
  const std::string message = Cat(action, ": ", std::generic_category().message(number));
  return number == ENOENT ? absl::NotFoundError(message) : absl::UnavailableError(message);
}

absl::Status CheckBounds(int64_t offset, int64_t length, int64_t size) {
  TFLQ_ENSURE(offset >= 0 && length >= 0 && offset <= size && length <= size - offset,
              "the file is cut off or damaged");
  return absl::OkStatus();
}

class FileBytes : public ByteSource {
 public:
  explicit FileBytes(int descriptor) : descriptor_(descriptor) {}
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  ~FileBytes() override { close(descriptor_); }

  int64_t size() const override { return size_; }
  void set_size(int64_t size) { size_ = size; }
  int descriptor() const { return descriptor_; }

 private:
  absl::Status ReadInBounds(int64_t offset, std::span<uint8_t> out) const override {
    return ReadFromDescriptor(descriptor_, offset, out);
  }

  int descriptor_;
  int64_t size_ = 0;
};

class InMemory : public ByteSource {
 public:
  explicit InMemory(std::vector<uint8_t> bytes) : bytes_(std::move(bytes)) {}
  int64_t size() const override { return std::ssize(bytes_); }

 private:
  absl::Status ReadInBounds(int64_t offset, std::span<uint8_t> out) const override {
    std::copy_n(bytes_.begin() + offset, out.size(), out.begin());
    return absl::OkStatus();
  }

  std::vector<uint8_t> bytes_;
};

class Slice : public ByteSource {
 public:
  Slice(BytesPtr source, int64_t offset, int64_t length)
      : source_(std::move(source)), offset_(offset), length_(length) {}
  int64_t size() const override { return length_; }

 private:
  absl::Status ReadInBounds(int64_t offset, std::span<uint8_t> out) const override {
    return source_->ReadAt(offset_ + offset, out);
  }

  BytesPtr source_;
  int64_t offset_;
  int64_t length_;
};

absl::StatusOr<int> CreateNamelessFile() {
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr && *variable != 0 ? variable : "/tmp";
  std::string path = folder + "/tflq.XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) {
    return SystemError(Cat("cannot create a temporary file in ", folder, " (set TMPDIR)"));
  }
  unlink(path.c_str());
  return descriptor;
}

}  // namespace

absl::Status ByteSource::ReadAt(int64_t offset, std::span<uint8_t> out) const {
  TFLQ_RETURN_IF_ERROR(CheckBounds(offset, std::ssize(out), size()));
  return out.empty() ? absl::OkStatus() : ReadInBounds(offset, out);
}

absl::StatusOr<std::vector<uint8_t>> ByteSource::Read(int64_t offset, int64_t length) const {
  TFLQ_RETURN_IF_ERROR(CheckBounds(offset, length, size()));
  std::vector<uint8_t> bytes(length);
  TFLQ_RETURN_IF_ERROR(ReadAt(offset, bytes));
  return bytes;
}

absl::StatusOr<BytesPtr> OpenFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("cannot open");
  auto file = std::make_shared<FileBytes>(descriptor);
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0) return SystemError("cannot open");
  TFLQ_ENSURE(S_ISREG(facts.st_mode),
              "not a regular file; data is read more than once, so save it to a file first");
  TFLQ_ENSURE(facts.st_size > 0, "the file is empty");
  file->set_size(facts.st_size);
  return file;
}

BytesPtr MemoryBytes(std::vector<uint8_t> bytes) {
  return std::make_shared<InMemory>(std::move(bytes));
}

absl::StatusOr<BytesPtr> SliceBytes(BytesPtr source, int64_t offset, int64_t length) {
  TFLQ_RETURN_IF_ERROR(CheckBounds(offset, length, source->size()));
  return std::make_shared<Slice>(std::move(source), offset, length);
}

class Spool::File : public FileBytes {
 public:
  using FileBytes::FileBytes;

  absl::Status Append(std::span<const uint8_t> bytes) {
    TFLQ_RETURN_IF_ERROR(Annotate(WriteToDescriptor(descriptor(), size(), bytes),
                                  "temporary file (TMPDIR sets its folder)"));
    set_size(size() + std::ssize(bytes));
    return absl::OkStatus();
  }
};

Spool::Spool() = default;
Spool::~Spool() = default;

absl::Status Spool::Append(std::span<const uint8_t> bytes) {
  size_ += std::ssize(bytes);
  if (size_ <= kResidentBytes) {
    // Untouched pages cost nothing, and growing in steps would copy and touch twice as many.
    if (size_ > kChunkBytes) memory_.reserve(kResidentBytes);
    memory_.insert(memory_.end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }
  if (!file_) {
    TFLQ_ASSIGN_OR_RETURN(const int descriptor, CreateNamelessFile());
    file_ = std::make_shared<File>(descriptor);
    TFLQ_RETURN_IF_ERROR(file_->Append(std::exchange(memory_, {})));
  }
  return file_->Append(bytes);
}

BytesPtr Spool::Finish() && { return file_ ? std::move(file_) : MemoryBytes(std::move(memory_)); }

absl::Status ReadFromDescriptor(int descriptor, int64_t offset, std::span<uint8_t> out) {
  while (!out.empty()) {
    const ssize_t got = pread(descriptor, out.data(), out.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return SystemError("cannot read");
    TFLQ_ENSURE(got > 0, "the file became shorter while it was read");
    offset += got;
    out = out.subspan(got);
  }
  return absl::OkStatus();
}

absl::Status WriteToDescriptor(int descriptor, int64_t offset, std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (put < 0 && errno == EINTR) continue;
    if (put <= 0) return SystemError("cannot write");
    offset += put;
    bytes = bytes.subspan(put);
  }
  return absl::OkStatus();
}

}  // namespace tflq::data_io
