#ifndef TFLQ_CONVERTER_FITTING_CANDIDATE_SCALES_H_
#define TFLQ_CONVERTER_FITTING_CANDIDATE_SCALES_H_

#include "converter/fitting/fit_layer.h"
#include "converter/fitting/hessian.h"

namespace tflq {

// The sets of weight scales that GPTQ chooses among.
//
// At 8 bits the first set fits the largest weight. At fewer bits clipping pays, and it minimizes
// sum U[j,j]^2 d[j]^2, which is what GPTQ would leave if it did not move the weights. It moves them
// apart, so the other sets are larger. An output with few weights also rounds clearly better at
// some scale than at others, so small layers get many sets.
std::vector<std::vector<float>> CandidateScales(const LayerTask& task, const LayerHessian& hessian,
                                                std::span<const float> weights, int thoroughness);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_CANDIDATE_SCALES_H_
