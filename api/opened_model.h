#ifndef TFLQ_API_OPENED_MODEL_H_
#define TFLQ_API_OPENED_MODEL_H_

#include "api/bridge.h"

namespace tflq::api {

struct OpenedModel {
  // The user's whole file, which origins, statistics and recipes refer to.
  Model whole;
  // What data is fed to and results are held against; see RunnableModel. A language model with
  // a cache has the entry for token sequences here.
  Model runnable;
  std::vector<SignatureRepair> repairs;
};

// Also checks the options' fed-back state against the model, and adds it to `settings`.
absl::StatusOr<OpenedModel> OpenModel(const Blob& file, const Options& options,
                                      RunSettings& settings);

// Adds the entry for token sequences, where the reference has it.
Model WithEntriesOf(const Model& reference, const Model& other);

// The second model of a comparison, which may have been made with fewer signatures.
absl::StatusOr<Model> OpenCandidate(const Blob& file, const Options& options,
                                    const RunSettings& settings);

}  // namespace tflq::api

#endif  // TFLQ_API_OPENED_MODEL_H_
