#ifndef TFLQ_TOOLS_OUTPUT_FILES_H_
#define TFLQ_TOOLS_OUTPUT_FILES_H_

#include "tflq/tflq.h"
#include "tools/command_line.h"

namespace tflq::cli {

// "dir/model_int8.tflite" for "dir/model.tflite".
std::string DefaultOutput(const CommandLine& line);

// Fails, before any work, if a file cannot be written, or would replace an input or another output.
api::Status CheckOutputs(const CommandLine& line);

// Writes the files that the flags name. The model comes last, so that a build system which finds
// it also finds the rest.
api::Status SaveOutputs(const CommandLine& line, const api::Report& report);

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_OUTPUT_FILES_H_
