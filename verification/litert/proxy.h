#ifndef TFLQ_VERIFICATION_LITERT_PROXY_H_
#define TFLQ_VERIFICATION_LITERT_PROXY_H_

#include <memory>

#include "calibration/sample_loop.h"
#include "verification/litert/litert_process.h"

namespace tflq {

// A model with the inputs and outputs of `model`, in which each entry is one operator that calls
// `process`. So all that runs models can run them in LiteRT, with quantized inputs, fed-back state
// and a decoder's token sequences. `settings` gets the operator, and one thread.
Model ProxyOf(const Model& model, std::shared_ptr<LiteRtProcess> process, RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LITERT_PROXY_H_
