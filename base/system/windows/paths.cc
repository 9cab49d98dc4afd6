#include "base/system/paths.h"

#include <algorithm>

#include "base/system/windows/win32.h"

namespace tflq::sys {

std::filesystem::path ToPath(std::string_view text) { return Widen(text); }

std::string PathText(const std::filesystem::path& path) {
  std::string text = Narrow(path.native());
  std::ranges::replace(text, '\\', '/');
  return text;
}

size_t NameStart(std::string_view path) { return path.find_last_of("/\\:") + 1; }

}  // namespace tflq::sys
