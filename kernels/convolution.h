#ifndef TFLQ_KERNELS_CONVOLUTION_H_
#define TFLQ_KERNELS_CONVOLUTION_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "base/range.h"
#include "kernels/element.h"
#include "kernels/window_geometry.h"

// Every operator with weights is a grouped convolution. A depthwise one has a group for each input
// channel, and a matrix product has a window of one pixel over an image that is one pixel wide.

namespace tflq {

// How an integer sum is brought to the output's scale. See docs/arithmetic.md.
enum class Rescaling {
  kDoubleRounding,  // MultiplyDoubleRounding, on a sum that wraps at 32 bits
  kWide,            // MultiplyWide
  kExact,           // a product in double precision, ties away from zero
};

// In elements. Taps are counted row by row, and input channels within their group.
struct WeightStrides {
  int64_t out = 0;
  int64_t tap = 0;
  int64_t in = 1;
};

// All extents are positive, and `groups` divides both channel counts.
struct ConvolutionShape {
  WindowGeometry window;
  int32_t out_c = 1;
  int32_t groups = 1;
  WeightStrides strides;

  int32_t group_inputs() const { return window.in_c / groups; }
  int32_t group_outputs() const { return out_c / groups; }
  // The number of products in each sum.
  int64_t depth() const { return window.taps() * group_inputs(); }
  bool depthwise() const { return groups > 1 && groups == window.in_c && groups == out_c; }
};

// A product of a [rows, depth] matrix with the transpose of [units, depth] weights.
inline ConvolutionShape DenseShape(int32_t rows, int32_t depth, int32_t units) {
  return {.window = {.in_h = rows, .in_c = depth, .out_h = rows},
          .out_c = units,
          .strides = {.out = depth}};
}

// A zero point lies in its type's range, and that of int16 is 0.
struct ElementFormat {
  Element type = Element::kFloat;
  int32_t zero_point = 0;
};

// Either all three formats are float or none is.
struct ConvolutionSpec {
  static constexpr int64_t kMaxBias = int64_t{1} << 50;

  ConvolutionShape shape;
  ElementFormat input;
  ElementFormat weights;
  ElementFormat output;
  // Of the stored output values.
  Range clamp = kAllReals;

  // The vectors of the form in use have one entry for each output channel.
  std::vector<float> float_bias;
  std::vector<int64_t> integer_bias;
  std::vector<double> multipliers;
  Rescaling rescaling = Rescaling::kDoubleRounding;

  bool is_float() const { return input.type == Element::kFloat; }
};

class Convolution {
 public:
  virtual ~Convolution() = default;

  // Comes before Run, and may be repeated. The weights must stay alive while they are in use,
  // unless it copies them.
  virtual void SetWeights(const void* weights) = 0;
  virtual bool CopiesWeights() const { return false; }
  virtual int64_t ScratchBytes() const { return 0; }
  // Threads may call this at once, each with its own scratch memory.
  virtual void Run(const void* input, void* output, void* scratch) const = 0;
  // The same, but it may leave out the output's rows from `rows` on. For a DenseShape.
  virtual void RunFirstRows(int64_t /*rows*/, const void* input, void* output,
                            void* scratch) const {
    Run(input, output, scratch);
  }
};

}  // namespace tflq

#endif  // TFLQ_KERNELS_CONVOLUTION_H_
