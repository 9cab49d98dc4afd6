// Takes the place of data/ in a build with TFLQ_WITH_CODECS off.

#include "data/annotations/annotations.h"
#include "data/labels.h"
#include "data/model_bundle.h"
#include "data/npz_writer.h"
#include "data/open.h"
#include "data/output_guard.h"
#include "data/packed_files.h"
#include "data/pixel_input.h"
#include "data/tokenizer.h"

namespace tflq {
namespace {

absl::Status NoCodecs(const std::string& path) {
  return Unsupported(path, ": this build of tflq has no codecs for data files; supply a data set, ",
                     "or build with -DTFLQ_WITH_CODECS=ON");
}

}  // namespace

absl::StatusOr<DataSet> OpenData(const std::string& path, const Model&, const Entry&,
                                 const DataOptions&, const Job&) {
  return NoCodecs(path);
}

absl::StatusOr<std::vector<PixelNormalization>> FindPixelNormalizations(const Model&, const Entry&,
                                                                        const DataOptions&) {
  return Unsupported(
      "this build of tflq knows nothing of images; build with -DTFLQ_WITH_CODECS=ON");
}

absl::StatusOr<PixelInput> DescribePixelInput(const Model&, const Entry&, const DataOptions&,
                                              DataNotes&) {
  return NoCodecs(TFLQ_OPTION(synthesize));
}

// Preprocessing without a path is refused before any data is opened.
absl::Status CheckOptionsWereUsed(const DataOptions&, bool) { return absl::OkStatus(); }

absl::StatusOr<std::vector<int32_t>> ReadLabels(const std::string& path, const DataDescription&,
                                                const LabelOptions&) {
  return NoCodecs(path);
}

absl::StatusOr<Labels> ReadAnnotations(LabelKind, const AnnotationRequest& request) {
  return NoCodecs(request.path);
}

absl::Status CheckOutputSparesLabels(const std::string&, const std::string& folder) {
  return NoCodecs(folder);
}

absl::StatusOr<ModelCard> ReadModelCard(const Model& model, const Entry&, const std::string&) {
  // Of the files after a model, only this one changes how its outputs are read.
  if (data_io::AsText(model.archive.data.span()).find("metadata.json") == std::string::npos)
    return ModelCard();
  return Unsupported("this build of tflq cannot read the model's metadata.json; build with ",
                     "-DTFLQ_WITH_CODECS=ON");
}

LabelKind GuessLabelKind(const std::string&) { return LabelKind::kNone; }

absl::StatusOr<std::unique_ptr<NpzWriter>> NpzWriter::Create(const std::string& path,
                                                             std::vector<std::string>, int64_t) {
  return NoCodecs(path);
}

absl::Status DumpSamples(const SampleSource&, const Entry&, const std::string& path, const Job&) {
  return NoCodecs(path);
}

absl::StatusOr<BundledModel> ReadBundledModel(const Bytes&, const std::string&, const Limits&) {
  return Unsupported("this build of tflq cannot read zip archives; unpack the bundle, or build ",
                     "with -DTFLQ_WITH_CODECS=ON");
}

absl::StatusOr<Bytes> ReplaceBundledModel(const Bytes& bundle, const BundledModel& model,
                                          const Limits& limits) {
  return ReadBundledModel(bundle, model.path, limits).status();
}

absl::StatusOr<std::optional<int32_t>> FindAddedToken(std::span<const uint8_t>, std::string_view,
                                                      const Limits&) {
  return std::nullopt;
}

}  // namespace tflq
