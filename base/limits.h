#ifndef TFLQ_BASE_LIMITS_H_
#define TFLQ_BASE_LIMITS_H_

#include <cstdint>

namespace tflq {

// Bounds on what an input may ask for, set above what real models need.
struct Limits {
  // One computed tensor, and all computed tensors that are alive together.
  int64_t tensor_bytes = int64_t{2} << 30;
  int64_t rank = 8;
  int64_t subgraph_depth = 32;
  // Over all loops, for one sample.
  int64_t loop_iterations = 1'000'000;
  int64_t image_pixels = int64_t{1} << 27;
  // One compressed archive member, unpacked.
  int64_t archive_bytes = int64_t{2} << 30;
};

}  // namespace tflq

#endif  // TFLQ_BASE_LIMITS_H_
