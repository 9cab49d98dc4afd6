#ifndef TFLQ_API_SPLIT_OUTPUTS_H_
#define TFLQ_API_SPLIT_OUTPUTS_H_

#include "api/opened_model.h"
#include "verification/report.h"

// With --split-outputs the converter gets a model whose joined outputs are in parts. The reference
// stays whole, and comparisons join the result's parts again, so metrics read it as before.

namespace tflq::api {

absl::Status SplitIfAsked(const Options& options, const RunSettings& settings, OpenedModel& opened,
                          tflq::Report& findings);

// TFLITE_METADATA has an entry for each output, so it cannot describe the parts.
void DropOutputMetadata(Model& converted, tflq::Report& findings);

}  // namespace tflq::api

#endif  // TFLQ_API_SPLIT_OUTPUTS_H_
