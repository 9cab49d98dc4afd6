#ifndef TFLQ_CONVERTER_SEARCH_INPUT_GRID_H_
#define TFLQ_CONVERTER_SEARCH_INPUT_GRID_H_

#include <map>

#include "converter/candidates/workbench.h"

namespace tflq {

// Ranges for the inputs that hold few distinct values, as images do. A scale that matches their
// spacing adds no error at all. But if zero falls between two of them, as it does for pixels mapped
// to [-1, 1], that scale puts every value on a rounding tie, and a slightly different one is
// better. Runtimes break ties differently, so no bias could make up for them. The same holds for
// what a model's own normalization makes of such an input.
absl::StatusOr<std::map<TensorId, Range>> FitInputGrids(const Workbench& bench);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_INPUT_GRID_H_
