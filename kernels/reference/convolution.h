#ifndef TFLQ_KERNELS_REFERENCE_CONVOLUTION_H_
#define TFLQ_KERNELS_REFERENCE_CONVOLUTION_H_

#include <memory>

#include "kernels/convolution.h"

namespace tflq::reference {

std::unique_ptr<Convolution> MakeConvolution(ConvolutionSpec spec);

}  // namespace tflq::reference

#endif  // TFLQ_KERNELS_REFERENCE_CONVOLUTION_H_
