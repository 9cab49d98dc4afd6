#ifndef TFLQ_BASE_SYSTEM_PATHS_H_
#define TFLQ_BASE_SYSTEM_PATHS_H_

#include <filesystem>
#include <string>
#include <string_view>

// tflq keeps every path as UTF-8 text. On Windows, std::filesystem would read and write such text
// in a code page that depends on the compiler, so all conversions go through these functions.

namespace tflq::sys {

std::filesystem::path ToPath(std::string_view text);
// Its separators are forward slashes on every system.
std::string PathText(const std::filesystem::path& path);

// Where the last part of a path begins: 2 for "a/b", and on Windows also for "a\b".
size_t NameStart(std::string_view path);

inline bool IsFolder(std::string_view path) {
  std::error_code error;
  return std::filesystem::is_directory(ToPath(path), error);
}

inline bool Exists(std::string_view path) {
  std::error_code error;
  return std::filesystem::exists(ToPath(path), error);
}

// Also through links. False unless both exist.
inline bool IsSameFile(std::string_view one, std::string_view other) {
  std::error_code error;
  return std::filesystem::equivalent(ToPath(one), ToPath(other), error);
}

// `name` itself if it is absolute.
inline std::string JoinPath(std::string_view folder, std::string_view name) {
  return PathText(ToPath(folder) / ToPath(name));
}

}  // namespace tflq::sys

#endif  // TFLQ_BASE_SYSTEM_PATHS_H_
