#include "base/file.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/numbers.h"
#include "base/system/files.h"
#include "base/system/mapping.h"
#include "base/system/paths.h"
#include "base/system/processes.h"

namespace tflq {
namespace {

// A device such as /dev/zero never ends.
constexpr size_t kLongestStream = size_t{2} << 30;
constexpr int kMostLinks = 40;
constexpr int kHiddenNames = 1000;
// Vector kernels read a little past a constant, which may be the last thing in a model.
constexpr size_t kSlack = 64;

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::optional<Bytes> Mapped(std::FILE* file, size_t size, size_t slack) {
  const std::shared_ptr<const void> start = sys::MapFile(file, size, slack);
  if (start == nullptr) return std::nullopt;
  return Bytes(start, {static_cast<const uint8_t*>(start.get()), size});
}

absl::Status FileError(int error, std::string_view verb, const std::string& path) {
  absl::StatusCode code = absl::ErrnoToStatusCode(error == 0 ? EIO : error);
  if (code == absl::StatusCode::kFailedPrecondition || code == absl::StatusCode::kCancelled) {
    code = absl::StatusCode::kInvalidArgument;
  }
  return {code, Cat("cannot ", verb, " ", path, ": ", std::generic_category().message(error))};
}

// The open descriptor that a path such as /dev/stdout stands for.
std::optional<int> NamedDescriptor(const std::string& path) {
  if (path == "/dev/stdout") return 1;
  if (path == "/dev/stderr") return 2;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    int number = 0;
    if (path.starts_with(folder) && absl::SimpleAtoi(path.substr(folder.size()), &number)) {
      return number;
    }
  }
  return std::nullopt;
}

// Unlike std::filesystem::canonical, this also follows a link to a file that does not exist yet.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  std::error_code error;
  for (int links = 0; links < kMostLinks; ++links) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace

absl::StatusOr<Bytes> ReadFile(const std::string& path) {
  const Stream file(sys::OpenStream(path, sys::Access::kRead), std::fclose);
  const std::optional<sys::FileFacts> before = file ? sys::FactsOf(file.get()) : std::nullopt;
  if (!before) return FileError(errno, "read", path);
  if (before->size > PTRDIFF_MAX - kSlack) return FileError(EFBIG, "read", path);
  const size_t expected = before->is_regular ? before->size : 0;
  if (expected >= kMappedBytes) {
    if (std::optional<Bytes> mapped = Mapped(file.get(), expected, kSlack))
      return *std::move(mapped);
  }
  // Unlike a vector, realloc neither clears the memory nor has to copy it in order to grow.
  std::unique_ptr<uint8_t, void (*)(void*)> memory(nullptr, std::free);
  size_t size = 0;
  for (size_t room = std::max<size_t>(expected + 1, 4096); !std::feof(file.get()); room *= 2) {
    if (size >= kLongestStream) {
      return OverLimit("cannot read ", path, ": a stream may have 2 GB; pass a regular file");
    }
    auto* grown = static_cast<uint8_t*>(std::realloc(memory.get(), room + kSlack));
    if (grown == nullptr) return FileError(ENOMEM, "read", path);
    static_cast<void>(memory.release());
    memory.reset(grown);
    size += std::fread(grown + size, 1, room - size, file.get());
    if (std::ferror(file.get())) return FileError(errno, "read", path);
  }
  const std::optional<sys::FileFacts> after = sys::FactsOf(file.get());
  TFLQ_ENSURE(after && after->size == before->size, "cannot read ", path,
              ": it changed while it was read");
  const std::span<const uint8_t> view(memory.get(), size);
  return Bytes(std::move(memory), view);
}

std::optional<Bytes> SpillToDisk(std::span<const Bytes> pieces) {
  const Stream file(sys::OpenNamelessFile(), std::fclose);
  if (file == nullptr) return std::nullopt;
  const auto write = [&](std::span<const uint8_t> bytes) {
    return bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1;
  };
  size_t size = 0;
  for (const Bytes& piece : pieces) {
    if (!write(piece.span())) return std::nullopt;
    size += piece.size();
  }
  constexpr uint8_t kZeros[kSlack] = {};
  if (!write(kZeros) || std::fflush(file.get()) != 0) return std::nullopt;
  const std::optional<Bytes> mapped = Mapped(file.get(), size + kSlack, /*slack=*/0);
  return mapped ? std::optional(mapped->Slice(0, size)) : std::nullopt;
}

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::Create(const std::string& path) {
  std::unique_ptr<PendingFile> file(new PendingFile(path));
  if (const int error = file->Open()) return file->Error(error);
  return file;
}

int PendingFile::Open() {
  const std::optional<int> descriptor = NamedDescriptor(path_);
  const std::optional<sys::FileFacts> old = descriptor ? std::nullopt : sys::FactsOf(path_);
  if (descriptor || (old && !old->is_regular)) {
    stream_ = descriptor ? sys::OpenDescriptor(*descriptor)
                         : sys::OpenStream(path_, sys::Access::kOverwrite);
    return stream_ == nullptr ? errno : 0;
  }
  if (old ? !sys::MayWrite(path_) : errno != ENOENT || path_.empty()) return errno;
  target_ = sys::PathText(FollowLinks(sys::ToPath(path_)));
  const std::string folder = target_.substr(0, sys::NameStart(target_));
  for (int attempt = 0; attempt < kHiddenNames; ++attempt) {
    const std::string name = Cat(folder, ".tflq-", sys::ProcessId(), "-", attempt, ".tmp");
    stream_ = sys::OpenStream(name, sys::Access::kCreate);
    if (stream_ == nullptr && errno == EEXIST) continue;
    if (stream_ == nullptr) return errno;
    hidden_path_ = name;
    if (old) sys::SetPermissions(stream_, old->permissions);
    return 0;
  }
  return EEXIST;
}

PendingFile::~PendingFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!hidden_path_.empty()) sys::Remove(hidden_path_);
}

absl::Status PendingFile::Error(int number) const { return FileError(number, "write", path_); }

absl::Status PendingFile::Write(std::span<const uint8_t> bytes) {
  const bool written = bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_) == 1;
  return written ? absl::OkStatus() : Error(errno);
}

absl::Status PendingFile::Close() {
  const bool closed = stream_ == nullptr || std::fclose(std::exchange(stream_, nullptr)) == 0;
  return closed ? absl::OkStatus() : Error(errno);
}

absl::Status PendingFile::Publish() {
  TFLQ_RETURN_IF_ERROR(Close());
  if (!is_direct() && !sys::Rename(hidden_path_, target_)) return Error(errno);
  hidden_path_.clear();
  return absl::OkStatus();
}

absl::Status WriteFileAtomically(const std::string& path, std::span<const Bytes> pieces) {
  TFLQ_ASSIGN_OR_RETURN(const std::unique_ptr<PendingFile> file, PendingFile::Create(path));
  for (const Bytes& piece : pieces) TFLQ_RETURN_IF_ERROR(file->Write(piece.span()));
  return file->Publish();
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view content) {
  const Bytes piece(nullptr, {reinterpret_cast<const uint8_t*>(content.data()), content.size()});
  return WriteFileAtomically(path, std::span(&piece, 1));
}

}  // namespace tflq
