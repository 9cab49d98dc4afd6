#ifndef TFLQ_RUNTIME_OP_TABLE_H_
#define TFLQ_RUNTIME_OP_TABLE_H_

#include <span>
#include <string>

#include "runtime/op_def.h"

namespace tflq {

// A Markdown table, sorted by name: each operator's forms on LiteRT and Micro, and its scale rule.
std::string OperatorTable(std::span<const OpDef> ops);

// A Markdown paragraph with the builtin operators that are not among `ops`.
std::string MissingOperators(std::span<const OpDef> ops);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OP_TABLE_H_
