#ifndef TFLQ_KERNELS_SIMD_OWN_SCRATCH_H_
#define TFLQ_KERNELS_SIMD_OWN_SCRATCH_H_

#include <cstdint>

#include "hwy/aligned_allocator.h"

namespace tflq::simd {

// Scratch memory for one stretch of a split convolution. Only one stretch can use the caller's.
class OwnScratch {
 public:
  OwnScratch(void* callers, int64_t bytes) : data_(static_cast<uint8_t*>(callers)) {
    if (data_ != nullptr || bytes == 0) return;
    allocated_ = hwy::AllocateAligned<uint8_t>(bytes);
    if (!allocated_) throw std::bad_alloc();
    data_ = allocated_.get();
  }

  uint8_t* data() const { return data_; }

 private:
  uint8_t* data_;
  hwy::AlignedFreeUniquePtr<uint8_t[]> allocated_;
};

}  // namespace tflq::simd

#endif  // TFLQ_KERNELS_SIMD_OWN_SCRATCH_H_
