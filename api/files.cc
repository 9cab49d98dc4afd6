#include "api/bridge.h"
#include "base/file.h"

namespace tflq::api {
inline namespace v1 {

Result<Blob> LoadFile(const std::string& path) {
  return PublicResult<Blob>([&]() -> absl::StatusOr<Blob> {
    TFLQ_ASSIGN_OR_RETURN(Bytes bytes, ReadFile(path));
    return ToBlob(std::move(bytes), path);
  });
}

Status SaveFile(const std::string& path, std::span<const uint8_t> bytes) {
  const Bytes pieces[] = {{nullptr, bytes}};
  return PublicStatus([&] { return WriteFileAtomically(path, pieces); });
}

const char* Version() { return TFLQ_VERSION; }

}  // namespace v1
}  // namespace tflq::api
