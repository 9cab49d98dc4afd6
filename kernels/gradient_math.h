#ifndef TFLQ_KERNELS_GRADIENT_MATH_H_
#define TFLQ_KERNELS_GRADIENT_MATH_H_

#include <span>

#include "base/range.h"
#include "kernels/matrix.h"

// The loops of a backward pass that no forward kernel has. Pointers stand for runs that are as long
// as the span beside them.

namespace tflq {

// sum(r, c) += a(r, c) * b(r, c), over the rows and columns of `a`. A stride of 0 repeats values of
// `b`, or adds along that axis of `sum`. Other column strides are 1.
void AddElementProducts(ConstMatrix a, ConstMatrix b, MutableMatrix sum);

// Moves each value of `gradient` to `sum` where `a` equals `b`. All four have the same shape.
void MoveWhereEqual(ConstMatrix a, ConstMatrix b, MutableMatrix gradient, MutableMatrix sum);

// Zeroes the gradient where a value does not lie strictly between the bounds.
void KeepWithin(const float* values, Range bounds, std::span<float> gradient);

// Raises each value by `share` of its magnitude, or of a sixteenth of the mean finite magnitude if
// that is more.
void Nudge(const float* values, float share, std::span<float> nudged);

// Replaces each result of the nudged values by gradient * (result - y) / step, or by 0 if that
// slope is not finite.
void ChainDifferences(const float* gradient, const float* y, const float* step,
                      std::span<float> result);

// Of gradient * error, where the error is that of clamping each value and rounding it to a multiple
// of `scale`. Infinities count as 1e30.
struct EffectSums {
  double sum = 0;
  double squares = 0;
};
EffectSums RoundingEffects(const float* values, Range bounds, float scale,
                           std::span<const float> gradient);

}  // namespace tflq

#endif  // TFLQ_KERNELS_GRADIENT_MATH_H_
