#include "converter/fitting/fit_layer.h"

#include <algorithm>

#include "converter/fitting/bias_correction.h"
#include "converter/fitting/candidate_scales.h"
#include "converter/fitting/gptq.h"
#include "converter/fitting/noise_regression.h"

namespace tflq {
namespace {

// The widest block of the Hessian, which bounds the time that a layer takes.
constexpr int64_t kMostColumns = 256;
// A block holds all taps of a channel, so a larger window would not fit.
constexpr int64_t kMostTaps = 1024;

std::vector<float> RealWeights(const QuantizedWeights& weights, const WeightGrouping& grouping) {
  std::vector<float> real(weights.values.size());
  for (int64_t at = 0; at < real.size(); at += grouping.run) {
    const float scale = weights.scales[grouping.ScaleOf(at)];
    for (int64_t i = at; i < at + grouping.run; ++i)
      real[i] = scale * static_cast<float>(weights.values[i]);
  }
  return real;
}

}  // namespace

// The counts were tuned on the models of benchmarks/accuracy.py, for accuracy against time.
int64_t PatchesWanted(const WeightedLayer& layer, const FitOptions& options) {
  const int64_t columns = std::min(layer.taps() * layer.group_channels(), kMostColumns);
  if (!options.weight_rounding) return 1024;
  const int64_t least = layer.group_channels() == 1 ? 384 : 1536;
  return options.thoroughness * options.thoroughness * std::max<int64_t>(least, 12 * columns);
}

absl::StatusOr<std::optional<LayerFit>> FitLayer(const LayerTask& task, const FitOptions& options,
                                                 const Job& job) {
  const WeightedLayer& layer = task.layer;
  if (task.patches.rows() == 0 || layer.taps() > kMostTaps) return std::nullopt;
  const bool rounds = options.weight_rounding && !task.kept_weights;
  const Patches::Order order = !rounds              ? Patches::Order::kMeans
                               : task.corrects_bias ? Patches::Order::kCentered
                                                    : Patches::Order::kRaw;

  // The real weights that rounding aims at.
  const std::span<const float> exact = layer.weights->data.As<float>();
  std::vector<float> target(exact.begin(), exact.end());
  const auto regress = [&](const HessianBlock& block,
                           const std::array<Eigen::MatrixXf, 2>& error_products) {
    return RegressNoise(layer, block, error_products, job, target);
  };
  TFLQ_ASSIGN_OR_RETURN(const std::optional<LayerHessian> hessian,
                        LayerHessian::Measure(layer, task.patches, order,
                                              kMostColumns * options.thoroughness, regress, job));
  if (!hessian) return std::nullopt;

  LayerFit fit;
  if (layer.bias != nullptr)
    fit.bias.assign(layer.bias->data.As<float>().begin(), layer.bias->data.As<float>().end());
  if (rounds) {
    const auto scales = CandidateScales(task, *hessian, target, fit.bias, options.thoroughness);
    TFLQ_ASSIGN_OR_RETURN(fit.weights,
                          RoundWithGptq(layer, *hessian, target, task.grouping, scales, job));
  }
  if (task.corrects_bias) {
    fit.bias.resize(layer.outputs);
    const std::vector<float> stored =
        rounds ? RealWeights(*fit.weights, task.grouping) : task.kept_weights.value();
    TFLQ_RETURN_IF_ERROR(CorrectBias(layer, *hessian, stored, job, fit.bias));
  }
  return fit;
}

}  // namespace tflq
