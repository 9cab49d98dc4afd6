#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/numbers.h"

namespace tflq {
namespace {

// Below this size, reading is faster than mapping.
constexpr size_t kSmallestMapping = 1 << 16;
// A device such as /dev/zero never ends.
constexpr size_t kLongestStream = size_t{2} << 30;
constexpr int kMostLinks = 40;
constexpr int kTemporaryNames = 1000;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { Close(); }

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }
  // Returns an errno. Network file systems report a full disk only here.
  int Close() { return valid() && close(std::exchange(number_, -1)) != 0 ? errno : 0; }

 private:
  int number_;
};

absl::Status FileError(int error, std::string_view verb, const std::string& path) {
  absl::StatusCode code = absl::ErrnoToStatusCode(error);
  if (code == absl::StatusCode::kFailedPrecondition || code == absl::StatusCode::kCancelled) {
    code = absl::StatusCode::kInvalidArgument;
  }
  return {code, Cat("cannot ", verb, " ", path, ": ", std::generic_category().message(error))};
}

absl::StatusOr<Bytes> ReadToEnd(int file, const std::string& path, size_t expected) {
  std::vector<uint8_t> bytes(std::max<size_t>(expected + 1, 4096));
  size_t size = 0;
  while (true) {
    if (size == bytes.size()) {
      if (size >= kLongestStream) {
        return OverLimit("cannot read ", path, ": a stream may have 2 GB; pass a regular file");
      }
      bytes.resize(2 * size);
    }
    const ssize_t count = read(file, &bytes[size], bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return FileError(errno, "read", path);
    if (count > 0) size += count;
  }
  bytes.resize(size);
  return Bytes::Of(std::move(bytes));
}

// The functions below return an errno, which is 0 for success.

using Filler = std::function<int(int file)>;

int WriteAll(int file, std::span<const uint8_t> rest) {
  while (!rest.empty()) {
    const ssize_t count = write(file, rest.data(), std::min<size_t>(rest.size(), 1 << 30));
    if (count == 0) return EIO;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) rest = rest.subspan(count);
  }
  return 0;
}

// The open descriptor that a path such as /dev/stdout stands for.
std::optional<int> NamedDescriptor(const std::string& path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    int number = 0;
    if (path.starts_with(folder) && absl::SimpleAtoi(path.substr(folder.size()), &number)) {
      return number;
    }
  }
  return std::nullopt;
}

// Replaces the file that a path leads to. Symbolic links stay, and so do the file's permissions.
class Replacement {
 public:
  Replacement(const std::string& path, std::optional<mode_t> mode, Filler fill)
      : target_(path), mode_(mode), fill_(std::move(fill)) {
    std::error_code error;
    for (int links = 0; links < kMostLinks; ++links) {
      const std::filesystem::path next = std::filesystem::read_symlink(target_, error);
      if (error) break;
      target_ = target_.parent_path() / next;
    }
    folder_ = target_.has_parent_path() ? target_.parent_path() : ".";
  }

  // The file has no name until it is whole, so not even a kill leaves a part behind. Returns
  // nothing where the system cannot do that.
  std::optional<int> ThroughUnnamedFile() const {
#ifdef O_TMPFILE
    const Descriptor file(open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
    if (!file.valid()) return std::nullopt;
    if (const int error = Fill(file.get())) return error;
    const std::string self = Cat("/proc/self/fd/", file.get());
    const auto link_as = [&](const std::filesystem::path& name) {
      return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (link_as(target_)) return 0;
    for (int attempt = 0; errno == EEXIST && attempt < kTemporaryNames; ++attempt) {
      const std::filesystem::path name = TemporaryName(attempt);
      if (link_as(name)) return Publish(name, 0);
    }
#endif
    return std::nullopt;
  }

  int ThroughNamedFile() const {
    for (int attempt = 0; attempt < kTemporaryNames; ++attempt) {
      const std::filesystem::path name = TemporaryName(attempt);
      Descriptor file(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
      if (!file.valid() && errno == EEXIST) continue;
      if (!file.valid()) return errno;
      const int error = Fill(file.get());
      return Publish(name, error != 0 ? error : file.Close());
    }
    return EEXIST;
  }

 private:
  std::filesystem::path TemporaryName(int attempt) const {
    return folder_ / Cat(".tflq-", getpid(), "-", attempt, ".tmp");
  }

  int Fill(int file) const {
    // Some file systems have no permissions, which is no reason to fail.
    if (mode_) static_cast<void>(fchmod(file, *mode_));
    return fill_(file);
  }

  int Publish(const std::filesystem::path& name, int error) const {
    if (error == 0 && rename(name.c_str(), target_.c_str()) != 0) error = errno;
    if (error != 0) unlink(name.c_str());
    return error;
  }

  std::filesystem::path target_;
  std::filesystem::path folder_;
  std::optional<mode_t> mode_;
  Filler fill_;
};

int Write(const std::string& path, const Filler& fill) {
  if (const std::optional<int> number = NamedDescriptor(path)) return fill(*number);
  struct stat facts {};
  std::optional<mode_t> mode;
  if (stat(path.c_str(), &facts) == 0) {
    if (!S_ISREG(facts.st_mode)) {
      // A device or a pipe cannot be replaced, only written to.
      const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
      return file.valid() ? fill(file.get()) : errno;
    }
    if (access(path.c_str(), W_OK) != 0) return errno;
    mode = facts.st_mode & 0777;
  } else if (errno != ENOENT || path.empty()) {
    return errno;
  }
  const Replacement replacement(path, mode, fill);
  const std::optional<int> error = replacement.ThroughUnnamedFile();
  return error ? *error : replacement.ThroughNamedFile();
}

}  // namespace

absl::StatusOr<Bytes> MapFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat facts {};
  if (!file.valid() || fstat(file.get(), &facts) != 0) return FileError(errno, "read", path);
  const size_t size = S_ISREG(facts.st_mode) ? facts.st_size : 0;
  if (size < kSmallestMapping) return ReadToEnd(file.get(), path, size);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (memory == MAP_FAILED) {
    return errno == ENODEV ? ReadToEnd(file.get(), path, size) : FileError(errno, "read", path);
  }
  return Bytes(std::shared_ptr<void>(memory, [size](void* start) { munmap(start, size); }),
               {static_cast<const uint8_t*>(memory), size});
}

absl::Status StreamFileAtomically(const std::string& path,
                                  const std::function<absl::Status(const PieceSink&)>& produce) {
  const auto to_status = [&](int error) {
    return error == 0 ? absl::OkStatus() : FileError(error, "write", path);
  };
  absl::Status produced;
  const int error = Write(path, [&](int file) {
    produced = produce([&](auto piece) { return to_status(WriteAll(file, piece)); });
    return produced.ok() ? 0 : ECANCELED;
  });
  return produced.ok() ? to_status(error) : produced;
}

absl::Status WriteFileAtomically(const std::string& path, std::span<const Bytes> pieces) {
  return StreamFileAtomically(path, [&](const PieceSink& sink) {
    for (const Bytes& piece : pieces) TFLQ_RETURN_IF_ERROR(sink(piece.span()));
    return absl::OkStatus();
  });
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view content) {
  const Bytes piece(nullptr, {reinterpret_cast<const uint8_t*>(content.data()), content.size()});
  return WriteFileAtomically(path, std::span(&piece, 1));
}

}  // namespace tflq
