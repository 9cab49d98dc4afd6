#ifndef TFLQ_CONVERTER_NORMALIZE_NORMALIZE_H_
#define TFLQ_CONVERTER_NORMALIZE_NORMALIZE_H_

#include <string>
#include <vector>

#include "runtime/kernel.h"

namespace tflq {

struct NormalizeOptions {
  RuntimeOptions runtime;
  // Also rewrite operators that would be fine in float, but have no integer form.
  bool integer_only = false;
  // Fix every extent at the one in the file, so that shape arithmetic folds away.
  bool static_shapes = false;
};

// Turns a valid model into plain float32 with the same function and interface. Ranges from
// training leave the graph and become Tensor::trained. Adds a line to `notes` for each change that
// a user should know of. A model that already computes in integers is refused.
absl::Status Normalize(Model& model, const NormalizeOptions& options,
                       std::vector<std::string>& notes);

// After quantization: sets operator versions, drops stale metadata and unused tensors.
void FinishModel(Model& model, const RuntimeOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NORMALIZE_NORMALIZE_H_
