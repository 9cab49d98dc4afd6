#ifndef TFLQ_CONVERTER_NARROW_WIDTH_CHOICE_H_
#define TFLQ_CONVERTER_NARROW_WIDTH_CHOICE_H_

#include <span>
#include <string>
#include <vector>

#include "converter/request.h"
#include "converter/workbench.h"

namespace tflq {

// Gives each layer 2, 4 or 8 bits, for the least KL divergence within a size.
//
// Small errors of different layers add up in the divergence, and each layer's share grows as the
// squared error of its weights. So the share is measured once, at the width that was asked for and
// with fitted weights, and scaled to the other widths by the error of rounding to nearest. From the
// narrowest widths on, the change that gains most for each byte is then taken while one fits.
class WidthChoice {
 public:
  // Only layers that `choices` gives under 8 bits are open. `plain` is the draft of those choices.
  static absl::StatusOr<WidthChoice> Measure(const Workbench& bench, const Choices& choices,
                                             const Draft& plain, const FitOptions& fitting,
                                             std::span<const Feed> probes);

  struct Outcome {
    // The estimate. It is over the limit if even the narrowest widths are.
    int64_t bytes = 0;
    // "8 bits for 12 layers, 4 bits for 3 layers"
    std::string text;
  };
  Outcome Apply(int64_t most_bytes, Request& request) const;

 private:
  struct Width {
    int bits = 0;
    int block_size = 0;
    int64_t bytes = 0;
    double divergence = 0;
  };
  struct Layer {
    std::vector<Node> readers;
    // The narrowest first.
    std::vector<Width> widths;
  };

  std::vector<size_t> Choose(int64_t most_bytes, int64_t& bytes) const;

  std::vector<Layer> layers_;
  // Of all but those layers' weights.
  int64_t other_bytes_ = 0;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NARROW_WIDTH_CHOICE_H_
