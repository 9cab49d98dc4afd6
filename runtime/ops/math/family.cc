#include "runtime/ops/math/math_ops.h"

namespace tflq {

void AddMathOps(OpList& ops) {
  math::AddArithmetic(ops);
  math::AddPlainArithmetic(ops);
  math::AddComparisons(ops);
  math::AddRectifiers(ops);
  math::AddSigmoids(ops);
  math::AddFunctions(ops);
  math::AddSoftmax(ops);
  math::AddL2Normalization(ops);
  math::AddReductions(ops);
  math::AddScans(ops);
  math::AddResizeBilinear(ops);
  math::AddQuantization(ops);
  math::AddCast(ops);
}

}  // namespace tflq
