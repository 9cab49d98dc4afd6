#include "converter/fitting/fit_layer.h"

#include <algorithm>

#include "converter/fitting/bias_correction.h"
#include "converter/fitting/candidate_scales.h"
#include "converter/fitting/gptq.h"
#include "converter/fitting/noise_regression.h"

namespace tflq {
namespace {

// The widest block of the Hessian for 8-bit weights, which bounds the time that a layer takes.
// Narrow weights have far more to gain, and get as much of it as the memory budget holds.
constexpr int64_t kMostColumns = 256;
// A block holds all taps of a channel, so a larger window would not fit.
constexpr int64_t kMostTaps = 1024;

int64_t WidestBlock(bool narrow, const Job& job) {
  return narrow ? std::max(WidestHessian(job.memory_budget), kMostColumns) : kMostColumns;
}

bool HasErrors(std::span<const ReaderInputs> readers) {
  return std::ranges::any_of(readers, [](const ReaderInputs& reader) {
    return !reader.pairs.empty() && reader.pairs[0].exact != reader.pairs[0].actual;
  });
}

}  // namespace

// The counts were tuned on the models of benchmarks/accuracy.py, for accuracy against time.
int64_t PatchesWanted(const WeightedLayer& layer, bool narrow, const FitOptions& options,
                      const Job& job) {
  if (!options.weight_rounding) return 1024;
  const int64_t columns = std::min(layer.taps() * layer.group_channels(), WidestBlock(narrow, job));
  const int64_t least = layer.group_channels() == 1 ? 384 : 1536;
  return options.thoroughness * options.thoroughness * std::max<int64_t>(least, 12 * columns);
}

absl::StatusOr<LayerFit> FitLayer(const LayerTask& task, const FitOptions& options,
                                  const Job& job) {
  const WeightedLayer& layer = task.layer;
  LayerFit fit;
  if (layer.taps() > kMostTaps) return fit;
  const bool rounds = !task.kept_weights, narrow = rounds && task.grouping.bits < 8;
  const int64_t widest = WidestBlock(narrow, job);
  Patches patches(layer, task.readers, PatchesWanted(layer, narrow, options, job));
  if (patches.rows() == 0) return fit;
  if (narrow) patches.ShrinkOutliers();
  const HessianOptions how = {.order = !rounds              ? Patches::Order::kMeans
                                       : task.has_free_bias ? Patches::Order::kCentered
                                                            : Patches::Order::kRaw,
                              .most_columns = narrow ? widest : widest * options.thoroughness,
                              .block_size = task.grouping.block_size,
                              .narrow = narrow,
                              .looked_up = task.looked_up};
  // The real weights that rounding aims at.
  const std::span<const float> exact = layer.weights->data.As<float>();
  std::vector<float> target;
  LayerHessian::BlockObserver regress;
  if (rounds && options.noise_regression && HasErrors(task.readers)) {
    target.assign(exact.begin(), exact.end());
    regress = [&](const HessianBlock& block, std::array<Matrix, 2> error_products) {
      return RegressNoise(layer, block, std::move(error_products), job, target);
    };
  }
  TFLQ_ASSIGN_OR_RETURN(const std::optional<LayerHessian> hessian,
                        LayerHessian::Measure(layer, patches, how, regress, job));
  if (!hessian) return fit;

  if (rounds) {
    const std::span<const float> aim = regress ? target : exact;
    TFLQ_ASSIGN_OR_RETURN(
        fit.weights,
        RoundWithGptq(layer, *hessian, aim, task.grouping,
                      CandidateScales(task, *hessian, aim, options.thoroughness), job));
    fit.cut = narrow && layer.taps() * layer.group_channels() > widest;
  }
  if (task.corrects_bias) {
    if (layer.bias != nullptr)
      fit.bias.assign(layer.bias->data.As<float>().begin(), layer.bias->data.As<float>().end());
    fit.bias.resize(layer.outputs);
    TFLQ_RETURN_IF_ERROR(CorrectBias(
        layer, *hessian, rounds ? RealWeights(*fit.weights, task.grouping) : *task.kept_weights,
        job, fit.bias));
  }
  return fit;
}

}  // namespace tflq
