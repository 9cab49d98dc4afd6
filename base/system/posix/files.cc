#include "base/system/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace tflq::sys {
namespace {

static_assert(sizeof(off_t) == 8, "32-bit systems need _FILE_OFFSET_BITS=64");

std::FILE* StreamOf(int descriptor, const char* mode) {
  if (descriptor < 0) return nullptr;
  std::FILE* stream = fdopen(descriptor, mode);
  if (stream == nullptr) {
    const int reason = errno;
    close(descriptor);
    errno = reason;
  }
  return stream;
}

FileFacts FromStat(const struct stat& facts) {
  return {S_ISREG(facts.st_mode), facts.st_size, facts.st_mode & 0777U};
}

std::string TemporaryPattern() {
  const char* folder = std::getenv(kTemporaryFolderVariable);
  return std::string(folder != nullptr && *folder != 0 ? folder : "/tmp") + "/tflq-XXXXXX";
}

}  // namespace

const char kTemporaryFolderVariable[] = "TMPDIR";

std::FILE* OpenStream(const std::string& path, Access access) {
  const auto open_with = [&](int flags) { return open(path.c_str(), flags | O_CLOEXEC, 0666); };
  if (access == Access::kRead) return StreamOf(open_with(O_RDONLY), "rb");
  if (access == Access::kReadWithoutWaiting)
    return StreamOf(open_with(O_RDONLY | O_NONBLOCK), "rb");
  const int if_taken = access == Access::kCreate ? O_EXCL : O_TRUNC;
  return StreamOf(open_with(O_WRONLY | O_CREAT | if_taken), "wb");
}

std::FILE* OpenDescriptor(int descriptor) {
  return StreamOf(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "wb");
}

std::FILE* OpenNamelessFile() {
  std::string path = TemporaryPattern();
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return StreamOf(descriptor, "w+b");
}

std::optional<FileFacts> FactsOf(std::FILE* file) {
  struct stat facts {};
  if (fstat(fileno(file), &facts) != 0) return std::nullopt;
  return FromStat(facts);
}

std::optional<FileFacts> FactsOf(const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) return std::nullopt;
  return FromStat(facts);
}

int64_t ReadAt(std::FILE* file, int64_t offset, std::span<uint8_t> out) {
  while (true) {
    const int64_t count = pread(fileno(file), out.data(), out.size(), offset);
    if (count >= 0 || errno != EINTR) return count;
  }
}

int Seek(std::FILE* file, int64_t offset, int whence) { return fseeko(file, offset, whence); }

int64_t Tell(std::FILE* file) { return ftello(file); }

bool MayWrite(const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) return false;
  return access(path.c_str(), S_ISDIR(facts.st_mode) ? W_OK | X_OK : W_OK) == 0;
}

void SetPermissions(std::FILE* file, unsigned permissions) {
  static_cast<void>(fchmod(fileno(file), permissions));
}

bool Rename(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool Remove(const std::string& path) { return unlink(path.c_str()) == 0; }

std::optional<std::string> MakePrivateFolder() {
  std::string path = TemporaryPattern();
  if (mkdtemp(path.data()) == nullptr) return std::nullopt;
  return path;
}

}  // namespace tflq::sys
