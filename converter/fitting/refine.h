#ifndef TFLQ_CONVERTER_FITTING_REFINE_H_
#define TFLQ_CONVERTER_FITTING_REFINE_H_

#include <span>

#include "calibration/sample_loop.h"
#include "converter/fitting/set_fitter.h"
#include "converter/plan/plan.h"
#include "verification/conversion_record.h"

namespace tflq {

// Fits the weights and biases of a rewritten model one layer after another, each fed by the real
// quantized network before it. It uses as many of the samples as the memory budget holds.
//
// Shared weights are rounded once, when their first reader is reached, so that every later layer is
// fitted to what the file will hold. Readers in other signatures have been brought to the same
// point. Later readers in the same one, such as the last layer of a language model whose first is
// a lookup in the same table, give the inputs that they have in the float model.
//
// Weights under 8 bits that no data reaches get only a search for their scales.
absl::StatusOr<FitCounts> Refine(const Model& model, const Plan& plan, std::span<const Feed> feeds,
                                 const FitOptions& options, const RunSettings& settings,
                                 Model& quantized);

// Lists the methods of fitting that did something, with their counts, in place of those asked for.
void RecordFitting(const FitCounts& counts, ConversionRecord& record);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_REFINE_H_
