#ifndef TFLQ_CALIBRATION_HISTOGRAM_H_
#define TFLQ_CALIBRATION_HISTOGRAM_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/range.h"

namespace tflq {

// Counts values by the leading bits of their float form: 32 bins to an octave, from 2^-20 to 2^20
// on either side of zero. The bins never move, so one pass is enough, histograms merge exactly in
// any order, and a mask of -1e9 costs the ordinary values no resolution.
class Histogram {
 public:
  static constexpr int kBinsPerOctave = 32;
  static constexpr int kLeastExponent = -20;
  static constexpr int kOctaves = 40;
  // Bin 0 of a side holds its smallest magnitudes, zero included.
  static constexpr int kBinsPerSide = kOctaves * kBinsPerOctave;
  static constexpr int kBins = 2 * kBinsPerSide;

  struct Bin {
    Range range;
    double count = 0;
  };

  void Add(std::span<const float> values);
  void Merge(const Histogram& other);

  bool empty() const { return counts_ == nullptr; }
  // The positive side, then the negative one.
  std::vector<uint64_t> counts() const;
  void AddToBin(int bin, uint64_t count);

  // The bins that hold values, in rising order, as they are once the values are clamped to
  // `window`.
  std::vector<Bin> Bins(Range window) const;
  // Spreads the counts over equal bins.
  std::vector<double> Resample(Range range, int bins) const;

 private:
  // A transformer has thousands of tensors, each with several histograms. So the upper halves of
  // the counts take memory only once one of them is needed.
  struct Counts {
    uint64_t Of(int bin) const;
    void Add(int bin, uint64_t count);

    std::array<uint32_t, kBins> lower = {};
    std::vector<uint32_t> upper;
  };

  Counts& OwnCounts();

  // Copies share their counts until one changes, since each trial copies all of the statistics.
  std::shared_ptr<Counts> counts_;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_HISTOGRAM_H_
