#include "runtime/ops/weighted/streamed_dense.h"

#include <algorithm>

#include "base/idle_threads.h"
#include "kernels/matrix.h"
#include "runtime/ops/weighted/operands.h"

namespace tflq {
namespace {

class StreamedDense final : public Convolution {
 public:
  StreamedDense(ConvolutionSpec spec, const TensorView& weights,
                std::span<const uint16_t> block_scales)
      : spec_(std::move(spec)), weights_(weights), block_scales_(block_scales) {}

  void SetWeights(const void*) override {}

  void Run(const void* input, void* output, void*) const override {
    const int64_t units = spec_.shape.out_c, depth = spec_.shape.depth();
    const ConstMatrix data = {static_cast<const float*>(input), spec_.shape.window.out_h, depth};
    const MutableMatrix sums = {static_cast<float*>(output), data.rows, units};
    // A product lays its right operand out anew, which few rows of data do not repay. They take
    // that side then, and the sums come out transposed. Both ways add in the same order.
    const bool few_rows = data.rows <= kFewRows;
    Matrix columns(few_rows ? depth : 0, data.rows);
    if (few_rows) CopyMatrix(data.Transposed(), columns.view());
    const int64_t slab = few_rows ? 96 : 256;
    const auto run_slabs = [&](int64_t first_slab, int64_t end_slab) {
      std::vector<float> widened(slab * depth);
      Matrix turned(few_rows ? slab : 0, data.rows);
      for (int64_t first = first_slab * slab; first < std::min(end_slab * slab, units);
           first += slab) {
        const int64_t count = std::min(slab, units - first);
        const MutableMatrix own = sums.Columns(first, count);
        const ConstMatrix weights = Load(first, std::span(widened).first(count * depth));
        if (few_rows) {
          for (int64_t c = 0; c < count; ++c)
            std::fill_n(&turned(c, 0), data.rows, spec_.float_bias[first + c]);
          AddProduct(1, weights, columns.view(), turned.view().Rows(0, count));
          CopyMatrix(turned.view().Rows(0, count).Transposed(), own);
        } else {
          for (int64_t row = 0; row < own.rows; ++row)
            std::copy_n(&spec_.float_bias[first], count, &own(row, 0));
          AddProduct(1, data, weights.Transposed(), own);
        }
        for (int64_t row = 0; spec_.clamp != kAllReals && row < own.rows; ++row) {
          for (int64_t c = 0; c < count; ++c) own(row, c) = spec_.clamp.Clamp(own(row, c));
        }
      }
    };
    SplitAmongIdleThreads((units + slab - 1) / slab, data.rows * units * depth, run_slabs);
  }

 private:
  static constexpr int64_t kFewRows = 256;

  // Float weights are copied too, since memory delivers them fastest from end to end.
  ConstMatrix Load(int64_t first, std::span<float> rows) const {
    const int64_t depth = spec_.shape.depth();
    if (weights_.type == DType::kFloat32) {
      std::copy_n(weights_.As<const float>() + first * depth, rows.size(), rows.begin());
    } else {
      DequantizeWeights(weights_, block_scales_, first * depth, rows);
    }
    return {rows.data(), std::ssize(rows) / depth, depth};
  }

  const ConvolutionSpec spec_;
  const TensorView& weights_;
  std::span<const uint16_t> block_scales_;
};

}  // namespace

std::unique_ptr<Convolution> MakeStreamedDense(ConvolutionSpec spec, const TensorView& weights,
                                               std::span<const uint16_t> block_scales) {
  return std::make_unique<StreamedDense>(std::move(spec), weights, block_scales);
}

}  // namespace tflq
