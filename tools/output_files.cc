#include "tools/output_files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

namespace tflq::cli {
namespace {

namespace fs = std::filesystem;

bool IsOutput(const Setting& setting) {
  const bool standard_output = setting.name == "json" && setting.value == "-";
  return setting.binding().kind == api::ValueKind::kOutputPath && !standard_output;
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

bool SameFile(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::exists(a, error)) return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  const fs::path first = resolved(a);
  return !first.empty() && first == resolved(b);
}

// The errno that writing would meet, or 0.
int WriteError(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error && error.value() != ENOENT) return error.value();
  if (fs::is_directory(status) || !path.has_filename()) return EISDIR;
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0) return errno;
  if (fs::is_other(status)) return 0;
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  return access(folder.c_str(), W_OK | X_OK) == 0 ? 0 : errno;
}

api::Status SaveText(const std::string& path, const std::string& text) {
  return api::SaveFile(path, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
}

}  // namespace

std::string DefaultOutput(const CommandLine& line) {
  const std::string* mode = line.Find("mode");
  std::string suffix = mode ? *mode : line.Find("recipe") ? "quantized" : "int8";
  std::ranges::replace(suffix, '-', '_');
  fs::path path = line.models[0];
  if (path.extension() == ".tflite" || path.extension() == ".lite") path.replace_extension();
  return path.string() + "_" + suffix + ".tflite";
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
      if (!SameFile(path, other->value)) continue;
      return {api::Code::kUsage,
              path + ": named by both --" + other->name + " and --" + output.name};
    }
    if (const int error = WriteError(path)) {
      return {api::Code::kBadInput,
              path + ": cannot be written: " + std::generic_category().message(error)};
    }
    earlier.push_back(&output);
  }
  return {};
}

api::Status SaveOutputs(const CommandLine& line, const api::Report& report) {
  for (const Setting& setting : line.settings) {
    api::Status status;
    if (const auto document = setting.binding().document) {
      status = SaveText(setting.value, report.documents.at(*document));
    } else if (setting.name == "json" && IsOutput(setting)) {
      status = SaveText(setting.value, report.json);
    }
    if (!status.ok()) return status;
  }
  if (line.command != kQuantize && line.command != kCalibrate) return {};
  return api::SaveFile(*line.Find("output"), report.output.bytes);
}

}  // namespace tflq::cli
