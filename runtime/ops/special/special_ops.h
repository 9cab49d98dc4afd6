#ifndef TFLQ_RUNTIME_OPS_SPECIAL_SPECIAL_OPS_H_
#define TFLQ_RUNTIME_OPS_SPECIAL_SPECIAL_OPS_H_

#include "runtime/ops/families.h"

namespace tflq::special {

void AddLstmOps(OpList& ops);
void AddRnnOps(OpList& ops);
void AddSvdf(OpList& ops);
void AddConv3DOps(OpList& ops);
void AddDetection(OpList& ops);
void AddTransposeConvBias(OpList& ops);
void AddLocalResponse(OpList& ops);
void AddNonMaxSuppressionOps(OpList& ops);
void AddSpectrumOps(OpList& ops);
void AddAudioFeatureOps(OpList& ops);
void AddArgmaxPoolingOps(OpList& ops);
void AddSegmentOps(OpList& ops);
void AddLookupOps(OpList& ops);
void AddLshProjection(OpList& ops);
void AddRandomOps(OpList& ops);
void AddStablehloGatherOps(OpList& ops);
void AddStablehloWindowOps(OpList& ops);

}  // namespace tflq::special

#endif  // TFLQ_RUNTIME_OPS_SPECIAL_SPECIAL_OPS_H_
