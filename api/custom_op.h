#ifndef TFLQ_API_CUSTOM_OP_H_
#define TFLQ_API_CUSTOM_OP_H_

#include "runtime/op_def.h"
#include "tflq/options.h"

namespace tflq::api {

// An operator that stays in float, and that runs the caller's kernel.
std::shared_ptr<const OpDef> DefineCustomOp(std::string name, CustomKernel kernel);

}  // namespace tflq::api

#endif  // TFLQ_API_CUSTOM_OP_H_
