#ifndef TFLQ_RUNTIME_DECODING_GENERATE_H_
#define TFLQ_RUNTIME_DECODING_GENERATE_H_

#include <functional>
#include <optional>
#include <vector>

#include "base/job.h"
#include "runtime/decoder.h"

namespace tflq {

struct Generation {
  // One for each sequence. None is empty.
  std::vector<std::vector<int32_t>> prompts;
  // A sequence ends at this length, when its cache is full, or before this token.
  int64_t most_tokens = INT64_MAX;
  std::optional<int32_t> stop_token = {};
  // With a seed, each token is drawn from the model's distribution. Without, the likeliest is
  // taken.
  std::optional<uint64_t> seed = {};
  // Gives a sequence's inputs for the encoder, if there is one.
  std::function<absl::Status(int64_t sequence, std::vector<Array>&)> read_raw = {};
  // For the progress callback.
  std::string_view stage = {};
};

// The prompts with the tokens that the model adds to them. As many are decoded side by side as the
// memory budget holds, which does not change the result.
absl::StatusOr<std::vector<std::vector<int32_t>>> Generate(const Model& model,
                                                           const Decoder& decoder,
                                                           const Generation& generation,
                                                           const RuntimeOptions& runtime,
                                                           const Job& job);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODING_GENERATE_H_
