#ifndef TFLQ_RUNTIME_OPS_MATH_MATH_OPS_H_
#define TFLQ_RUNTIME_OPS_MATH_MATH_OPS_H_

#include "runtime/ops/families.h"

namespace tflq::math {

void AddArithmetic(OpList& ops);
void AddPlainArithmetic(OpList& ops);
void AddComparisons(OpList& ops);
void AddRectifiers(OpList& ops);
void AddSigmoids(OpList& ops);
void AddFunctions(OpList& ops);
void AddSoftmax(OpList& ops);
void AddL2Normalization(OpList& ops);
void AddReductions(OpList& ops);
void AddScans(OpList& ops);
void AddResizeBilinear(OpList& ops);
void AddQuantization(OpList& ops);
void AddCast(OpList& ops);

}  // namespace tflq::math

#endif  // TFLQ_RUNTIME_OPS_MATH_MATH_OPS_H_
