#ifndef TFLQ_BASE_SYSTEM_HOSTING_H_
#define TFLQ_BASE_SYSTEM_HOSTING_H_

#include <cstddef>
#include <string>

// For a program that loads a library on its parent's behalf. A statically linked program cannot do
// that, so these are not part of the library `tflq_base`.

namespace tflq::sys {

// Null on failure, with the reason in `error`.
void* OpenLibrary(const std::string& path, std::string& error);
void* FindFunction(void* library, const char* name);

// This end of the channel that Spawn gave the program. Both are false once the parent has gone.
bool ReceiveFromParent(void* data, size_t size);
bool SendToParent(const void* data, size_t size);

}  // namespace tflq::sys

#endif  // TFLQ_BASE_SYSTEM_HOSTING_H_
