#include "calibration/histogram.h"

#include <bit>

#include "kernels/statistics.h"

namespace tflq {
namespace {

constexpr int kDroppedBits = 23 - std::countr_zero(unsigned{Histogram::kBinsPerOctave});
constexpr int kFirstKey = (127 + Histogram::kLeastExponent) * Histogram::kBinsPerOctave;
constexpr size_t kChunk = 1024;

float LowerEdge(int bin) { return std::bit_cast<float>((kFirstKey + bin) << kDroppedBits); }

// The first bin counts as exact zeros, which quantization keeps without error.
Range Magnitudes(int bin) {
  return bin == 0 ? Range{0, 0} : Range{LowerEdge(bin), LowerEdge(bin + 1)};
}

}  // namespace

uint64_t Histogram::Counts::Of(int bin) const {
  return (upper.empty() ? 0 : uint64_t{upper[bin]} << 32) + lower[bin];
}

void Histogram::Counts::Add(int bin, uint64_t count) {
  const uint64_t sum = Of(bin) + count;
  lower[bin] = static_cast<uint32_t>(sum);
  if (sum <= UINT32_MAX) return;
  upper.resize(kBins);
  upper[bin] = static_cast<uint32_t>(sum >> 32);
}

std::vector<uint64_t> Histogram::counts() const {
  std::vector<uint64_t> counts(empty() ? 0 : kBins);
  for (int bin = 0; bin < counts.size(); ++bin) counts[bin] = counts_->Of(bin);
  return counts;
}

Histogram::Counts& Histogram::OwnCounts() {
  if (counts_.use_count() != 1)
    counts_ = empty() ? std::make_shared<Counts>() : std::make_shared<Counts>(*counts_);
  return *counts_;
}

void Histogram::Add(std::span<const float> values) {
  Counts& counts = OwnCounts();
  std::array<int32_t, kChunk> bins;
  for (size_t at = 0; at < values.size(); at += kChunk) {
    const size_t count = std::min(kChunk, values.size() - at);
    // After a ReLU half of the values are in bin 0, and each would wait for the count before it.
    const size_t others =
        FindBins(values.subspan(at, count), {kDroppedBits, kFirstKey, kBinsPerSide}, bins.data());
    counts.Add(0, count - others);
    for (const int32_t bin : std::span(bins).first(others)) {
      if (++counts.lower[bin] == 0) [[unlikely]]
        counts.Add(bin, uint64_t{1} << 32);
    }
  }
}

void Histogram::AddToBin(int bin, uint64_t count) { OwnCounts().Add(bin, count); }

void Histogram::Merge(const Histogram& other) {
  if (empty() || other.empty()) {
    if (empty()) counts_ = other.counts_;
    return;
  }
  Counts& counts = OwnCounts();
  for (int bin = 0; bin < kBins; ++bin) counts.Add(bin, other.counts_->Of(bin));
}

std::vector<Histogram::Bin> Histogram::Bins(Range window) const {
  std::vector<Bin> bins;
  if (empty()) return bins;
  for (int i = -kBinsPerSide; i < kBinsPerSide; ++i) {
    const int bin = i < 0 ? -i - 1 : i;
    const uint64_t count = counts_->Of(i < 0 ? kBinsPerSide + bin : bin);
    if (count == 0) continue;
    Range range = Magnitudes(bin);
    if (bin == kBinsPerSide - 1) range.hi = kInfinity;
    if (i < 0) range = {-range.hi, -range.lo};
    bins.push_back({ClampTo(range, window), static_cast<double>(count)});
  }
  return bins;
}

std::vector<double> Histogram::Resample(Range range, int bins) const {
  std::vector<double> counts(bins);
  const double width = (static_cast<double>(range.hi) - range.lo) / bins;
  if (!(width > 0 && width < kInfinity)) return counts;
  for (const Bin& bin : Bins(range)) {
    const double from = (static_cast<double>(bin.range.lo) - range.lo) / width;
    const double to = (static_cast<double>(bin.range.hi) - range.lo) / width;
    const int first = std::min(static_cast<int>(from), bins - 1);
    if (to <= from) counts[first] += bin.count;
    for (int i = first; from < to && i < to && i < bins; ++i) {
      counts[i] +=
          bin.count * (std::min<double>(to, i + 1) - std::max<double>(from, i)) / (to - from);
    }
  }
  return counts;
}

}  // namespace tflq
