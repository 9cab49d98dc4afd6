#ifndef TFLQ_KERNELS_SIMD_WINOGRAD_H_
#define TFLQ_KERNELS_SIMD_WINOGRAD_H_

#include <memory>

#include "kernels/convolution.h"
#include "kernels/simd/microkernels.h"

// A float convolution with a 3x3 window, in a quarter of the multiplications.
//
// The output is cut into tiles of 4x4 pixels, each of which reads 6x6 inputs. Those and the weights
// are taken as polynomials and evaluated at 0, 1, -1, 2, -2 and infinity along both axes. That
// leaves one matrix product over the channels for each of 36 points, from which the tile is
// interpolated. Results agree with the direct sums to about 110 dB. A value that is not finite
// spoils its whole tile.
//
// Source: Lavin and Gray (2016), "Fast algorithms for convolutional neural networks", F(4x4, 3x3).

namespace tflq::simd {

bool SuitsWinograd(const ConvolutionSpec& spec);
std::unique_ptr<Convolution> MakeWinogradConvolution(ConvolutionSpec spec,
                                                     const Microkernels& kernels);

}  // namespace tflq::simd

#endif  // TFLQ_KERNELS_SIMD_WINOGRAD_H_
