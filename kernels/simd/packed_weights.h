#ifndef TFLQ_KERNELS_SIMD_PACKED_WEIGHTS_H_
#define TFLQ_KERNELS_SIMD_PACKED_WEIGHTS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/requantizer.h"
#include "kernels/simd/band.h"

namespace tflq::simd {

// A convolution's weights, bias and multipliers in the order in which panel kernels read them.
class PackedWeights {
 public:
  struct Panel {
    PanelKernel kernel;
    int32_t first_channel = 0;
    int32_t channels = 0;
    // In bytes from a pixel's first input, and in words from the first panel.
    int64_t input_offset = 0;
    int64_t start = 0;
    bool shifts_left = false;
  };

  // Whether the panel kernels' own rescaling can serve.
  static bool CanRescale(const ConvolutionSpec& spec, const Requantizer& requantizer);

  // The spec and the layout must outlive it. Integer panels hold the bias only if they rescale.
  PackedWeights(const Microkernels& kernels, const ConvolutionSpec& spec, const BandLayout& layout,
                const Requantizer& requantizer, bool rescales);
  PackedWeights(const PackedWeights&) = delete;

  void Pack(const void* weights);

  std::span<const Panel> panels() const { return panels_; }
  const int32_t* words(const Panel& panel) const { return words_ + panel.start; }
  // For int16 input: the largest sum of one channel's weights, each taken as positive.
  int64_t max_magnitude() const { return max_magnitude_; }

 private:
  void WriteRescaling(const Requantizer& requantizer, Panel& panel);
  template <typename Packed, typename Stored>
  void PackAs(const Stored* weights);
  void PackFloats(const float* weights);
  template <typename Packed, typename Stored>
  void PackChannel(const Stored* weights, const Panel& panel, int64_t lane);

  const ConvolutionSpec& spec_;
  const BandLayout& layout_;
  const bool rescales_;
  std::vector<Panel> panels_;
  // For each tap, the place of its first weight among the values of one channel's words.
  std::vector<int64_t> tap_places_;
  // Not a vector, which GCC would fill with zeros word by word.
  std::unique_ptr<int32_t[]> storage_;
  int32_t* words_ = nullptr;
  int64_t max_magnitude_ = 0;
};

}  // namespace tflq::simd

#endif  // TFLQ_KERNELS_SIMD_PACKED_WEIGHTS_H_
