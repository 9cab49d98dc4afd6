#ifndef TFLQ_VERIFICATION_INSPECTION_H_
#define TFLQ_VERIFICATION_INSPECTION_H_

#include <string>

#include "runtime/kernel.h"
#include "verification/report.h"

// What `inspect` says of a model: entries with their inputs and outputs, operators by type and
// precision, weights, metadata, and the operators that tflq lacks.

namespace tflq {

// `lowered` is the model once the operators that tflq rewrites to run it are gone, or null.
std::string RenderInspection(const Model& model, const ModelFileFacts& file,
                             const RuntimeOptions& options = {}, const Model* lowered = nullptr);
std::string RenderInspectionJson(const Model& model, const ModelFileFacts& file,
                                 const RuntimeOptions& options = {},
                                 const Model* lowered = nullptr);
// A line for each operator, with the name that flags and messages know it by, and its region.
std::string RenderOperatorList(const Model& model);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_INSPECTION_H_
