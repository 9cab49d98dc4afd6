#include "schema/input_metadata.h"

#include <algorithm>
#include <cmath>

#include "input_metadata_generated.h"
#include "schema/wire.h"

namespace tflq {
namespace {

absl::StatusOr<InputNormalization> NormalizationOf(const wire::metadata::TensorNotes& input,
                                                   Copier& copier) {
  for (const wire::metadata::Step* step : Tables(input.steps())) {
    const wire::metadata::Normalization* stored = step->processing_as_Normalization();
    if (stored == nullptr) continue;
    InputNormalization found{copier.List<float>(stored->mean()), copier.List<float>(stored->std())};
    TFLQ_ENSURE(!found.mean.empty() && !found.std.empty() &&
                    std::ranges::all_of(found.mean, [](float v) { return std::isfinite(v); }) &&
                    std::ranges::all_of(found.std, [](float v) { return std::isnormal(v); }),
                "the model's TFLITE_METADATA has a mean or std that cannot be used");
    return found;
  }
  return InputNormalization();
}

}  // namespace

absl::StatusOr<std::vector<InputNormalization>> ReadInputNormalization(const Model& model) {
  std::vector<InputNormalization> inputs(
      model.subgraphs.empty() ? 0 : model.subgraphs[0].inputs.size());
  const auto entry = std::find_if(model.metadata.begin(), model.metadata.end(),
                                  [](const Metadata& m) { return m.name == "TFLITE_METADATA"; });
  if (entry == model.metadata.end()) return inputs;

  const Bytes blob = Aligned(entry->data, 8);
  flatbuffers::Verifier verifier = VerifierFor(blob);
  TFLQ_ENSURE(blob.size() >= 8 && wire::metadata::VerifyModelNotesBuffer(verifier),
              "the model's TFLITE_METADATA is damaged");
  const auto graphs = Tables(wire::metadata::GetModelNotes(blob.data())->graphs());
  if (graphs.empty()) return inputs;
  const auto described = Tables(graphs[0]->inputs());
  Copier copier(blob.size());
  for (size_t i = 0; i < std::min(inputs.size(), described.size()); ++i) {
    TFLQ_ASSIGN_OR_RETURN(inputs[i], NormalizationOf(*described[i], copier));
  }
  return inputs;
}

}  // namespace tflq
