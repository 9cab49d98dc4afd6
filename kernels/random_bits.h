#ifndef TFLQ_KERNELS_RANDOM_BITS_H_
#define TFLQ_KERNELS_RANDOM_BITS_H_

#include <array>
#include <cstdint>

// The counter-based generators of Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
// Counters and keys are given as 64-bit words, the low half first.

namespace tflq {

// Philox4x32 with 10 rounds.
std::array<uint32_t, 4> Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high);
// Threefry2x32 with 20 rounds.
std::array<uint32_t, 2> Threefry(uint64_t key, uint64_t counter);

}  // namespace tflq

#endif  // TFLQ_KERNELS_RANDOM_BITS_H_
