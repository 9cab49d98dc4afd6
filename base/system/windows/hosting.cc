#include "base/system/hosting.h"

#include <algorithm>
#include <system_error>

#include "base/system/windows/win32.h"

namespace tflq::sys {
namespace {

template <typename Byte, typename Call>
bool TransferAll(Byte* data, size_t size, Call call) {
  while (size > 0) {
    DWORD done = 0;
    const auto piece = static_cast<DWORD>(std::min<size_t>(size, 1 << 20));
    if (!call(GetStdHandle(STD_INPUT_HANDLE), data, piece, &done, nullptr) || done == 0)
      return false;
    data += done;
    size -= done;
  }
  return true;
}

}  // namespace

void* OpenLibrary(const std::string& path, std::string& error) {
  std::wstring wide = Widen(path);
  std::ranges::replace(wide, L'/', L'\\');
  // A crash must end the process, and not wait in a dialog.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  void* library = LoadLibraryExW(wide.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (library == nullptr) error = std::system_category().message(static_cast<int>(GetLastError()));
  return library;
}

void* FindFunction(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

bool ReceiveFromParent(void* data, size_t size) {
  return TransferAll(static_cast<char*>(data), size, ReadFile);
}

bool SendToParent(const void* data, size_t size) {
  return TransferAll(static_cast<const char*>(data), size, WriteFile);
}

}  // namespace tflq::sys
