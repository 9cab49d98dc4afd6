#include "calibration/channel_values.h"

#include <bit>
#include <utility>

namespace tflq {

ChannelValues::ChannelValues(const std::set<TensorId>& tensors, int64_t most) : most_(most) {
  for (const TensorId id : tensors) kept_.try_emplace(id);
}

void ChannelValues::Offer(TensorId id, std::span<const float> taken, size_t stride, int64_t index,
                          int64_t samples) {
  const auto kept = kept_.find(id);
  const int64_t one_in = (samples * std::ssize(taken) + most_ - 1) / most_;
  if (kept == kept_.end() || taken.empty() || index % one_in != 0) return;
  std::vector<uint16_t> values(taken.size());
  for (size_t i = 0; i < taken.size(); ++i)
    values[i] = (std::bit_cast<uint32_t>(taken[i]) + (1 << 15)) >> 16;
  const std::lock_guard lock(mutex_);
  kept->second.push_back({stride, std::move(values)});
}

Histogram ChannelValues::RescaledHistogram(TensorId id, std::span<const float> factors) const {
  Histogram histogram;
  const auto kept = kept_.find(id);
  if (kept == kept_.end()) return histogram;
  // The factor of each kept value. Samples of one size share them.
  std::vector<float> factor_of, rescaled;
  size_t stride = 0;
  for (const OfSample& sample : kept->second) {
    if (std::exchange(stride, sample.stride) != sample.stride) factor_of.clear();
    while (factor_of.size() < sample.values.size())
      factor_of.push_back(factors[factor_of.size() * stride % factors.size()]);
    rescaled.resize(sample.values.size());
    for (size_t i = 0; i < rescaled.size(); ++i)
      rescaled[i] = std::bit_cast<float>(uint32_t{sample.values[i]} << 16) * factor_of[i];
    histogram.Add(rescaled);
  }
  return histogram;
}

}  // namespace tflq
