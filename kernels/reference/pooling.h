#ifndef TFLQ_KERNELS_REFERENCE_POOLING_H_
#define TFLQ_KERNELS_REFERENCE_POOLING_H_

#include "kernels/pooling.h"

namespace tflq::reference {

void Pool(const PoolSpec& spec, const void* input, void* output);

}  // namespace tflq::reference

#endif  // TFLQ_KERNELS_REFERENCE_POOLING_H_
