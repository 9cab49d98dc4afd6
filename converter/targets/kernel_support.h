#ifndef TFLQ_CONVERTER_TARGETS_KERNEL_SUPPORT_H_
#define TFLQ_CONVERTER_TARGETS_KERNEL_SUPPORT_H_

#include <string>

#include "converter/core/choice.h"
#include "runtime/op_def.h"

namespace tflq {

// The Support bits that the operator itself needs; a DEQUANTIZE hides the form of stored weights.
uint32_t FormOf(const Choice& choice);

// Why a runtime has no kernel for this float node in this form, or "".
std::string RuntimeObstacle(Runtime runtime, const Subgraph& graph, const Node& node,
                            const OpDef& def, const Choice& choice);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_KERNEL_SUPPORT_H_
