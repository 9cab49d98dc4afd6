#ifndef TFLQ_VERIFICATION_LOGIT_WINDOWS_H_
#define TFLQ_VERIFICATION_LOGIT_WINDOWS_H_

#include <functional>

#include "calibration/sample_loop.h"
#include "verification/metric/metric.h"

namespace tflq {

using WindowVisitor = std::function<absl::Status(
    std::span<const TensorView> reference, std::span<const TensorView> candidate, RowWindow rows)>;

// Runs the step's two decoders side by side on its token sequence, and shows their logits a few
// positions at a time. A long text's would take gigabytes.
absl::Status ForEachLogitWindow(const SampleStep& step, const WindowVisitor& visit);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LOGIT_WINDOWS_H_
