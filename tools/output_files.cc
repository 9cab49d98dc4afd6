#include "tools/output_files.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/file.h"
#include "base/system/files.h"
#include "base/system/paths.h"

namespace tflq::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kStandardOutput[] = "/dev/stdout";

bool IsOutput(const Setting& setting) {
  return setting.binding().kind == api::ValueKind::kOutputPath;
}

std::vector<std::string> InputPaths(const CommandLine& line) {
  std::vector<std::string> paths = line.models;
  for (const Setting& setting : line.settings) {
    if (setting.binding().kind != api::ValueKind::kInputPath) continue;
    const std::string& value = setting.value;
    paths.push_back(value);
    // Only the model can tell which '=' ends a signature.
    for (size_t i = 0; i < value.size(); ++i) {
      if (value[i] == '=') paths.push_back(value.substr(i + 1));
    }
  }
  return paths;
}

bool SameFile(const std::string& one, const std::string& other) {
  const fs::path a = sys::ToPath(one);
  const fs::path b = sys::ToPath(other);
  std::error_code error;
  if (fs::exists(a, error)) return fs::is_regular_file(a, error) && sys::IsSameFile(one, other);
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  const fs::path first = resolved(a);
  return !first.empty() && first == resolved(b);
}

// The errno that writing would meet, or 0.
int WriteError(const std::string& path) {
  const std::optional<sys::FileFacts> facts = sys::FactsOf(path);
  if (!facts && errno != ENOENT) return errno;
  const size_t name = sys::NameStart(path);
  if (sys::IsFolder(path) || name == path.size()) return EISDIR;
  if (facts && !sys::MayWrite(path)) return errno;
  if (facts && !facts->is_regular) return 0;
  return sys::MayWrite(path.substr(0, name) + ".") ? 0 : errno;
}

// A path, and what is to be written there.
using Content = std::pair<std::string, std::span<const uint8_t>>;

// The model comes first.
std::vector<Content> ContentsOf(const CommandLine& line, const api::Report& report) {
  std::vector<Content> contents;
  if (line.command == kQuantize || line.command == kCalibrate) {
    contents.emplace_back(*line.Find("output"), report.output.bytes);
  }
  for (const Setting& setting : line.settings) {
    const auto document = setting.binding().document;
    if (!document && setting.name != "json") continue;
    const std::string& text = document ? report.documents.at(*document) : report.json;
    contents.emplace_back(setting.value,
                          std::span(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
  }
  return contents;
}

absl::Status WriteTogether(const std::vector<Content>& contents) {
  std::vector<std::unique_ptr<PendingFile>> files;
  for (const auto& [path, bytes] : contents) {
    TFLQ_ASSIGN_OR_RETURN(files.emplace_back(), PendingFile::Create(path));
  }
  // What goes to a pipe cannot be taken back, so the regular files are written before it.
  for (const bool direct : {false, true}) {
    for (size_t i = 0; i < files.size(); ++i) {
      if (files[i]->is_direct() != direct) continue;
      TFLQ_RETURN_IF_ERROR(files[i]->Write(contents[i].second));
      TFLQ_RETURN_IF_ERROR(files[i]->Close());
    }
  }
  for (size_t i = files.size(); i-- > 0;) TFLQ_RETURN_IF_ERROR(files[i]->Publish());
  return absl::OkStatus();
}

}  // namespace

std::string DefaultOutput(const CommandLine& line) {
  const std::string* mode = line.Find("mode");
  fs::path path = sys::ToPath(line.models[0]);
  const std::string extension = sys::PathText(path.extension());
  const bool has_own_mode = line.Find("recipe") || extension == ".litertlm";
  std::string suffix = mode ? *mode : has_own_mode ? "quantized" : "int8";
  std::ranges::replace(suffix, '-', '_');
  const bool is_bundle = extension == ".task" || extension == ".litertlm";
  if (is_bundle || extension == ".tflite" || extension == ".lite") path.replace_extension();
  return sys::PathText(path) + "_" + suffix + (is_bundle ? extension : ".tflite");
}

void ResolveStandardOutput(CommandLine& line) {
  for (Setting& setting : line.settings) {
    if (IsOutput(setting) && setting.value == "-") setting.value = kStandardOutput;
  }
}

bool IsStandardOutput(const std::string& path) {
  return path == kStandardOutput || path == "/dev/fd/1" || path == "/proc/self/fd/1";
}

std::vector<std::string> OutputPaths(const CommandLine& line) {
  std::vector<std::string> paths;
  for (const Setting& setting : line.settings) {
    if (IsOutput(setting)) paths.push_back(setting.value);
  }
  return paths;
}

api::Status CheckOutputs(const CommandLine& line) {
  const std::vector<std::string> inputs = InputPaths(line);
  std::vector<const Setting*> earlier;
  for (const Setting& output : line.settings) {
    if (!IsOutput(output)) continue;
    const std::string& path = output.value;
    if (path.empty()) return {api::Code::kUsage, "--" + output.name + ": the path is empty"};
    for (const std::string& input : inputs) {
      if (!SameFile(path, input)) continue;
      return {api::Code::kBadInput, path + ": --" + output.name + " would overwrite an input"};
    }
    for (const Setting* other : earlier) {
      const bool one_stream = IsStandardOutput(path) && IsStandardOutput(other->value);
      if (!one_stream && !SameFile(path, other->value)) continue;
      return {api::Code::kUsage,
              path + ": named by both --" + other->name + " and --" + output.name};
    }
    if (const int error = IsStandardOutput(path) ? 0 : WriteError(path)) {
      return {api::Code::kBadInput,
              path + ": cannot be written: " + std::generic_category().message(error)};
    }
    earlier.push_back(&output);
  }
  return {};
}

ModelWatch::ModelWatch(const CommandLine& line) {
  for (const std::string& path : line.models) stamps_[path] = StampOf(path);
}

ModelWatch::Stamp ModelWatch::StampOf(const std::string& path) {
  std::error_code error;
  const fs::path file = sys::ToPath(path);
  if (!fs::is_regular_file(file, error)) return {};
  return {fs::file_size(file, error), fs::last_write_time(file, error).time_since_epoch().count()};
}

api::Status ModelWatch::Check() const {
  for (const auto& [path, stamp] : stamps_) {
    if (StampOf(path) == stamp) continue;
    return {api::Code::kBadInput, path + ": the file changed during the run; run again"};
  }
  return {};
}

api::Status SaveOutputs(const CommandLine& line, const api::Report& report) {
  const absl::Status status = WriteTogether(ContentsOf(line, report));
  return status.ok() ? api::Status()
                     : api::Status{api::Code::kBadInput, std::string(status.message())};
}

}  // namespace tflq::cli
