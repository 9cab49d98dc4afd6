#ifndef TFLQ_RUNTIME_OPS_WEIGHTED_STREAMED_DENSE_H_
#define TFLQ_RUNTIME_OPS_WEIGHTED_STREAMED_DENSE_H_

#include "kernels/convolution.h"
#include "runtime/kernel.h"

namespace tflq {

// A dense layer with float data that keeps no copy of its weights; see
// RuntimeOptions::streams_weights. It takes them a few rows at a time, from float or from a form
// that DequantizeWeights reads. The view and the scales must outlive it.
std::unique_ptr<Convolution> MakeStreamedDense(ConvolutionSpec spec, const TensorView& weights,
                                               std::span<const uint16_t> block_scales);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_STREAMED_DENSE_H_
