#ifndef TFLQ_CONVERTER_TARGETS_RELEASE_H_
#define TFLQ_CONVERTER_TARGETS_RELEASE_H_

#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "converter/core/choice.h"
#include "runtime/op_def.h"

namespace tflq {

// The releases of TensorFlow Lite and of its successor LiteRT that results are tested in, from the
// oldest to the newest.
enum class Release {
  kTflite2_7,
  kTflite2_8,
  kTflite2_9,
  kTflite2_10,
  kTflite2_11,
  kTflite2_12,
  kTflite2_13,
  kTflite2_14,
  kLiteRt1_0,
  kLiteRt1_2,
  kLiteRt1_4,
  kLiteRt2_0,
  kLiteRt2_1_3,
  kLiteRt2_3,
};

// "tflite-2.14"
std::string_view ReleaseName(Release release);
// The TensorFlow version that the metadata entry min_runtime_version gives for it.
std::string_view TensorFlowVersion(Release release);
// The newest tested release that is no newer than the named one.
absl::StatusOr<Release> ParseRelease(std::string_view name);

// The first release that loads this version of an operator.
Release FirstWithVersion(OpCode code, int version);

// A graph of one node, with the types, shapes and version that a float node would have in a form.
// Its scales and constants mean nothing, and it lacks the DEQUANTIZE of stored weights.
Subgraph SketchInForm(const Subgraph& graph, const Node& node, const OpDef& def,
                      const Choice& choice);

// The oldest release from which on a node, with its version set, runs correctly.
Release OldestRelease(const Subgraph& graph, const Node& node);
// The same for what a float node would become.
Release OldestRelease(const Subgraph& graph, const Node& node, const OpDef& def,
                      const Choice& choice);

struct ReleaseNeed {
  Release release = Release::kTflite2_7;
  // The first operator that needs it: "FULLY_CONNECTED 'logits'". Empty for the oldest release.
  std::string cause;
};

ReleaseNeed OldestRelease(const Model& finished);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_RELEASE_H_
