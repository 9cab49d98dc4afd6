#ifndef TFLQ_BASE_FILE_H_
#define TFLQ_BASE_FILE_H_

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/status.h"

namespace tflq {

// Maps a regular file, and reads anything else, such as a pipe. Errors name the path.
absl::StatusOr<Bytes> MapFile(const std::string& path);

// Writes the pieces one after another. The file appears whole or not at all, and an earlier file
// at the path stays whole until then.
absl::Status WriteFileAtomically(const std::string& path, std::span<const Bytes> pieces);
absl::Status WriteFileAtomically(const std::string& path, std::string_view content);

// For content too large to hold: `produce` hands it to the sink piece by piece, and stops with the
// first error. It may be called a second time, to start over.
using PieceSink = std::function<absl::Status(std::span<const uint8_t>)>;
absl::Status StreamFileAtomically(const std::string& path,
                                  const std::function<absl::Status(const PieceSink&)>& produce);

}  // namespace tflq

#endif  // TFLQ_BASE_FILE_H_
