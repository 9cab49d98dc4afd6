#ifndef TFLQ_CONVERTER_FITTING_SET_FITTER_H_
#define TFLQ_CONVERTER_FITTING_SET_FITTER_H_

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "calibration/sample_loop.h"
#include "converter/fitting/fit_layer.h"
#include "converter/plan/weight_sets.h"

namespace tflq {

// A reader of a set of weights, and where its parts are in the quantized subgraph.
struct Site {
  // In the float model.
  NodeId id;
  // Empty for a lookup, and for what else cannot be fitted.
  std::optional<WeightedLayer> layer;
  int32_t node = 0;
  int32_t input = kNoTensor;
  int32_t weights = kNoTensor;
  int32_t bias = kNoTensor;
  // Bias correction is on, and nothing else reads the bias.
  bool corrects_bias = false;
};

// On how many sets of weights each method did something.
struct FitCounts {
  int64_t scale_search = 0;
  int64_t weight_rounding = 0;
  int64_t bias_correction = 0;
  // Of those that were rounded: the ones with several readers, and the ones with a cut Hessian.
  int64_t shared = 0;
  int64_t cut = 0;
  // "1200 of 4096 tokens", where the memory budget held no more.
  std::string shortage = {};
};

// Changes the stored weights and biases of a quantized model, one set at a time.
class SetFitter {
 public:
  // For each reader of a set, in its order. Those without inputs have no pairs.
  using Inputs = std::vector<std::vector<InputPair>>;

  SetFitter(const Model& model, const Plan& plan, const FitOptions& options,
            const RunSettings& settings, Model& quantized);

  // Only those that there is something to do for.
  const std::vector<WeightSet>& sets() const { return sets_; }
  const std::vector<Site>& sites(size_t set) const { return states_[set].sites; }
  // Whether its weights are still to be rounded anew.
  bool is_open(size_t set) const { return states_[set].open; }
  // How many patches of a reader's inputs its next fit takes.
  int64_t PatchesWantedBy(size_t set, size_t reader) const;
  const FitCounts& counts() const { return counts_; }

  // Rounds open weights on the inputs of all their readers, or searches their scales if there are
  // none. Then it corrects the biases of the readers that `current` marks.
  absl::Status Fit(size_t set, Inputs inputs, const std::vector<bool>& current);

  // A decoder is fitted on decode alone, whose layers get the same inputs as those of prefill. So
  // a reader outside these subgraphs takes the corrected bias of one that had the same bias.
  void ShareBiasesBeyond(std::set<int32_t> reached) { reached_ = std::move(reached); }

  // The constants that have changed since the last call.
  std::vector<TensorId> TakeChanges() { return std::exchange(changes_, {}); }

 private:
  struct State {
    std::vector<Site> sites;
    bool open = false;
    bool corrected = false;
  };

  Site FindSite(NodeId id, const UseIndex& uses, int32_t node) const;
  ReaderInputs InputsOf(const Site& site, std::vector<InputPair> pairs) const;
  // Returns the bias of a lone reader, where that was corrected along the way.
  absl::StatusOr<std::vector<float>> RoundSet(size_t set, const Inputs& inputs);
  std::span<const float> ExactBias(const Site& site) const;
  float LargestScale(const Site& site) const;
  void WriteWeights(size_t set, QuantizedWeights weights);
  void WriteBias(const Site& site, std::vector<float> bias);

  const Model& model_;
  const Plan& plan_;
  const FitOptions& options_;
  const RunSettings& settings_;
  Model& quantized_;
  std::vector<WeightSet> sets_;
  std::vector<State> states_;
  size_t bytes_since_return_ = 0;
  FitCounts counts_;
  std::optional<std::set<int32_t>> reached_;
  std::vector<TensorId> changes_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_SET_FITTER_H_
