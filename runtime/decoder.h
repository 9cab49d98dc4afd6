#ifndef TFLQ_RUNTIME_DECODER_H_
#define TFLQ_RUNTIME_DECODER_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "graph/model.h"
#include "graph/query.h"
#include "runtime/op_def.h"

namespace tflq {

// Language models in the form that LiteRT ships. A signature "decode" takes one token and gives the
// logits of the next, and signatures "prefill..." take a stretch of the prompt. Each also takes the
// positions of its tokens, masks, and states such as a KV cache, which it gives back. Some of that
// work may lie in the helpers of schema/linked_model.h, and an encoder may give further inputs.
//
// To run such a model on plain token sequences, tflq adds an entry of its own, whose one operator
// calls the others as an application would. Calibration and scoring then need no special case. The
// entry is never written to a file.

inline constexpr std::string_view kSequenceKey = "token sequences";

// What an application gives an input.
enum class Supply {
  kTokens,
  kPositions,
  kFirstPosition,
  // Which tokens are no padding.
  kValidity,
  // The first position, and twice the one after the last.
  kBounds,
  kMask,
  // For attention in a sliding window.
  kLocalMask,
  kState,
  // The output of an earlier stage.
  kHandedOn,
  // An input of the encoder.
  kRaw,
};

struct DecoderInput {
  Supply supply = Supply::kTokens;
  int32_t tensor = 0;
  // The place of its state, of its raw input, or of the stage that hands it on.
  size_t source = 0;
  // That stage's output.
  int32_t output = kNoTensor;
};

// One signature among those that a call goes through.
struct DecoderStage {
  std::string key;
  int32_t subgraph = 0;
  std::vector<DecoderInput> inputs;
  // An embedder that takes one token is run for each.
  int32_t repeats = 1;
};

struct DecoderState {
  // That of its input in decode.
  std::string name;
  Shape shape;
  // The axis along which it has a place for each token. Recurrent state has none.
  std::optional<size_t> axis;
  // It holds only the last tokens, in a ring.
  bool local = false;
  // Where its next value comes from.
  size_t stage = 0;
  int32_t output = kNoTensor;
};

// All that an application runs for one call of decode or of a prefill.
struct DecoderCall {
  // In their order.
  std::vector<DecoderStage> stages;
  // The stage that gives the call its name.
  size_t main = 0;
  // By name.
  std::vector<DecoderState> states;
  // In the main stage, which need not have any.
  int32_t logits = kNoTensor;
  // How many tokens it takes, how many positions its cache holds, and how many a local mask shows.
  int32_t length = 0;
  int32_t capacity = 0;
  int32_t window = 0;

  const std::string& key() const { return stages[main].key; }
  int32_t subgraph() const { return stages[main].subgraph; }
};

struct Decoder {
  // Of several, the one with the longest cache. Beside an encoder it may have no state, and then
  // takes a whole sequence.
  DecoderCall decode;
  // Those that fill its states, the shortest first. There may be none.
  std::vector<DecoderCall> prefills;
  // Those for other lengths of cache.
  std::vector<DecoderCall> others;
  std::optional<Entry> encoder;
  int32_t vocabulary = 0;

  std::vector<const DecoderCall*> Calls() const;
};

// Whether it has a signature of that name.
bool HasDecodeSignature(const Model& model);
// The error says what keeps the model from being run on tokens alone.
absl::StatusOr<Decoder> FindDecoder(const Model& model);
// Whether the entry for token sequences runs this signature.
bool RunsOnSequences(const Model& model, const std::string& key);

// The tokens before the first negative one, which pads. Fails if the model cannot take them.
absl::StatusOr<std::span<const int32_t>> UnpaddedTokens(const Decoder& decoder,
                                                        std::span<const int32_t> tokens);

// The entry takes the encoder's inputs, if there is one, and last the tokens, of shape [1, N]. It
// gives "logits"; see RuntimeOptions::gives_all_logits. Running it needs
// SequenceOperator among the custom ones.
void AddSequenceEntry(const Decoder& decoder, Model& model);
// Adds it where the model has a decoder, and no such entry yet.
Model WithSequenceEntry(Model model);
bool HasSequenceEntry(const Model& model);
// It is the last signature and the last subgraph.
void RemoveSequenceEntry(Model& model);
bool IsSequenceOperator(const Node& node);
std::shared_ptr<const OpDef> SequenceOperator();

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODER_H_
