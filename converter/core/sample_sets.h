#ifndef TFLQ_CONVERTER_CORE_SAMPLE_SETS_H_
#define TFLQ_CONVERTER_CORE_SAMPLE_SETS_H_

#include <span>
#include <string>
#include <vector>

#include "calibration/sample_loop.h"
#include "calibration/statistics.h"

namespace tflq {

// The calibration data, in two parts. The fitted samples shape ranges and weights. The held-out
// ones shape nothing, so decisions and figures that rest on them hold for new data too.
class SampleSets {
 public:
  SampleSets(const Model& model, std::span<const Feed> feeds, const RunSettings& settings);

  const std::vector<Feed>& all() const { return feeds_; }
  bool empty() const { return feeds_.empty(); }
  bool in_order() const { return in_order_; }
  // Each sample is nearly a copy of the one before, as the frames of a video are.
  bool are_frames() const { return are_frames_; }
  // False if there are too few samples to spare any.
  bool holds_out() const;

  std::vector<Feed> Fitted() const;
  // Some(count), dealt out in turn into two sets. Samples that carry state over stay one set.
  std::vector<std::vector<Feed>> Halves(int64_t count = INT64_MAX) const;
  // At most `count` fitted samples of each feed: spread evenly, or the leading ones if state
  // carries over.
  std::vector<Feed> Some(int64_t count) const;
  // A feed that cannot spare any gives fitted samples here, unless `only` is set.
  std::vector<Feed> HeldOut(bool only = false) const;

  void Remove(const std::string& sample_name);
  // From now on, all samples are fitted.
  void Release() { released_ = true; }

 private:
  std::vector<int64_t> HeldOutIndices(int64_t size) const;

  std::vector<Feed> feeds_;
  bool in_order_ = false;
  bool are_frames_ = false;
  bool released_ = false;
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

// Samples on which a conversion can be judged without flattering it.
struct HeldOutTrial {
  std::vector<Feed> feeds;
  // Where the result was then fitted to them too: the same conversion without them.
  std::optional<Model> stand_in;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_SAMPLE_SETS_H_
