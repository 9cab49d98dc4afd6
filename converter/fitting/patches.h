#ifndef TFLQ_CONVERTER_FITTING_PATCHES_H_
#define TFLQ_CONVERTER_FITTING_PATCHES_H_

#include <array>
#include <span>
#include <vector>

#include "base/job.h"
#include "converter/core/layer.h"
#include "kernels/matrix.h"
#include "kernels/window_geometry.h"
#include "runtime/kernel.h"

namespace tflq {

// A layer's input on one sample, in the float network and in the quantized one.
struct InputPair {
  const TensorView* exact = nullptr;
  const TensorView* actual = nullptr;
  // For each position of a sequence, whether it counts. It may be null, and a layer with another
  // number of positions ignores it.
  const std::vector<bool>* present = nullptr;
  // Both hold only what CutPatches gave.
  bool is_cut = false;
};

// What one reader of some weights is given. The node is the float one.
struct ReaderInputs {
  const Subgraph* graph = nullptr;
  const Node* node = nullptr;
  std::vector<InputPair> pairs;
};

// Second moments of the patches that some input channels of one group give. Column
// tap * channels + c stands for one weight of each output. With x the actual patch and e the exact
// one minus x, the sums are over two halves of the samples, so that one can check the other.
struct Moments {
  int64_t columns = 0;
  int64_t rows = 0;
  std::vector<float> mean;        // of x
  std::vector<float> mean_error;  // of e
  // The lower triangle of the sum of x x', and below it the sum of e x' if that was asked for.
  std::array<Matrix, 2> products;

  // Of both halves.
  float Product(int64_t i, int64_t j) const {
    const auto [column, row] = std::minmax(i, j);
    return products[0](row, column) + products[1](row, column);
  }
};

// A seeded choice of the places at which a layer computes a dot product.
class Patches {
 public:
  Patches(const WeightedLayer& layer, std::span<const ReaderInputs> readers, int64_t wanted);

  int64_t rows() const { return static_cast<int64_t>(halves_[0].size() + halves_[1].size()); }

  // Makes the few rows of a dense layer that are far longer than the rest count less in products.
  // The first token of a language model can be hundreds of times as long as the others.
  void ShrinkOutliers();

  enum class Order { kMeans, kCentered, kRaw };
  // Some adjacent blocks, each of so many input channels.
  struct Stretch {
    int64_t first_channel = 0;
    int64_t channels = 0;
    int64_t blocks = 1;
  };
  // The moments of each block.
  absl::StatusOr<std::vector<Moments>> Measure(Stretch stretch, Order order, bool with_errors,
                                               const Job& job) const;

 private:
  struct Place {
    InputPair input;
    // Into offsets_, which holds for each tap the element of channel 0, or -1 outside the image.
    size_t first_tap = 0;
    float weight = 1;
  };
  class Batch;

  void Gather(std::span<const Place> places, Stretch stretch, int64_t pitch, float* values) const;

  const WeightedLayer& layer_;
  std::array<std::vector<Place>, 2> halves_;
  std::vector<int64_t> offsets_;
};

// Of a convolution's input on one of so many samples of a size, the patches that Patches would
// choose, as a batch of images of the filter's size. It has no images if the input does not fit.
Array CutPatches(const WeightedLayer& layer, const ReaderInputs& reader, const TensorView& input,
                 int64_t sample, int64_t samples, int64_t wanted);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_PATCHES_H_
