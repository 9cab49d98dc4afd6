#include "api/bundles.h"

#include "data/model_bundle.h"

namespace tflq::api {
namespace {

bool IsBundle(const Blob& file) { return BundleStart(file.bytes).has_value(); }

}  // namespace

absl::StatusOr<Blob> ModelInFile(const Blob& file, const Options& options) {
  if (!IsBundle(file)) {
    if (options.member.empty()) return file;
    return Misuse("--member names a model in a .task bundle, but ", NameOf(file), " is no bundle");
  }
  TFLQ_ASSIGN_OR_RETURN(const RunSettings settings, SettingsOf(options));
  const absl::StatusOr<BundledModel> model =
      ReadBundledModel(ToBytes(file), options.member, settings.runtime.limits);
  TFLQ_RETURN_IF_ERROR(Annotate(model.status(), NameOf(file)));
  return ToBlob(model->content, Cat(NameOf(file), "/", model->path));
}

absl::StatusOr<std::pair<Blob, Blob>> ModelsInFiles(const Blob& first, const Blob& second,
                                                    const Options& options) {
  std::pair models(first, second);
  const bool any_bundle = IsBundle(first) || IsBundle(second);
  for (Blob* file : {&models.first, &models.second}) {
    if (any_bundle && !IsBundle(*file)) continue;
    TFLQ_ASSIGN_OR_RETURN(*file, ModelInFile(*file, options));
  }
  return models;
}

absl::StatusOr<Report> ConvertModelInFile(
    const Blob& file, const Options& options,
    const std::function<absl::StatusOr<Report>(const Blob&, const Options&)>& convert) {
  TFLQ_ASSIGN_OR_RETURN(const Blob model, ModelInFile(file, options));
  if (!IsBundle(file)) return convert(model, options);

  const std::string path = model.name.substr(NameOf(file).size() + 1);
  Options for_member = options;
  for_member.output_name += "/" + path;
  TFLQ_ASSIGN_OR_RETURN(Report report, convert(model, for_member));
  TFLQ_ASSIGN_OR_RETURN(const RunSettings settings, SettingsOf(options));
  absl::StatusOr<Bytes> bundle =
      ReplaceBundledModel(ToBytes(file), {path, ToBytes(report.output)}, settings.runtime.limits);
  TFLQ_RETURN_IF_ERROR(Annotate(bundle.status(), NameOf(file)));
  report.output = ToBlob(*std::move(bundle), options.output_name);
  return report;
}

}  // namespace tflq::api
