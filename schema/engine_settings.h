#ifndef TFLQ_SCHEMA_ENGINE_SETTINGS_H_
#define TFLQ_SCHEMA_ENGINE_SETTINGS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"

// The few fields that tflq needs of the protocol buffers in a .litertlm.

namespace tflq {

// A tensor that the engine hands from each call of a language model to the next.
struct StatedState {
  // Their names in the signatures.
  std::string prefill_input, prefill_output, decode_input, decode_output;
  // Unset for recurrent state.
  std::optional<int32_t> time_axis;
  // It serves attention in a sliding window, and may be a ring buffer.
  bool local = false;
};

struct ExecutorSettings {
  std::vector<StatedState> states;
  // In tokens, or 0.
  int32_t sliding_window = 0;
};

absl::StatusOr<ExecutorSettings> ReadExecutorSettings(std::span<const uint8_t> message);

// What the engine puts before every text: as numbers, or as a token's text, or not at all.
struct StartToken {
  std::vector<int32_t> ids;
  std::string text;
};

absl::StatusOr<StartToken> ReadStartToken(std::span<const uint8_t> prompt_settings);

// The number of a token in a SentencePiece model.
absl::StatusOr<std::optional<int32_t>> FindPiece(std::span<const uint8_t> tokenizer,
                                                 std::string_view text);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_ENGINE_SETTINGS_H_
