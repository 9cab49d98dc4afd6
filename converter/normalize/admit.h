#ifndef TFLQ_CONVERTER_NORMALIZE_ADMIT_H_
#define TFLQ_CONVERTER_NORMALIZE_ADMIT_H_

#include <span>
#include <string>

#include "converter/core/graph_rewrite.h"

namespace tflq {

// The model as the stock runtime could run it: with only the named signatures, or all where none is
// named, and with builtin operators for tensor lists. It computes exactly what the file does, and
// is the reference that results are verified against. Fails if an operator has no kernel.
absl::StatusOr<Model> RunnableModel(Model model, std::span<const std::string> signatures,
                                    const RuntimeOptions& runtime);

// Another tool's integer operators may have scales that only LiteRT's kernels take. If the target's
// do not, those operators are spelled in float between their roundings, which is what they mean.
absl::Status MakeReferenceRunnable(Model& reference, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NORMALIZE_ADMIT_H_
