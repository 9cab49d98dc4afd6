#include "runtime/ops/families.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq {

void AddSpecialOps(OpList& ops) {
  special::AddLstmOps(ops);
  special::AddRnnOps(ops);
  special::AddSvdf(ops);
  special::AddConv3DOps(ops);
  special::AddDetection(ops);
  special::AddTransposeConvBias(ops);
  special::AddLocalResponse(ops);
  special::AddNonMaxSuppressionOps(ops);
  special::AddSpectrumOps(ops);
  special::AddAudioFeatureOps(ops);
  special::AddArgmaxPoolingOps(ops);
  special::AddSegmentOps(ops);
  special::AddLookupOps(ops);
  special::AddLshProjection(ops);
  special::AddRandomOps(ops);
  special::AddStablehloGatherOps(ops);
  special::AddStablehloWindowOps(ops);
}

}  // namespace tflq
