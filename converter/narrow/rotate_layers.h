#ifndef TFLQ_CONVERTER_NARROW_ROTATE_LAYERS_H_
#define TFLQ_CONVERTER_NARROW_ROTATE_LAYERS_H_

#include "converter/core/request.h"
#include "runtime/kernel.h"

namespace tflq {

// Rotation of a dense layer's inputs, in builtin operators.
//
// For an orthogonal R, x W' = (x R)(W R)'. If R mixes each input evenly with many others, the rows
// of W R have no outliers that would set their scales, and those of x R have none that would set
// the kernel's own rounding of its input (QuaRot, Ashkboos and others, 2024).
//
// R is block-diagonal, and each block is the same Hadamard matrix with random signs. So x R is a
// RESHAPE into groups, a small float FULLY_CONNECTED, and a RESHAPE back. Layers that read the same
// tensor share those. A table that is also a layer's weights is stored rotated, and its rows are
// turned back after the lookup.

// The size of a group sets the cost: so many float products for each input.
inline constexpr int kLargestRotation = 128;

// Rotates the layers with float activations whose choice forces it. With `where_it_pays`, and in a
// model with weights under 8 bits, it also rotates those whose weights then round better. Returns
// how many sets of weights.
int64_t RotateLayers(Model& model, const Request& request, bool where_it_pays,
                     const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NARROW_ROTATE_LAYERS_H_
