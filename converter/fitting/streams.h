#ifndef TFLQ_CONVERTER_FITTING_STREAMS_H_
#define TFLQ_CONVERTER_FITTING_STREAMS_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/sample_loop.h"

namespace tflq {

// Samples that one signature runs on. Ordinary data gives a stream for each signature. Token
// sequences give one for each call of prefill, and one whose samples are single steps of decode.
struct SampleStream {
  std::string signature;
  int32_t subgraph = 0;
  // They lack the caches.
  SourcePtr samples;
  // The names of a decoder's caches. They are empty at first, unless an earlier stream lends them.
  std::vector<std::string> caches = {};
  std::optional<size_t> lender = {};
  // For each sample, the lender's sample whose caches it takes.
  std::vector<int64_t> lent_by = {};
  // For each sample and position, whether it holds a real token. Empty where all do.
  std::vector<std::vector<bool>> present = {};
  // Its tokens are in earlier streams too, where shared layers get the same inputs.
  bool repeats = false;
  // See LayersToPreview.
  std::map<int32_t, int64_t> previewed = {};
};

struct StreamLimits {
  // For the activations of one model.
  int64_t bytes = 0;
  int64_t decoded_tokens = 0;
};

// With as many of the samples as the limits allow. Empty if wavefronts cannot run the feeds.
absl::StatusOr<std::vector<SampleStream>> MakeStreams(const Model& model,
                                                      std::span<const Feed> feeds,
                                                      const RunSettings& settings,
                                                      StreamLimits limits);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_STREAMS_H_
