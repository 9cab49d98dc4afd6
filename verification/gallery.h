#ifndef TFLQ_VERIFICATION_GALLERY_H_
#define TFLQ_VERIFICATION_GALLERY_H_

#include <mutex>
#include <string>
#include <vector>

#include "verification/metric/metric.h"

// The samples that quantization changed most, for the HTML report.

namespace tflq {

// A small copy of the image that was fed, with red, green and blue bytes for each pixel.
struct Thumbnail {
  int32_t width = 0;
  int32_t height = 0;
  std::vector<uint8_t> pixels;
};

// Averages blocks of pixels. The range of the values becomes black to white, which undoes any
// normalization well enough to recognize the picture. Empty if the input is no image.
Thumbnail MakeThumbnail(const Array& input, bool blue_first);

struct ChangedSample {
  int64_t index = 0;
  std::string name;
  // The difference in Observation::quality, and the lowest SQNR of an output.
  double change = 0;
  double sqnr_db = 0;
  // Empty where the first input is no image.
  Thumbnail image;
  Prediction reference;
  Prediction candidate;
};

// Sees each sample once, in any order and from any thread, and keeps the most changed few.
class Gallery {
 public:
  // Samples are ranked by the metric, if there is one, and then by their SQNR. `blue_first` is the
  // order of the colours that are fed.
  Gallery(MetricPtr metric, bool blue_first)
      : metric_(std::move(metric)), blue_first_(blue_first) {}

  // `sample` has the outputs of both models.
  void Offer(const MetricSample& sample, std::string name, double sqnr_db);

  // The most changed comes first.
  const std::vector<ChangedSample>& samples() const { return samples_; }

 private:
  MetricPtr metric_;
  bool blue_first_;
  std::mutex mutex_;
  std::vector<ChangedSample> samples_;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_GALLERY_H_
