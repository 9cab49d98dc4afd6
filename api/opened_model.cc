#include "api/opened_model.h"

#include "api/fed_back_state.h"
#include "api/sequences.h"
#include "api/spare_inputs.h"
#include "converter/normalize/admit.h"
#include "runtime/decoder.h"

namespace tflq::api {

absl::StatusOr<OpenedModel> OpenModel(const Blob& file, const Options& options,
                                      RunSettings& settings) {
  TFLQ_RETURN_IF_ERROR(CheckOutputsSpareInputs(file, options));
  std::vector<SignatureRepair> repairs;
  TFLQ_ASSIGN_OR_RETURN(Model whole, ReadBlob(file, settings.runtime.limits, &repairs));
  absl::StatusOr<Model> runnable = RunnableModel(whole, options.signatures, settings.runtime);
  TFLQ_RETURN_IF_ERROR(Annotate(runnable.status(), NameOf(file)));
  TFLQ_ASSIGN_OR_RETURN(settings.runtime.fed_back, ResolveStates(*runnable, options));
  TFLQ_ASSIGN_OR_RETURN(const bool decodes, TakesSequences(*runnable, options));
  if (decodes) {
    settings.runtime.custom_ops.push_back(SequenceOperator());
    return OpenedModel{std::move(whole), WithSequenceEntry(*std::move(runnable)),
                       std::move(repairs)};
  }
  return OpenedModel{std::move(whole), *std::move(runnable), std::move(repairs)};
}

Model WithEntriesOf(const Model& reference, const Model& other) {
  return HasSequenceEntry(reference) ? WithSequenceEntry(other) : other;
}

absl::StatusOr<Model> OpenCandidate(const Blob& file, const Options& options,
                                    const RunSettings& settings) {
  TFLQ_RETURN_IF_ERROR(CheckOutputsSpareInputs(file, options));
  TFLQ_ASSIGN_OR_RETURN(Model whole, ReadBlob(file, settings.runtime.limits));
  // A lone signature is matched whatever its key.
  std::span<const std::string> kept = options.signatures;
  if (whole.signatures.size() <= 1) kept = {};
  absl::StatusOr<Model> runnable = RunnableModel(std::move(whole), kept, settings.runtime);
  TFLQ_RETURN_IF_ERROR(Annotate(runnable.status(), NameOf(file)));
  return runnable;
}

}  // namespace tflq::api
