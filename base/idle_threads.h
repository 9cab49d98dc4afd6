#ifndef TFLQ_BASE_IDLE_THREADS_H_
#define TFLQ_BASE_IDLE_THREADS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace tflq {

// Calls body(first, end) on stretches that together cover [0, count): one for this thread, and one
// for each thread that the surrounding ParallelFor has left idle. Where they are cut depends on
// timing, so the result must not. `work` is the number of multiplications in all, or its equal in
// time; a little is not worth another thread.
void SplitAmongIdleThreads(int64_t count, int64_t work,
                           absl::FunctionRef<void(int64_t first, int64_t end)> body);

}  // namespace tflq

#endif  // TFLQ_BASE_IDLE_THREADS_H_
