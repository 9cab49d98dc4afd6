#include "base/system/paths.h"

namespace tflq::sys {

std::filesystem::path ToPath(std::string_view text) { return text; }

std::string PathText(const std::filesystem::path& path) { return path.native(); }

size_t NameStart(std::string_view path) { return path.rfind('/') + 1; }

}  // namespace tflq::sys
