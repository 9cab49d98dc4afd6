#ifndef TFLQ_KERNELS_SIMD_CONVOLUTION_H_
#define TFLQ_KERNELS_SIMD_CONVOLUTION_H_

#include <memory>

#include "kernels/convolution.h"
#include "kernels/simd/microkernels.h"

namespace tflq::simd {

// Integer results equal those of reference::MakeConvolution, which also takes over on a processor
// without vectors and for extreme shapes.
std::unique_ptr<Convolution> MakeConvolution(ConvolutionSpec spec,
                                             const Microkernels& kernels = BestMicrokernels());

}  // namespace tflq::simd

#endif  // TFLQ_KERNELS_SIMD_CONVOLUTION_H_
