#ifndef TFLQ_KERNELS_BILINEAR_H_
#define TFLQ_KERNELS_BILINEAR_H_

#include <cstdint>
#include <span>

// Bilinear interpolation, one axis at a time. In integers the weights have 10 fraction bits.

namespace tflq {

// An output position's two neighbours, as offsets in elements. The lower has the rest of the
// weight.
template <typename Weight>
struct Neighbours {
  int64_t lower = 0;
  int64_t upper = 0;
  Weight upper_weight = 0;
};

// Writes `channels` values for each entry of `columns`.
void StretchRow(const float* row, std::span<const Neighbours<float>> columns, int64_t channels,
                float* out);
void StretchRow(const int8_t* row, std::span<const Neighbours<int32_t>> columns, int64_t channels,
                int32_t* out);
// Mixes two stretched rows. Integers lose the fraction bits of both weights, ties away from zero.
void BlendRows(const float* lower, const float* upper, float upper_weight, std::span<float> out);
void BlendRows(const int32_t* lower, const int32_t* upper, int32_t upper_weight,
               std::span<int8_t> out);

namespace reference {

// For float, and for int8 and int16 with int32 between the two steps.
template <typename T, typename Wide>
void StretchRow(const T* row, std::span<const Neighbours<Wide>> columns, int64_t channels,
                Wide* out);
template <typename T, typename Wide>
void BlendRows(const Wide* lower, const Wide* upper, Wide upper_weight, std::span<T> out);

}  // namespace reference
}  // namespace tflq

#endif  // TFLQ_KERNELS_BILINEAR_H_
