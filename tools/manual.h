#ifndef TFLQ_TOOLS_MANUAL_H_
#define TFLQ_TOOLS_MANUAL_H_

#include <string>

namespace tflq::cli {

// quantize_model(1), in roff.
std::string ManualPage(const std::string& version);

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_MANUAL_H_
