// quantize_model: a thin layer over the public C++ interface.

#include <algorithm>
#include <cstdio>
#include <exception>

#include "base/system/program.h"
#include "tflq/tflq.h"
#include "tools/command_line.h"
#include "tools/output_files.h"
#include "tools/terminal.h"

namespace tflq::cli {
namespace {

enum ExitStatus { kDone = 0, kGateFailed = 1, kWrongUsage = 2, kCannotHandle = 3 };

ExitStatus Fail(const api::Status& status) {
  Complain(sys::Interrupted() ? "interrupted" : status.message);
  return status.code == api::Code::kUsage ? kWrongUsage : kCannotHandle;
}

api::Result<api::Options> OptionsOf(const CommandLine& line) {
  api::Options options;
  for (const Setting& setting : line.settings) {
    if (const auto document = setting.binding().document) options.documents.insert(*document);
    if (setting.binding().set == nullptr) continue;
    api::Status status = api::SetOption(options, setting.name, setting.value);
    if (!status.ok()) return status;
  }
  const std::string* output = line.Find("output");
  if (output && !IsStandardOutput(*output)) options.output_name = *output;
  options.output_paths = OutputPaths(line);
  return options;
}

api::Result<api::Report> Execute(const CommandLine& line, const api::Options& options) {
  std::vector<api::Blob> models;
  for (const std::string& path : line.models) {
    const api::Result<api::Blob> model = api::LoadFile(path);
    if (!model.ok()) return model.status();
    models.push_back(*model);
  }
  if (api::Status status = CheckOutputs(line); !status.ok()) return status;
  switch (line.command) {
    case kVerify:
      return api::Verify(models[0], models[1], options);
    case kRun:
      return api::Run(models[0], options, *line.Find("output"));
    case kInspect:
      return api::Inspect(models[0], options);
    case kCalibrate:
      return api::Calibrate(models[0], options);
    default:
      return api::Quantize(models[0], options);
  }
}

ExitStatus Print(const std::string& text) {
  if (sys::WriteText(stdout, text)) return kDone;
  return Fail({api::Code::kBadInput, "standard output cannot be written"});
}

ExitStatus Present(const CommandLine& line, const api::Report& report) {
  const bool quiet = std::ranges::any_of(OutputPaths(line), IsStandardOutput) || line.Find("quiet");
  if (!quiet && Print(report.summary) != kDone) return kCannotHandle;
  // Only a summary that does not have to fit a screen holds the warnings itself.
  const bool judges = line.command == kQuantize || line.command == kVerify;
  if (quiet || (judges && !line.Find("verbose") && !line.Find("layers"))) {
    for (const std::string& warning : report.warnings) Complain("warning: " + warning);
  }
  if (report.passed) return kDone;
  for (const std::string& gate : report.failed_gates) Complain("gate failed: " + gate);
  if (line.command == kQuantize) Complain(*line.Find("output") + " was written all the same");
  return kGateFailed;
}

ExitStatus Main(CommandLine line) {
  if (!line.usage_error.empty()) return Fail({api::Code::kUsage, line.usage_error});
  if (!line.help.empty()) return Print(line.help);
  if (line.command == kQuantize && !line.Find("output")) {
    line.settings.push_back({"output", DefaultOutput(line)});
  }
  ResolveStandardOutput(line);
  api::Result<api::Options> options = OptionsOf(line);
  if (!options.ok()) return Fail(options.status());

  ProgressBar bar(!line.Find("quiet"));
  const ModelWatch watch(line);
  options->progress = [&](std::string_view stage, int64_t done, int64_t total) {
    bar.Update(stage, done, total);
    // The run command writes its own output, so it has to be stopped before the end of a stage.
    return !sys::Interrupted() && (done < total || watch.Check().ok());
  };
  const api::Result<api::Report> report = Execute(line, *options);
  bar.Clear();
  if (const api::Status status = watch.Check(); !status.ok()) return Fail(status);
  if (!report.ok() || sys::Interrupted()) return Fail(report.status());
  if (const api::Status status = SaveOutputs(line, *report); !status.ok()) return Fail(status);
  return Present(line, *report);
}

}  // namespace
}  // namespace tflq::cli

int main(int argc, char** argv) {
  using namespace tflq::cli;  // NOLINT(google-build-using-namespace)
  tflq::sys::TuneHeap();
  tflq::sys::CatchInterrupts();
  tflq::sys::ExitOnLostMapping(
      "quantize_model: a large file was shortened or became unreadable while it was in use\n",
      kCannotHandle);
  try {
    const int status =
        Main(ParseCommandLine(tflq::sys::Arguments(argc, argv), tflq::api::Version()));
    tflq::sys::ExitIfInterrupted();
    return status;
  } catch (const std::exception& error) {
    Complain(error.what());
    return kCannotHandle;
  }
}
