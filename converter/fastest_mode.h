#ifndef TFLQ_CONVERTER_FASTEST_MODE_H_
#define TFLQ_CONVERTER_FASTEST_MODE_H_

#include <functional>

#include "converter/converter.h"

namespace tflq {

// --mode auto. Rewrites for integers change the graph, so each mode that the target has is a
// conversion of its own, which the allocator widens until it meets the goal at the least time. The
// fastest of those wins. A mode is left as soon as it cannot beat one that has met the goal.
absl::StatusOr<Conversion> ConvertToFastest(
    const Model& model, const ConverterOptions& options,
    const std::function<absl::StatusOr<Conversion>(const ConverterOptions&)>& convert);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FASTEST_MODE_H_
