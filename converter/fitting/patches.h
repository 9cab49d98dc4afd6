#ifndef TFLQ_CONVERTER_FITTING_PATCHES_H_
#define TFLQ_CONVERTER_FITTING_PATCHES_H_

#include <array>
#include <span>
#include <vector>

#include "base/job.h"
#include "converter/layer.h"
#include "kernels/window_geometry.h"

namespace tflq {

// A layer's input on one sample, in the float network and in the quantized one.
struct InputPair {
  const TensorView* exact = nullptr;
  const TensorView* actual = nullptr;
};

// Second moments of the patches that some input channels of one group give. Column
// tap * channels + c stands for one weight of each output. With x the actual patch and e the exact
// one minus x, the sums are over two halves of the samples, so that one can check the other.
struct Moments {
  int64_t columns = 0;
  int64_t rows = 0;
  std::vector<float> mean;        // of x
  std::vector<float> mean_error;  // of e
  // Row-major [2 * columns, columns]: the sum of x x' above that of e x'.
  std::array<std::vector<float>, 2> products;
};

// A seeded choice of the places at which a layer computes a dot product.
class Patches {
 public:
  Patches(const Subgraph& graph, const Node& node, const WeightedLayer& layer,
          std::span<const InputPair> inputs, int64_t wanted);

  int64_t rows() const { return static_cast<int64_t>(halves_[0].size() + halves_[1].size()); }

  enum class Order { kMeans, kCentered, kRaw };
  // The moments of `blocks` adjacent stretches of `channels` input channels each.
  absl::StatusOr<std::vector<Moments>> Measure(int64_t first_channel, int64_t channels,
                                               int64_t blocks, Order order, const Job& job) const;

 private:
  struct Place {
    InputPair input;
    // Into offsets_, which holds for each tap the element of channel 0, or -1 outside the image.
    size_t first_tap = 0;
  };

  void AddPlace(const InputPair& input, const WindowGeometry& window, int64_t position, int half);
  void Gather(int half, int64_t first_channel, int64_t channels, int64_t blocks, int64_t pitch,
              float* values) const;

  const WeightedLayer& layer_;
  std::array<std::vector<Place>, 2> halves_;
  std::vector<int64_t> offsets_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_PATCHES_H_
