#ifndef TFLQ_DATA_MODEL_BUNDLE_H_
#define TFLQ_DATA_MODEL_BUNDLE_H_

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/limits.h"
#include "base/status.h"

// MediaPipe's .task files: zip archives of models, other files, and further bundles. A member of an
// inner bundle has a path such as "hand_landmarker.task/hand_detector.tflite".

namespace tflq {

// Where the archive starts, if these first bytes are a bundle's. A few zeros may stand before it,
// to align its first member.
inline std::optional<size_t> BundleStart(std::span<const uint8_t> file) {
  constexpr size_t kMostPadding = 15;
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  const size_t start = text.substr(0, kMostPadding + 1).find_first_not_of('\0');
  const bool found = start != std::string_view::npos && text.substr(start).starts_with("PK\3\4");
  return found ? std::optional(start) : std::nullopt;
}

struct BundledModel {
  std::string path;
  Bytes content;
};

// `name` is a model's path, or an end of it that no other has. It may be empty for the only model.
absl::StatusOr<BundledModel> ReadBundledModel(const Bytes& bundle, const std::string& name,
                                              const Limits& limits);

// The bundle with new content at the model's path. The other members keep their names, order and
// content. All are stored uncompressed and aligned, since MediaPipe uses them in place.
absl::StatusOr<Bytes> ReplaceBundledModel(const Bytes& bundle, const BundledModel& model,
                                          const Limits& limits);

}  // namespace tflq

#endif  // TFLQ_DATA_MODEL_BUNDLE_H_
