#include "base/system/mapping.h"

#include "base/system/windows/win32.h"

namespace tflq::sys {

std::shared_ptr<const void> MapFile(std::FILE* file, size_t size, size_t slack) {
  // Past the end of a file, only the rest of its last page can be read.
  constexpr size_t kPage = 4096;
  if (size == 0 || (size - 1) / kPage != (size - 1 + slack) / kPage) return nullptr;
  HANDLE mapping = CreateFileMappingW(HandleOf(file), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return nullptr;
  const void* view = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  if (view == nullptr) return nullptr;
  return std::shared_ptr<const void>(view, [](const void* start) { UnmapViewOfFile(start); });
}

}  // namespace tflq::sys
