#ifndef TFLQ_CONVERTER_FITTING_FIT_LAYER_H_
#define TFLQ_CONVERTER_FITTING_FIT_LAYER_H_

#include <optional>
#include <set>

#include "base/job.h"
#include "converter/fitting/patches.h"
#include "converter/weights.h"

namespace tflq {

struct FitOptions {
  bool bias_correction = true;
  // Refit the weights to the inputs as they really are, and round them with error compensation.
  bool weight_rounding = true;
  // Multiplies the number of patches and of candidate scales.
  int thoroughness = 1;
  // Layers that are left as they were rounded, since their fit lost on held-out samples.
  std::set<NodeId> unfitted;
};

struct LayerTask {
  const WeightedLayer& layer;
  const Patches& patches;
  WeightGrouping grouping;
  // Float where the layer's input is not quantized.
  Encoding input;
  float largest_scale = kInfinity;
  // The real values of the stored weights, unless they are to be rounded anew.
  std::optional<std::vector<float>> kept_weights;
  bool corrects_bias = true;
};

struct LayerFit {
  std::optional<QuantizedWeights> weights;
  std::vector<float> bias;
};

// How many patches a fit should be given.
int64_t PatchesWanted(const WeightedLayer& layer, const FitOptions& options);

// Makes the quantized layer, on its actual inputs, give what the float one gives on exact ones.
// It measures the Hessian, regresses the incoming noise, rounds with GPTQ and corrects the bias.
// Empty where the inputs are not finite.
absl::StatusOr<std::optional<LayerFit>> FitLayer(const LayerTask& task, const FitOptions& options,
                                                 const Job& job);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_FIT_LAYER_H_
