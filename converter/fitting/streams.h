#ifndef TFLQ_CONVERTER_FITTING_STREAMS_H_
#define TFLQ_CONVERTER_FITTING_STREAMS_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/sample_loop.h"
#include "runtime/decoder.h"

namespace tflq {

// The samples of one feed that layers are fitted on.
struct SampleStream {
  std::string signature;
  // Those that a sample goes through, in order. Only a decoder has several.
  std::vector<int32_t> subgraphs;
  SourcePtr samples;
  // For token sequences: what runs on each of their tokens.
  std::optional<DecoderCall> decode = {};
  // For each sample and position, whether it holds a real token. Empty where all do.
  std::vector<std::vector<bool>> present = {};
  // See LayersToRecompute.
  std::map<int32_t, int64_t> recomputed = {};
  // How many tokens or samples it has, and how many the feed had.
  int64_t taken = 0;
  int64_t offered = 0;
};

// With as many of the samples as one model's activations allow in so many bytes. Empty if the feeds
// cannot be run layer by layer.
absl::StatusOr<std::vector<SampleStream>> MakeStreams(const Model& model,
                                                      std::span<const Feed> feeds,
                                                      const RunSettings& settings, int64_t bytes);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_STREAMS_H_
