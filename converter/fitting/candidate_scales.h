#ifndef TFLQ_CONVERTER_FITTING_CANDIDATE_SCALES_H_
#define TFLQ_CONVERTER_FITTING_CANDIDATE_SCALES_H_

#include "converter/fitting/fit_layer.h"
#include "converter/fitting/hessian.h"

namespace tflq {

// The sets of weight scales that GPTQ chooses among.
//
// The first set fits the largest weight at 8 bits. At fewer bits clipping pays, and it minimizes
// sum H[j,j] d[j]^2, the error of plain rounding if the inputs were uncorrelated. The other sets
// are slightly larger. An output with few weights rounds clearly better at some scale than at
// others, so small layers get many sets. With many weights the errors average out, and one set is
// enough.
std::vector<std::vector<float>> CandidateScales(const LayerTask& task, const LayerHessian& hessian,
                                                std::span<const float> weights,
                                                std::span<const float> bias, int thoroughness);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_CANDIDATE_SCALES_H_
