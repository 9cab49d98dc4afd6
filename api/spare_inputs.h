#ifndef TFLQ_API_SPARE_INPUTS_H_
#define TFLQ_API_SPARE_INPUTS_H_

#include "api/bridge.h"

namespace tflq::api {

// The files that the caller is going to write, and the one that gets the samples as they are fed.
std::vector<std::string> PathsToBeWritten(const Options& options);

// Fails if one of those is the model or another file that the run reads. Samples are left to their
// reader, which alone knows their files.
absl::Status CheckOutputsSpareInputs(const Blob& model, const Options& options);

}  // namespace tflq::api

#endif  // TFLQ_API_SPARE_INPUTS_H_
