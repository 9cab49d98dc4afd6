#ifndef TFLQ_TOOLS_COMPLETION_H_
#define TFLQ_TOOLS_COMPLETION_H_

#include <string>

namespace tflq::cli {

enum class Shell { kBash, kZsh, kFish };

// A script that completes commands, each command's flags, and their words and paths.
std::string CompletionScript(Shell shell);

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_COMPLETION_H_
