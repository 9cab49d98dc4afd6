#ifndef TFLQ_RUNTIME_OPS_MATH_BINARY_H_
#define TFLQ_RUNTIME_OPS_MATH_BINARY_H_

#include "kernels/elementwise.h"
#include "runtime/op_def.h"
#include "runtime/ops/broadcast.h"

// What operators of two broadcast inputs share.

namespace tflq::math {

// Completes a definition with its two inputs, which are data and broadcast up to `rank`.
OpDef BinaryOp(OpDef def, int rank = 4);

// Plans the walk over inputs 0 and 1, and gives the output its shape.
absl::StatusOr<BroadcastPlan> PlanBinary(PrepareContext& context);

// A function of numbers that have no scale. Either form may be missing.
struct PlainFunction {
  double (*real)(double, double) = nullptr;
  int64_t (*integer)(int64_t, int64_t) = nullptr;
  // Why an integer cannot be the second operand, or null if it can.
  const char* (*objection)(int64_t) = nullptr;
};
const char* ObjectToZero(int64_t divisor);

// For inputs of one type. Results are clamped by the node's fused activation.
absl::StatusOr<Kernel> PlainBinaryKernel(const PrepareContext& context, BroadcastPlan plan,
                                         const PlainFunction& function);

// The integer form of `function` under the parameters of the node's operands.
absl::StatusOr<BinaryQuantization> QuantizeBinary(const PrepareContext& context,
                                                  BinaryFunction function);

}  // namespace tflq::math

#endif  // TFLQ_RUNTIME_OPS_MATH_BINARY_H_
