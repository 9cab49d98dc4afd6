#ifndef TFLQ_BASE_SYSTEM_MAPPING_H_
#define TFLQ_BASE_SYSTEM_MAPPING_H_

#include <cstddef>
#include <cstdio>
#include <memory>

namespace tflq::sys {

// The first `size` bytes of a regular file as read-only memory, which outlives the stream. The
// `slack` bytes after them can be read too. Null where the system cannot do that.
std::shared_ptr<const void> MapFile(std::FILE* file, size_t size, size_t slack);

}  // namespace tflq::sys

#endif  // TFLQ_BASE_SYSTEM_MAPPING_H_
