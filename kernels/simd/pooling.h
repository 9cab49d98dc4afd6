#ifndef TFLQ_KERNELS_SIMD_POOLING_H_
#define TFLQ_KERNELS_SIMD_POOLING_H_

#include "kernels/pooling.h"

namespace tflq::simd {

// Integer results equal those of reference::Pool.
void Pool(const PoolSpec& spec, const void* input, void* output);

}  // namespace tflq::simd

#endif  // TFLQ_KERNELS_SIMD_POOLING_H_
