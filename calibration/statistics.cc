#include "calibration/statistics.h"

#include <algorithm>
#include <cmath>

namespace tflq {

Range TensorStatistics::range() const {
  Range whole = finite;
  if (has_negative_infinity) whole = Hull(whole, {-kInfinity, -kInfinity});
  if (has_positive_infinity) whole = Hull(whole, {kInfinity, kInfinity});
  return whole;
}

void TensorStatistics::Merge(const TensorStatistics& other) {
  if (!other.seen) return;
  if (!seen) {
    *this = other;
    return;
  }
  finite = Hull(finite, other.finite);
  has_nan |= other.has_nan;
  has_positive_infinity |= other.has_positive_infinity;
  has_negative_infinity |= other.has_negative_infinity;
  row_floor = std::min(row_floor, other.row_floor);
  histogram.Merge(other.histogram);

  std::array<Peak, 4> all = {peaks[0], peaks[1], other.peaks[0], other.peaks[1]};
  std::ranges::sort(all, [](const Peak& a, const Peak& b) {
    return a.magnitude != b.magnitude ? a.magnitude > b.magnitude : a.sample < b.sample;
  });
  peaks = {all[0], all[1]};

  if (channel_lo.size() != other.channel_lo.size()) {
    channel_lo.clear();
    channel_hi.clear();
  }
  for (size_t c = 0; c < channel_lo.size(); ++c) {
    channel_lo[c] = std::min(channel_lo[c], other.channel_lo[c]);
    channel_hi[c] = std::max(channel_hi[c], other.channel_hi[c]);
  }
  probes.resize(std::max(probes.size(), other.probes.size()));
  for (size_t p = 0; p < other.probes.size(); ++p) probes[p] = Hull(probes[p], other.probes[p]);
}

void TensorStatistics::RescaleChannels(std::span<const float> factors) {
  finite = {};
  histogram = {};
  for (size_t c = 0; c < factors.size(); ++c) {
    const Range scaled = {channel_lo[c] *= factors[c], channel_hi[c] *= factors[c]};
    if (std::isfinite(scaled.width())) finite = Hull(finite, scaled);
  }
}

const TensorStatistics& GraphStatistics::operator[](size_t tensor) const {
  static const TensorStatistics unseen;
  return tensor < known_.size() ? known_[tensor] : unseen;
}

TensorStatistics& GraphStatistics::operator[](size_t tensor) {
  if (tensor >= known_.size()) known_.resize(tensor + 1);
  return known_[tensor];
}

Statistics::Statistics(const Model& model) : entered(model.subgraphs.size()) {
  for (const Subgraph& graph : model.subgraphs) tensors.emplace_back(graph.tensors.size());
}

void Statistics::Merge(const Statistics& other) {
  samples += other.samples;
  for (size_t s = 0; s < tensors.size(); ++s) {
    entered[s] = entered[s] || other.entered[s];
    for (size_t t = 0; t < other.tensors[s].size(); ++t) tensors[s][t].Merge(other.tensors[s][t]);
  }
}

}  // namespace tflq
