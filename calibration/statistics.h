#ifndef TFLQ_CALIBRATION_STATISTICS_H_
#define TFLQ_CALIBRATION_STATISTICS_H_

#include <array>
#include <string>
#include <vector>

#include "calibration/histogram.h"
#include "graph/model.h"

namespace tflq {

// The largest magnitude that one sample gave a tensor.
struct Peak {
  float magnitude = 0;
  std::string sample;
};

// What the data did to one float tensor. Every field merges exactly, in any order.
struct TensorStatistics {
  bool seen = false;
  Range finite;
  bool has_nan = false;
  bool has_positive_infinity = false;
  bool has_negative_infinity = false;
  // From two different samples, the larger first.
  std::array<Peak, 2> peaks;
  // For the input of a softmax: the least of the rows' maxima.
  float row_floor = kInfinity;
  // Along the last axis; empty unless asked for.
  std::vector<float> channel_lo;
  std::vector<float> channel_hi;
  Histogram histogram;
  // Of the operator whose first output this is; see Host::Probe.
  std::vector<Range> probes;

  // With the infinities.
  Range range() const;
  void Merge(const TensorStatistics& other);
  // Updates the ranges for a positive factor on each channel. Drops the histogram.
  void RescaleChannels(std::span<const float> factors);
};

// The statistics of one subgraph, by tensor index. A tensor that was added to the graph after
// calibration reads as unseen.
class GraphStatistics {
 public:
  explicit GraphStatistics(size_t tensors) : known_(tensors) {}

  size_t size() const { return known_.size(); }
  const TensorStatistics& operator[](size_t tensor) const;
  TensorStatistics& operator[](size_t tensor);

 private:
  std::vector<TensorStatistics> known_;
};

struct Statistics {
  Statistics() = default;
  // Of a model that has seen no data.
  explicit Statistics(const Model& model);

  void Merge(const Statistics& other);

  int64_t samples = 0;
  // For each subgraph.
  std::vector<GraphStatistics> tensors;
  std::vector<bool> entered;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_STATISTICS_H_
