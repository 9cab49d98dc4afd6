#ifndef TFLQ_TOOLS_OUTPUT_FILES_H_
#define TFLQ_TOOLS_OUTPUT_FILES_H_

#include "tflq/tflq.h"
#include "tools/command_line.h"

namespace tflq::cli {

// "dir/model_int8.tflite" for "dir/model.tflite".
std::string DefaultOutput(const CommandLine& line);

// Turns each output named "-" into the path of standard output.
void ResolveStandardOutput(CommandLine& line);
bool IsStandardOutput(const std::string& path);
std::vector<std::string> OutputPaths(const CommandLine& line);

// Fails, before any work, if a file cannot be written, or would replace an input or another output.
api::Status CheckOutputs(const CommandLine& line);

// Tells whether a model file was changed after this was made. The result would then describe the
// old model and be newer than the new one, so a build system would take it for up to date.
class ModelWatch {
 public:
  explicit ModelWatch(const CommandLine& line);
  api::Status Check() const;

 private:
  // A file's size and its time of change. Zeros for a pipe.
  using Stamp = std::pair<uintmax_t, int64_t>;
  static Stamp StampOf(const std::string& path);

  std::map<std::string, Stamp> stamps_;
};

// Writes the files that the flags name. No file appears before all have been written, and the model
// appears last, so that a build system which finds it also finds the rest.
api::Status SaveOutputs(const CommandLine& line, const api::Report& report);

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_OUTPUT_FILES_H_
