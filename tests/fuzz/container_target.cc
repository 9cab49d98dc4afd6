#include <cstdlib>

#include "data/tokenizer.h"
#include "runtime/decoder.h"
#include "runtime/decoding/generate.h"
#include "runtime/registry.h"
#include "schema/linked_model.h"
#include "schema/model_file.h"
#include "tests/fuzz/targets.h"

namespace tflq::fuzz {

void ReadContainer(Input input) {
  const Bytes file = Bytes::Of(std::vector<uint8_t>(input.begin(), input.end()));
  const absl::StatusOr<std::vector<Section>> sections = ReadSections(file);
  if (!sections.ok()) return;
  for (const Section& section : *sections) {
    ReadExecutorSettings(section.content.span()).IgnoreError();
    ReadStartToken(section.content.span()).IgnoreError();
    FindPiece(section.content.span(), "<s>").IgnoreError();
    FindAddedToken(section.content.span(), "<s>", kLimits).IgnoreError();
  }
  // What can be read can be written.
  const absl::StatusOr<std::vector<Bytes>> pieces = ReplaceSections(file, {{0, file}});
  if (!pieces.ok()) std::abort();
  ReadSections(Join(*pieces)).IgnoreError();

  const absl::StatusOr<Model> model = ReadLinkedModel(file, kLimits);
  const RuntimeOptions runtime = {.limits = kLimits};
  if (!model.ok() || !CheckOps(*model, runtime).ok()) return;
  for (const auto& [role, part] : Unlink(*model)) WriteModel(part).IgnoreError();
  const absl::StatusOr<Decoder> decoder = FindDecoder(*model);
  if (!decoder.ok() || decoder->encoder) return;
  Generate(*model, *decoder, {.prompts = {{0}}, .most_tokens = 3}, runtime, {}).IgnoreError();
}

}  // namespace tflq::fuzz
