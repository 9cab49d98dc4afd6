#include "base/system/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "base/system/windows/win32.h"

namespace tflq::sys {
namespace {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr int kTemporaryNames = 1000;

int ErrnoFor(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
      return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_WRITE_PROTECT:
      return EACCES;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      return EEXIST;
    case ERROR_DISK_FULL:
      return ENOSPC;
    case ERROR_FILENAME_EXCED_RANGE:
      return ENAMETOOLONG;
    case ERROR_INVALID_NAME:
      return EINVAL;
    default:
      return EIO;
  }
}

// Sets errno if a call of the Windows API failed.
bool Succeeded(bool result) {
  if (!result) errno = ErrnoFor(GetLastError());
  return result;
}

bool HasAttribute(const std::wstring& path, DWORD attribute) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & attribute) != 0;
}

std::FILE* StreamOf(int descriptor, const char* mode) {
  if (descriptor < 0) return nullptr;
  std::FILE* stream = _fdopen(descriptor, mode);
  if (stream == nullptr) {
    _close(descriptor);
    errno = EMFILE;
  }
  return stream;
}

// The C library's own functions would keep others from deleting or renaming the file.
std::FILE* Open(const std::wstring& path, DWORD access, DWORD disposition, DWORD flags,
                const char* mode) {
  // An open data set holds a stream for each of its files, and the default allows only 512.
  [[maybe_unused]] static const int most_streams = _setmaxstdio(std::max(_getmaxstdio(), 2048));
  HANDLE handle =
      CreateFileW(path.c_str(), access, kShareAll, nullptr, disposition, flags, nullptr);
  if (!Succeeded(handle != INVALID_HANDLE_VALUE)) {
    if (errno == EACCES && HasAttribute(path, FILE_ATTRIBUTE_DIRECTORY)) errno = EISDIR;
    return nullptr;
  }
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_NOINHERIT);
  if (descriptor < 0) CloseHandle(handle);
  return StreamOf(descriptor, mode);
}

std::optional<FileFacts> FactsOfHandle(HANDLE handle) {
  if (GetFileType(handle) != FILE_TYPE_DISK) return FileFacts();
  BY_HANDLE_FILE_INFORMATION facts;
  if (!Succeeded(GetFileInformationByHandle(handle, &facts))) return std::nullopt;
  return FileFacts{.is_regular = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0,
                   .size = int64_t{facts.nFileSizeHigh} << 32 | facts.nFileSizeLow};
}

// Calls `make` with new paths in the temporary folder until one is free.
template <typename Make>
bool TryTemporaryPaths(const Make& make) {
  static std::atomic<unsigned> count = 0;
  wchar_t folder[MAX_PATH + 1];
  if (!Succeeded(GetTempPathW(MAX_PATH + 1, folder) != 0)) return false;
  const std::wstring stem = folder + (L"tflq-" + std::to_wstring(GetCurrentProcessId())) + L"-";
  for (int attempt = 0; attempt < kTemporaryNames; ++attempt) {
    if (make(stem + std::to_wstring(count++))) return true;
    if (errno != EEXIST && errno != EISDIR) break;
  }
  return false;
}

}  // namespace

const char kTemporaryFolderVariable[] = "TMP";

std::FILE* OpenStream(const std::string& path, Access access) {
  if (access == Access::kRead || access == Access::kReadWithoutWaiting) {
    return Open(Widen(path), GENERIC_READ, OPEN_EXISTING, 0, "rb");
  }
  const DWORD disposition = access == Access::kCreate ? CREATE_NEW : CREATE_ALWAYS;
  return Open(Widen(path), GENERIC_WRITE, disposition, 0, "wb");
}

std::FILE* OpenDescriptor(int descriptor) {
  const int copy = _dup(descriptor);
  if (copy >= 0) _setmode(copy, _O_BINARY);
  return StreamOf(copy, "wb");
}

std::FILE* OpenNamelessFile() {
  std::FILE* stream = nullptr;
  TryTemporaryPaths([&](const std::wstring& path) {
    stream = Open(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE, "w+b");
    return stream != nullptr;
  });
  return stream;
}

std::optional<FileFacts> FactsOf(std::FILE* file) { return FactsOfHandle(HandleOf(file)); }

std::optional<FileFacts> FactsOf(const std::string& path) {
  // Only with this flag can a folder be opened.
  HANDLE handle = CreateFileW(Widen(path).c_str(), FILE_READ_ATTRIBUTES, kShareAll, nullptr,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (!Succeeded(handle != INVALID_HANDLE_VALUE)) return std::nullopt;
  const std::optional<FileFacts> facts = FactsOfHandle(handle);
  CloseHandle(handle);
  return facts;
}

int64_t ReadAt(std::FILE* file, int64_t offset, std::span<uint8_t> out) {
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  const auto wanted = static_cast<DWORD>(std::min<size_t>(out.size(), size_t{1} << 30));
  DWORD count = 0;
  const bool read = ::ReadFile(HandleOf(file), out.data(), wanted, &count, &place);
  return Succeeded(read || GetLastError() == ERROR_HANDLE_EOF) ? int64_t{count} : -1;
}

int Seek(std::FILE* file, int64_t offset, int whence) { return _fseeki64(file, offset, whence); }

int64_t Tell(std::FILE* file) { return _ftelli64(file); }

// Access control lists are not consulted, so writing can still fail later.
bool MayWrite(const std::string& path) {
  if (!FactsOf(path)) return false;
  const std::wstring wide = Widen(path);
  errno = EACCES;
  return HasAttribute(wide, FILE_ATTRIBUTE_DIRECTORY) ||
         !HasAttribute(wide, FILE_ATTRIBUTE_READONLY);
}

// A new file takes its access control list from its folder.
void SetPermissions(std::FILE*, unsigned) {}

bool Rename(const std::string& from, const std::string& to) {
  return Succeeded(MoveFileExW(Widen(from).c_str(), Widen(to).c_str(), MOVEFILE_REPLACE_EXISTING));
}

bool Remove(const std::string& path) { return Succeeded(DeleteFileW(Widen(path).c_str())); }

// Each user has a temporary folder of their own.
std::optional<std::string> MakePrivateFolder() {
  std::optional<std::string> made;
  TryTemporaryPaths([&](const std::wstring& path) {
    if (Succeeded(CreateDirectoryW(path.c_str(), nullptr))) made = Narrow(path);
    return made.has_value();
  });
  return made;
}

}  // namespace tflq::sys
