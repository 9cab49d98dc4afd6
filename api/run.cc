#include "api/bundles.h"
#include "api/feeds.h"
#include "api/opened_model.h"
#include "data/npz_writer.h"

namespace tflq::api {
namespace {

absl::Status WriteOutputs(const SampleStep& step, NpzWriter& writer) {
  TFLQ_RETURN_IF_ERROR(step.Run(0));
  for (size_t i = 0; i < step.entries[0].outputs.size(); ++i) {
    const TensorView& output = step.Output(0, i);
    TFLQ_RETURN_IF_ERROR(writer.Put(step.index, i, output.type, output.shape,
                                    {output.As<uint8_t>(), static_cast<size_t>(output.bytes())}));
  }
  return absl::OkStatus();
}

absl::StatusOr<Report> RunToFile(const Blob& given, Options options, const std::string& path) {
  options.output_paths.push_back(path);
  TFLQ_ASSIGN_OR_RETURN(const Blob file, ModelInFile(given, options));
  TFLQ_ASSIGN_OR_RETURN(RunSettings settings, SettingsOf(options));
  TFLQ_ASSIGN_OR_RETURN(OpenedModel opened, OpenModel(file, options, settings));
  const auto program = Program::Create(std::move(opened.runnable), settings.runtime);
  if (!program.ok()) return Annotate(program.status(), NameOf(file));
  TFLQ_ASSIGN_OR_RETURN(const Feeds data, OpenOnlyFeeds({options.evaluation, "input"},
                                                        (*program)->model(), options, settings));
  if (data.feeds.size() > 1) return Misuse("run takes the data of one signature");
  const Feed& feed = data.feeds[0];

  TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry((*program)->model(), feed.signature));
  std::vector<std::string> names;
  for (const NamedTensor& output : entry.outputs) names.push_back(output.name);
  TFLQ_ASSIGN_OR_RETURN(const std::unique_ptr<NpzWriter> writer,
                        NpzWriter::Create(path, std::move(names), feed.samples->size()));
  TFLQ_RETURN_IF_ERROR(
      ForEachSample({&*program, 1}, data.feeds, settings, "running",
                    [&](const SampleStep& step) { return WriteOutputs(step, *writer); }));
  TFLQ_RETURN_IF_ERROR(writer->Finish());
  return ReportOnData(data);
}

}  // namespace

inline namespace v1 {

Result<Report> Run(const Blob& model, const Options& options, const std::string& output_path) {
  return PublicResult<Report>([&] { return RunToFile(model, options, output_path); });
}

}  // namespace v1
}  // namespace tflq::api
