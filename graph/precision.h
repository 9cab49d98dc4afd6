#ifndef TFLQ_GRAPH_PRECISION_H_
#define TFLQ_GRAPH_PRECISION_H_

#include <string_view>

namespace tflq {

// The number format in which an operator computes.
enum class Precision {
  kFloat,
  kInt8,
  kInt16,       // int16 activations, int8 weights
  kDynamic,     // float activations, integer weights that the kernel reads
  kWeightOnly,  // float arithmetic on integer weights behind a DEQUANTIZE
  kFloat16,     // float arithmetic on float16 weights behind a DEQUANTIZE
  kUntouched,   // no real values to quantize: shape arithmetic, control flow
};

inline std::string_view PrecisionName(Precision precision) {
  constexpr std::string_view kNames[] = {"float",       "int8",    "int16",    "dynamic",
                                         "weight-only", "float16", "untouched"};
  return kNames[static_cast<int>(precision)];
}

}  // namespace tflq

#endif  // TFLQ_GRAPH_PRECISION_H_
