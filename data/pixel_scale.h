#ifndef TFLQ_DATA_PIXEL_SCALE_H_
#define TFLQ_DATA_PIXEL_SCALE_H_

#include <string>
#include <vector>

#include "data/options.h"
#include "graph/query.h"

namespace tflq::data_io {

// How pixels become an input's values: (pixel - mean) / stddev.
struct PixelScale {
  enum class Origin { kNone, kOptions, kMetadata, kQuantization };

  // One value, or one for each channel.
  std::vector<float> mean = {0};
  std::vector<float> stddev = {1};
  Origin origin = Origin::kNone;
  // The scale is known to be for pixels of 0..255, so 16-bit pixels are brought to that range
  // first.
  bool for_eight_bits = false;
  // Whether arrays for this input are pixels too.
  bool covers_arrays = false;
  // "(pixel - 127.5) / 127.5, from the model's metadata"
  std::string text = "raw pixels, 0..255";
  // Why the scale cannot be used, if it cannot.
  absl::Status problem;

  float Apply(float pixel, size_t channel) const {
    return (pixel - mean[mean.size() > 1 ? channel : 0]) / stddev[stddev.size() > 1 ? channel : 0];
  }
  absl::Status CheckChannels(size_t channels) const;
  // "(pixel - 127.5) / 127.5"
  std::string Formula() const;
};

// How to state a normalization, with all presets: "give the --mean and --std ...".
std::string NormalizationAdvice();

bool StatesNormalization(const DataOptions& options);

// The options decide, else an 8-bit input's own range, else the model's metadata.
absl::StatusOr<PixelScale> ChoosePixelScale(const Model& model, const Entry& entry, size_t input,
                                            const DataOptions& options);

// The order of channels: blue first if the options or their preset say so.
ColorOrder ChooseColorOrder(const DataOptions& options);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_PIXEL_SCALE_H_
