#include "base/system/mapping.h"

#include <sys/mman.h>

namespace tflq::sys {

std::shared_ptr<const void> MapFile(std::FILE* file, size_t size, size_t slack) {
  // A page past the end of a file cannot be read, so the file is laid over pages of zeros.
  void* room = mmap(nullptr, size + slack, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  std::shared_ptr<const void> owner(room, [=](const void*) { munmap(room, size + slack); });
  return mmap(room, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fileno(file), 0) == room ? owner
                                                                                       : nullptr;
}

}  // namespace tflq::sys
