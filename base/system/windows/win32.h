#ifndef TFLQ_BASE_SYSTEM_WINDOWS_WIN32_H_
#define TFLQ_BASE_SYSTEM_WINDOWS_WIN32_H_

#include <io.h>
#include <windows.h>

#include <cstdio>
#include <string>
#include <string_view>

// Windows takes text as UTF-16. Its functions for narrow text would lose every character that is
// outside the user's code page.

namespace tflq::sys {

// Bytes that are not UTF-8 become U+FFFD.
inline std::wstring Widen(std::string_view text) {
  std::wstring wide(text.size(), 0);
  const int size = static_cast<int>(text.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

inline std::string Narrow(std::wstring_view wide) {
  std::string text(3 * wide.size(), 0);
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()),
                                  text.data(), static_cast<int>(text.size()), nullptr, nullptr));
  return text;
}

inline HANDLE HandleOf(std::FILE* file) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file)));
}

}  // namespace tflq::sys

#endif  // TFLQ_BASE_SYSTEM_WINDOWS_WIN32_H_
