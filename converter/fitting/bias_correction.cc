#include "converter/fitting/bias_correction.h"

namespace tflq {

absl::Status CorrectBias(const WeightedLayer& layer, const LayerHessian& hessian,
                         std::span<const float> stored_weights, const Job& job,
                         std::span<float> bias) {
  const std::span<const float> exact = layer.weights->data.As<float>();
  return hessian.ForEachPiece(job, [&](const HessianBlock& block, OutputSpan piece) {
    for (int64_t o = piece.first; o < piece.first + piece.count; ++o) {
      float shift = 0;
      for (int64_t j = 0; j < block.columns(); ++j) {
        const int64_t at = block.At(o, j);
        shift += exact[at] * block.mean_error[j] + (exact[at] - stored_weights[at]) * block.mean[j];
      }
      bias[block.first_output + o] += shift;
    }
  });
}

}  // namespace tflq
