#ifndef TFLQ_CONVERTER_SAMPLE_SETS_H_
#define TFLQ_CONVERTER_SAMPLE_SETS_H_

#include <span>
#include <string>
#include <vector>

#include "calibration/sample_loop.h"
#include "calibration/statistics.h"

namespace tflq {

// The calibration data, shared out among the steps that need less than all of it.
class SampleSets {
 public:
  SampleSets(const Model& model, std::span<const Feed> feeds, const RunSettings& settings);

  const std::vector<Feed>& all() const { return feeds_; }
  bool empty() const { return feeds_.empty(); }

  // At most `count` samples of each feed: spread evenly, or the leading ones if state carries over.
  std::vector<Feed> Some(int64_t count) const;
  // These two share no sample, unless there are too few to spare any or state carries over.
  std::vector<Feed> ForFitting(int64_t count) const;
  std::vector<Feed> HeldOut() const;

  void Remove(const std::string& sample_name);

 private:
  std::vector<int64_t> HeldOutIndices(int64_t size) const;

  std::vector<Feed> feeds_;
  bool in_order_ = false;
};

// A sample that alone stretches a range.
struct Outlier {
  std::string sample;
  std::string tensor;
  // Its largest magnitude over that of all other samples.
  float stretch = 0;
  // The sample itself is out of scale, rather than the model's answer to it.
  bool at_input = false;
};

// The worst one, with inputs going first.
std::optional<Outlier> FindOutlier(const Model& model, const Statistics& statistics);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SAMPLE_SETS_H_
