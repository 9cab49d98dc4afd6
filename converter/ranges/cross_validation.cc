#include "converter/ranges/cross_validation.h"

#include <algorithm>

namespace tflq {
namespace {

// Half of the samples show less of the tail than all do, so the method looks worse here than it is.
// Undoing every loss cost the models of benchmarks/accuracy.py 0.14 dB on average.
constexpr double kClearRangeLoss = 1.1;

double SquaredErrorIn(Range range, std::span<const Histogram::Bin> bins, double heeded_share) {
  range = WithZero(range);
  const double step = range.width() / 255.0;
  double error = 0;
  for (const Histogram::Bin& bin : bins) {
    if (bin.range.magnitude() == 0) continue;
    const float middle = bin.range.lo + bin.range.width() / 2;
    const double clipped = middle - range.Clamp(middle);
    error += bin.count * (heeded_share * step * step / 12 + clipped * clipped);
  }
  return error;
}

}  // namespace

std::set<TensorId> FindLosingRanges(const RangeOptions& options, const Ranges& ranges,
                                    std::span<const Statistics> halves) {
  std::set<TensorId> losing;
  for (int32_t s = 0; s < ranges.int8.size() && halves.size() == 2; ++s) {
    const GraphRanges& graph = ranges.int8[s];
    for (int32_t t = 0; t < graph.tensors.size(); ++t) {
      const auto loses_on = [&](int half) {
        const TensorStatistics& own = halves[1 - half].tensors[s][t];
        const Range whole = ClampTo(own.finite, graph.unclipped[t]);
        const Histogram& values = halves[half].tensors[s][t].histogram;
        if (whole.empty() || values.empty()) return false;
        const std::vector<Histogram::Bin> bins = values.Bins(graph.unclipped[t]);
        return SquaredErrorIn(EstimateRange(options, own.histogram, whole), bins,
                              options.heeded_share) >
               kClearRangeLoss * SquaredErrorIn(whole, bins, options.heeded_share);
      };
      if (graph.estimated[t] && loses_on(0) && loses_on(1)) losing.insert({s, t});
    }
  }
  return losing;
}

}  // namespace tflq
