#include "schema/tflite_metadata.h"

#include <algorithm>
#include <cmath>

#include "schema/wire.h"
#include "tflite_metadata_generated.h"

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

// A verified entry. For a model without one, `root` is null and the lists are empty.
struct OpenedMetadata {
  Bytes blob;
  const wire::metadata::ModelNotes* root = nullptr;
  std::vector<const wire::metadata::TensorNotes*> inputs;
  std::vector<const wire::metadata::TensorNotes*> outputs;
};

absl::StatusOr<OpenedMetadata> OpenMetadata(const Model& model) {
  const auto entry = std::ranges::find(model.metadata, "TFLITE_METADATA", &Metadata::name);
  if (entry == model.metadata.end()) return OpenedMetadata();
  OpenedMetadata opened = {Aligned(entry->data, 8)};
  flatbuffers::Verifier verifier = VerifierFor(opened.blob);
  TFLQ_ENSURE(opened.blob.size() >= 8 && wire::metadata::VerifyModelNotesBuffer(verifier),
              "the model's TFLITE_METADATA is damaged");
  opened.root = wire::metadata::GetModelNotes(opened.blob.data());
  if (const auto graphs = Tables(opened.root->graphs()); !graphs.empty()) {
    opened.inputs = Tables(graphs[0]->inputs());
    opened.outputs = Tables(graphs[0]->outputs());
  }
  return opened;
}

int64_t SampleRateOf(const wire::metadata::TensorNotes& input) {
  const wire::metadata::Content* content = input.content();
  return content && content->kind_as_Sound() ? content->kind_as_Sound()->sample_rate() : 0;
}

std::string ClassFileOf(const wire::metadata::TensorNotes& output, Copier& copier) {
  using enum wire::metadata::FileRole;
  for (const wire::metadata::PackedFile* file : Tables(output.files())) {
    if (file->role() == NamesOfPlaces || file->role() == NamesOfValues)
      return copier.Text(file->name());
  }
  return "";
}

}  // namespace

absl::StatusOr<std::vector<InputNormalization>> ReadInputNormalization(const Model& model) {
  std::vector<InputNormalization> inputs(
      model.subgraphs.empty() ? 0 : model.subgraphs[0].inputs.size());
  TFLQ_ASSIGN_OR_RETURN(const OpenedMetadata opened, OpenMetadata(model));
  Copier copier(opened.blob.size());
  for (size_t i = 0; i < std::min(inputs.size(), opened.inputs.size()); ++i) {
    TFLQ_ASSIGN_OR_RETURN(inputs[i], NormalizationOf(*opened.inputs[i], copier));
  }
  return inputs;
}

absl::StatusOr<MetadataNotes> ReadMetadataNotes(const Model& model) {
  TFLQ_ASSIGN_OR_RETURN(const OpenedMetadata opened, OpenMetadata(model));
  Copier copier(opened.blob.size());
  MetadataNotes notes = {opened.root ? copier.Text(opened.root->author()) : ""};
  const Subgraph& graph = model.subgraphs[0];
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    notes.sample_rates.push_back(i < opened.inputs.size() ? SampleRateOf(*opened.inputs[i]) : 0);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    notes.class_files.push_back(i < opened.outputs.size() ? ClassFileOf(*opened.outputs[i], copier)
                                                          : "");
  }
  return notes;
}

}  // namespace tflq
