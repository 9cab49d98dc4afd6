#include "base/system/hosting.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace tflq::sys {
namespace {

template <typename Byte, typename Call>
bool TransferAll(Byte* data, size_t size, Call call) {
  while (size > 0) {
    const ssize_t done = call(STDIN_FILENO, data, std::min<size_t>(size, 1 << 30));
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    data += done;
    size -= done;
  }
  return true;
}

}  // namespace

void* OpenLibrary(const std::string& path, std::string& error) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) error = dlerror();
  return library;
}

void* FindFunction(void* library, const char* name) { return dlsym(library, name); }

bool ReceiveFromParent(void* data, size_t size) {
  return TransferAll(static_cast<char*>(data), size, read);
}

bool SendToParent(const void* data, size_t size) {
  return TransferAll(static_cast<const char*>(data), size, write);
}

}  // namespace tflq::sys
