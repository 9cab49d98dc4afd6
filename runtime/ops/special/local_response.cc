#include <algorithm>
#include <cmath>

#include "kernels/matrix_vector.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

absl::StatusOr<Kernel> PrepareLocalResponse(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(CheckRank(context.input(0), "the input", DType::kFloat32, 4));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kFloat32, context.input(0).shape));
  const Attributes& options = context.options();
  const int64_t radius = options.Int("radius"), depth = context.input(0).dim(3);
  TFLQ_ENSURE(radius >= 0, "its radius must not be negative");
  const float bias = options.Float("bias"), alpha = options.Float("alpha");
  const float beta = options.Float("beta");
  return Kernel([=](const RunContext& run) {
    for (int64_t at = 0, size = run.output().size(); at < size; at += depth) {
      const float* row = run.input(0).As<float>() + at;
      for (int64_t i = 0; i < depth; ++i) {
        const int64_t first = std::max<int64_t>(i - radius, 0);
        const float squares =
            DotFloats(row + first, row + first, std::min(i + radius + 1, depth) - first);
        run.output().As<float>()[at + i] = row[i] * std::pow(bias + alpha * squares, -beta);
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace

void AddLocalResponse(OpList& ops) {
  ops.push_back({.code = OpCode::kLocalResponseNormalization, .prepare = PrepareLocalResponse});
}

}  // namespace tflq::special
