#ifndef TFLQ_CONVERTER_FITTING_FIT_LAYER_H_
#define TFLQ_CONVERTER_FITTING_FIT_LAYER_H_

#include <optional>
#include <set>

#include "base/job.h"
#include "converter/core/weights.h"
#include "converter/fitting/patches.h"

namespace tflq {

struct FitOptions {
  bool bias_correction = true;
  // Refit the weights to the inputs as they really are, and round them with error compensation.
  bool weight_rounding = true;
  // Multiplies the number of patches and of candidate scales.
  int thoroughness = 1;
  // Layers that are left as they were rounded, since their fit lost on held-out samples.
  std::set<NodeId> unfitted;
  // Without it, each layer's weights stay close to its own float ones.
  bool noise_regression = true;
};

struct LayerTask {
  const WeightedLayer& layer;
  std::span<const ReaderInputs> readers;
  WeightGrouping grouping;
  // What the readers' integer kernels allow.
  std::vector<float> least_scales = {};
  float largest_scale = kInfinity;
  // The real values of the stored weights, unless they are to be rounded anew.
  std::optional<std::vector<float>> kept_weights = {};
  // Every reader's bias is going to take up its mean error.
  bool has_free_bias = false;
  // The fit gives the bias of `layer`, which is then the only reader.
  bool corrects_bias = false;
  // The weights are also a table whose rows are looked up.
  bool looked_up = false;
};

struct LayerFit {
  std::optional<QuantizedWeights> weights;
  // Empty unless it was corrected.
  std::vector<float> bias;
  // The memory budget did not hold the whole Hessian of narrow weights.
  bool cut = false;
};

// How many patches a fit takes. `narrow` is for rounding weights to fewer than 8 bits.
int64_t PatchesWanted(const WeightedLayer& layer, bool narrow, const FitOptions& options,
                      const Job& job);

// Makes the quantized layer, on its actual inputs, give what the float one gives on exact ones.
// It measures the Hessian, regresses the incoming noise, rounds with GPTQ and corrects the bias.
// It gives nothing where there are no inputs, or they are not finite.
absl::StatusOr<LayerFit> FitLayer(const LayerTask& task, const FitOptions& options, const Job& job);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_FIT_LAYER_H_
