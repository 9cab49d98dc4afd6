#ifndef TFLQ_CONVERTER_FITTING_HESSIAN_H_
#define TFLQ_CONVERTER_FITTING_HESSIAN_H_

#include <Eigen/Core>
#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "converter/fitting/patches.h"

namespace tflq {

// The Hessian of a layer's squared error, which all fitting of weights rests on.
//
// One output of a layer is w'x, for its weights w and a patch x of the input. Changing the weights
// by d changes the summed squared error over the patches by
//
//   sum (d'x)^2 = d' H d,   with H = sum x x'.
//
// H is the same for all outputs of a group. Where a bias takes up the mean error, x is centred
// first. The work grows with the square of H's width, so it is cut into blocks of adjacent input
// channels, and correlations between blocks are ignored. Each block is damped and kept as its
// Cholesky factor L, with H = L L'.

// Adjacent outputs of one group.
struct OutputSpan {
  int64_t first = 0;
  int64_t count = 0;
};

// Its columns are in the order of rising variance.
struct HessianBlock {
  int64_t first_output = 0;
  int64_t output_stride = 0;
  // For each column: how far its weight lies from the output's first weight.
  std::vector<int64_t> offsets;
  // Of the quantized network's input, and of the float network's input minus that.
  Eigen::VectorXf mean;
  Eigen::VectorXf mean_error;
  // The diagonal of H.
  Eigen::VectorXf variance;
  // L; empty where only means were measured, or the inputs never varied.
  Eigen::MatrixXf factor;

  // The index of a weight. `output` counts within the group.
  int64_t At(int64_t output, int64_t column) const {
    return (first_output + output) * output_stride + offsets[column];
  }
  // One row for each output.
  Eigen::MatrixXf Gather(OutputSpan outputs, std::span<const float> weights) const;
};

class LayerHessian {
 public:
  // Gets each factored block that has over twice as many patches as columns, with the sums of e x'
  // over each half of the samples; see Moments. It is called from several threads.
  using BlockObserver = std::function<absl::Status(
      const HessianBlock&, const std::array<Eigen::MatrixXf, 2>& error_products)>;

  // Empty where the inputs are not finite.
  static absl::StatusOr<std::optional<LayerHessian>> Measure(
      const WeightedLayer& layer, const Patches& patches, Patches::Order order,
      int64_t most_columns, const BlockObserver& observer, const Job& job);

  void ForEachBlock(const std::function<void(const HessianBlock&)>& body) const;
  // Calls `body` on all threads, for pieces that share no output. A piece gets its blocks in order.
  absl::Status ForEachPiece(const Job& job,
                            const std::function<void(const HessianBlock&, OutputSpan)>& body) const;

 private:
  explicit LayerHessian(const WeightedLayer& layer) : layer_(&layer) {}

  const WeightedLayer* layer_;
  // By the task that measured them.
  std::vector<std::vector<HessianBlock>> blocks_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_HESSIAN_H_
