#ifndef TFLQ_CONVERTER_FITTING_HESSIAN_H_
#define TFLQ_CONVERTER_FITTING_HESSIAN_H_

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "converter/fitting/patches.h"
#include "kernels/matrix.h"

namespace tflq {

// The Hessian of a layer's squared error, which all fitting of weights rests on.
//
// One output of a layer is w'x, for its weights w and a patch x of the input. Changing the weights
// by d changes the summed squared error over the patches by
//
//   sum (d'x)^2 = d' H d,   with H = sum x x'.
//
// H is the same for all outputs of a group, and where several layers share the weights, it is the
// sum of theirs. Where a bias takes up the mean error, x is centred first. If H is too wide, it is
// cut into blocks of adjacent input channels, and correlations between blocks are ignored. Each
// block is damped and kept as its Cholesky factor U, with H = U'U.

// Adjacent outputs of one group.
struct OutputSpan {
  int64_t first = 0;
  int64_t count = 0;
};

// Its columns are in the order of rising variance. Those that share a block scale stay together.
struct HessianBlock {
  int64_t first_output = 0;
  int64_t output_stride = 0;
  // For each column: how far its weight lies from the output's first weight.
  std::vector<int64_t> offsets;
  // Of the quantized network's input, and of the float network's input minus that.
  std::vector<float> mean;
  std::vector<float> mean_error;
  // U in its upper triangle; empty where only means were measured.
  Matrix factor;

  int64_t columns() const { return std::ssize(offsets); }
  // The index of a weight. `output` counts within the group.
  int64_t At(int64_t output, int64_t column) const {
    return (first_output + output) * output_stride + offsets[column];
  }
  // Fills a column of `to` for each output.
  void Gather(OutputSpan outputs, std::span<const float> weights, MutableMatrix to) const;
};

struct HessianOptions {
  Patches::Order order = Patches::Order::kRaw;
  int64_t most_columns = 0;
  // Of the weights' scales, or 0.
  int64_t block_size = 0;
  // Whether the weights have under 8 bits.
  bool narrow = false;
  // They are a table too, whose rows are looked up.
  bool looked_up = false;
};

class LayerHessian {
 public:
  // Gets each factored block that has enough patches, with the sums of e x' over each half of the
  // samples; see Moments. It is called from several threads, and may be empty.
  using BlockObserver =
      std::function<absl::Status(const HessianBlock&, std::array<Matrix, 2> error_products)>;

  // Empty where the inputs are not finite.
  static absl::StatusOr<std::optional<LayerHessian>> Measure(const WeightedLayer& layer,
                                                             const Patches& patches,
                                                             const HessianOptions& options,
                                                             const BlockObserver& observer,
                                                             const Job& job);

  void ForEachBlock(const std::function<void(const HessianBlock&)>& body) const;
  // Calls `body` on all threads, for pieces that share no output. A piece gets its blocks in order.
  absl::Status ForEachPiece(const Job& job,
                            const std::function<void(const HessianBlock&, OutputSpan)>& body) const;

 private:
  explicit LayerHessian(const WeightedLayer& layer) : layer_(&layer) {}

  const WeightedLayer* layer_;
  // By the stretch that they were measured in.
  std::vector<std::vector<HessianBlock>> blocks_;
};

// The widest block whose moments and factor fit half of a memory budget.
int64_t WidestHessian(int64_t memory_budget);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_HESSIAN_H_
