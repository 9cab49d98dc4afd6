#ifndef TFLQ_API_BUNDLES_H_
#define TFLQ_API_BUNDLES_H_

#include <functional>

#include "api/bridge.h"

// Lets every command take a container in place of a model: a MediaPipe .task bundle, or a
// .litertlm.

namespace tflq::api {

// The file itself, or if it is a bundle, the model in it that the options name. The linked models
// of a .litertlm stay in their file, which ReadBlob takes as one model.
absl::StatusOr<Blob> ModelInFile(const Blob& file, const Options& options);

// The same for two files, of which one may be a plain model.
absl::StatusOr<std::pair<Blob, Blob>> ModelsInFiles(const Blob& first, const Blob& second,
                                                    const Options& options);

// Converts the model in the file. For a bundle, the output is the bundle with the new model.
absl::StatusOr<Report> ConvertModelInFile(
    const Blob& file, const Options& options,
    const std::function<absl::StatusOr<Report>(const Blob&, const Options&)>& convert);

}  // namespace tflq::api

#endif  // TFLQ_API_BUNDLES_H_
