#ifndef TFLQ_RUNTIME_DECODER_H_
#define TFLQ_RUNTIME_DECODER_H_

#include <memory>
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
// positions of its tokens, perhaps a mask, and a KV cache that it gives back under the same names.
//
// To run such a model on plain token sequences, tflq adds an entry of its own, whose one operator
// calls the others as an application would. Calibration, scoring and verification then need no
// special case. The entry is never written to a file.

inline constexpr std::string_view kSequenceKey = "token sequences";

// One of the signatures. Its inputs and outputs are given by their places in the entry.
struct DecoderCall {
  struct Cache {
    size_t input = 0;
    size_t output = 0;
  };

  Entry entry;
  int tokens = -1;
  int positions = -1;
  int mask = -1;
  // In the same order in all signatures.
  std::vector<Cache> caches;
  // How many tokens it takes.
  int32_t length = 0;
};

struct Decoder {
  DecoderCall decode;
  // The shortest first. There may be none.
  std::vector<DecoderCall> prefills;
  // Among the outputs of `decode`.
  size_t logits = 0;
  int32_t vocabulary = 0;
  // How many positions the cache holds.
  int32_t capacity = 0;

  // The shortest that takes so many tokens at once, or else the longest.
  const DecoderCall& PrefillFor(int64_t tokens) const;
  // How often that is called for them. No call may pass the end of the cache.
  int64_t PrefillCalls(int64_t tokens) const;
};

// Whether a key is that of a decode or a prefill signature.
bool IsDecoderKey(const std::string& key);
bool HasDecodeSignature(const Model& model);
// The error says what keeps the model from being run on tokens alone.
absl::StatusOr<Decoder> FindDecoder(const Model& model);

// The tokens before the first negative one, which pads. Fails if the model cannot take them.
absl::StatusOr<std::span<const int32_t>> UnpaddedTokens(const Decoder& decoder,
                                                        std::span<const int32_t> tokens);
// The inputs of the call whose first token is at `start`. The arrays of the caches are empty.
std::vector<Array> CallInputs(const Model& model, const DecoderCall& call,
                              std::span<const int32_t> tokens, int64_t start);
// Caches as samples hold them: with real values, since each signature may have its own scales.
Array EmptyCache(const Tensor& input);
Array KeptCache(const TensorView& output);

// The entry takes "tokens" of shape [1, N], and gives the "logits" at each position. `length` is
// the N that memory is planned for. Running it needs SequenceOperator among the custom ones.
void AddSequenceEntry(const Decoder& decoder, int32_t length, Model& model);
// Adds it where the model has a decoder, and no such entry yet.
Model WithSequenceEntry(Model model, int32_t length = 1);
bool HasSequenceEntry(const Model& model);
// It is the last signature and the last subgraph.
void RemoveSequenceEntry(Model& model);
bool IsSequenceOperator(const Node& node);
std::shared_ptr<const OpDef> SequenceOperator();

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODER_H_
