#ifndef TFLQ_CALIBRATION_CHANNEL_VALUES_H_
#define TFLQ_CALIBRATION_CHANNEL_VALUES_H_

#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "calibration/histogram.h"
#include "graph/model.h"

namespace tflq {

// Some values of chosen tensors, each with its channel. A histogram mixes the channels, so once
// they are rescaled it takes either these or another pass over the data to make a new one.
class ChannelValues {
 public:
  static constexpr int64_t kBytesPerValue = 2;

  // It keeps about `most` values of each of these tensors, or all that it is offered.
  ChannelValues(const std::set<TensorId>& tensors, int64_t most);

  // `taken` is every `stride`th value of the tensor on sample `index` of `samples`. Threads may
  // call it at once.
  void Offer(TensorId id, std::span<const float> taken, size_t stride, int64_t index,
             int64_t samples);

  // With a factor for each channel. Empty if no values of the tensor were kept.
  Histogram RescaledHistogram(TensorId id, std::span<const float> factors) const;

 private:
  struct OfSample {
    size_t stride = 1;
    // The upper halves of the floats, which are four times as fine as a histogram's bins.
    std::vector<uint16_t> values;
  };

  int64_t most_ = 0;
  std::mutex mutex_;
  std::map<TensorId, std::vector<OfSample>> kept_;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_CHANNEL_VALUES_H_
