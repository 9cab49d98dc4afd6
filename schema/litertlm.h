#ifndef TFLQ_SCHEMA_LITERTLM_H_
#define TFLQ_SCHEMA_LITERTLM_H_

#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/status.h"

// LiteRT-LM's container: a header, and sections with models, a tokenizer and settings.

namespace tflq {

// The engine maps each section by itself.
inline constexpr int64_t kSectionAlignment = 16384;

// Numbered as in the file, which may have others.
enum class SectionType : uint8_t {
  kModel = 3,
  kSentencePiece = 4,
  kPromptSettings = 5,
  kPackedJsonTokenizer = 6,
  kExecutorSettings = 9,
};

struct Section {
  SectionType type = SectionType::kModel;
  // What a model is for, in lower case: "prefill_decode", "embedder", "vision_encoder".
  std::string role;
  // It points into the file.
  Bytes content;
};

// New contents, by the places of their sections.
using SectionContents = std::map<size_t, Bytes>;

bool IsLiteRtLm(std::span<const uint8_t> file);

absl::StatusOr<std::vector<Section>> ReadSections(const Bytes& file);

// The container with new contents, as pieces to be written one after another. It gets a new UUID,
// which follows from the old one and those contents. All else is kept.
absl::StatusOr<std::vector<Bytes>> ReplaceSections(const Bytes& file,
                                                   const SectionContents& contents);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_LITERTLM_H_
