#include "api/bundles.h"
#include "api/feeds.h"
#include "api/opened_model.h"
#include "data/npz_writer.h"
#include "runtime/decoder.h"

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

// One row for each sample. Negative tokens pad it, as they do in data.
absl::Status WriteDecodedTokens(const SampleSource& decoded, const std::string& path) {
  std::vector<std::vector<int32_t>> rows;
  tflq::Sample sample;
  size_t longest = 0;
  for (int64_t i = 0; i < decoded.size(); ++i) {
    TFLQ_RETURN_IF_ERROR(decoded.Read(i, sample));
    const std::span<const int32_t> tokens = sample.back().As<int32_t>();
    longest = std::max(longest, rows.emplace_back(tokens.begin(), tokens.end()).size());
  }
  TFLQ_ASSIGN_OR_RETURN(const auto writer, NpzWriter::Create(path, {"tokens"}, decoded.size()));
  for (int64_t i = 0; i < decoded.size(); ++i) {
    rows[i].resize(longest, -1);
    TFLQ_RETURN_IF_ERROR(writer->Put(i, 0, DType::kInt32, Shape{static_cast<int32_t>(longest)},
                                     Bytes::Of(std::move(rows[i])).span()));
  }
  return writer->Finish();
}

absl::StatusOr<Report> RunToFile(const Blob& given, Options options, const std::string& path) {
  options.output_paths.push_back(path);
  TFLQ_ASSIGN_OR_RETURN(const Blob file, ModelInFile(given, options));
  TFLQ_ASSIGN_OR_RETURN(RunSettings settings, SettingsOf(options));
  settings.runtime.gives_all_logits = true;
  TFLQ_ASSIGN_OR_RETURN(OpenedModel opened, OpenModel(file, options, settings));
  const auto program = Program::Create(std::move(opened.runnable), settings.runtime);
  if (!program.ok()) return Annotate(program.status(), NameOf(file));
  TFLQ_ASSIGN_OR_RETURN(const Feeds data, OpenOnlyFeeds({options.evaluation, "input"},
                                                        (*program)->model(), options, settings));
  if (data.feeds.size() > 1) return Misuse("run takes the data of one signature");
  const Feed& feed = data.feeds[0];

  if (!options.prompt.empty() && feed.signature == kSequenceKey) {
    TFLQ_RETURN_IF_ERROR(WriteDecodedTokens(*feed.samples, path));
    return ReportOnData(data);
  }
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
