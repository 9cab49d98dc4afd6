#include <algorithm>

#include "runtime/decoder.h"
#include "runtime/session.h"

// The entry of runtime/decoder.h that takes token sequences.

namespace tflq {
namespace {

constexpr std::string_view kSequenceOperatorName = "TflqTokenSequence";

// Runs a decoder on one sequence. Prefill writes the cache for all of it. Decode then runs at every
// position, where the mask hides the later ones. In the first half it reads what prefill wrote, as
// the first step after a prompt does. From the middle on it reads its own cache, as later steps do.
class SequenceRun {
 public:
  SequenceRun(const Model& model, const Decoder& decoder, const RunContext& context,
              std::span<const int32_t> tokens)
      : model_(model), decoder_(decoder), context_(context), tokens_(tokens) {
    const DecoderCall& decode = decoder.decode;
    for (const DecoderCall::Cache& cache : decode.caches)
      caches_.push_back(EmptyCache(InputTensor(decode, cache.input)));
  }

  absl::Status Run(std::span<float> logits) {
    const int64_t count = std::ssize(tokens_);
    int64_t prefilled = 0;
    if (!decoder_.prefills.empty()) {
      const DecoderCall& chosen = decoder_.PrefillFor(count);
      // The others run only to be calibrated.
      for (const DecoderCall& other : decoder_.prefills) {
        if (&other != &chosen) TFLQ_RETURN_IF_ERROR(Call(other, 0, /*keeps=*/false).status());
      }
      for (int64_t call = 0; call < decoder_.PrefillCalls(count); ++call) {
        TFLQ_RETURN_IF_ERROR(Call(chosen, prefilled, /*keeps=*/true).status());
        prefilled += chosen.length;
      }
    }
    std::vector<float> row;
    const int64_t steps = std::min(count, context_.runtime().most_decode_steps);
    for (int64_t position = 0; position < steps; ++position) {
      TFLQ_ASSIGN_OR_RETURN(const auto results, Call(decoder_.decode, position,
                                                     position >= std::min(prefilled, count / 2)));
      ToReal(*results[decoder_.logits], row);
      TFLQ_ENSURE(row.size() == decoder_.vocabulary, "decoding gave ", row.size(), " logits");
      std::ranges::copy(row, &logits[position * decoder_.vocabulary]);
    }
    std::ranges::fill(logits.subspan(steps * decoder_.vocabulary), 0.0f);
    return absl::OkStatus();
  }

 private:
  const Tensor& InputTensor(const DecoderCall& call, size_t input) const {
    return model_.subgraphs[call.entry.subgraph].tensors[call.entry.inputs[input].tensor];
  }

  absl::StatusOr<std::span<const TensorView* const>> Call(const DecoderCall& call, int64_t start,
                                                          bool keeps) {
    const std::vector<Array> inputs = CallInputs(model_, call, tokens_, start);
    std::vector<const Array*> values;
    for (const Array& input : inputs) values.push_back(&input);
    for (size_t c = 0; c < caches_.size(); ++c) values[call.caches[c].input] = &caches_[c];
    std::vector<Slot> slots(values.size());
    std::vector<const TensorView*> arguments;
    for (size_t i = 0; i < values.size(); ++i) {
      const Tensor& tensor = InputTensor(call, i);
      slots[i].view = {&tensor, tensor.type, tensor.shape};
      TFLQ_RETURN_IF_ERROR(Annotate(BindInput(*values[i], slots[i], context_.runtime().limits),
                                    Cat("input '", call.entry.inputs[i].name, "'")));
      arguments.push_back(&slots[i].view);
    }
    TFLQ_ASSIGN_OR_RETURN(const auto results, context_.host().Call(call.entry.subgraph, arguments));
    TFLQ_ENSURE(results.size() == call.entry.outputs.size(), "signature '", call.entry.key,
                "' does not name each of its outputs once");
    for (size_t c = 0; keeps && c < caches_.size(); ++c)
      caches_[c] = KeptCache(*results[call.caches[c].output]);
    return results;
  }

  const Model& model_;
  const Decoder& decoder_;
  const RunContext& context_;
  std::span<const int32_t> tokens_;
  std::vector<Array> caches_;
};

absl::StatusOr<Kernel> PrepareSequence(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(Decoder decoder, FindDecoder(context.model()));
  TFLQ_ENSURE(context.input(0).type == DType::kInt32 && context.output().type == DType::kFloat32,
              "it takes int32 tokens and gives float32 logits");
  const auto length = static_cast<int32_t>(context.input(0).size());
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, {1, length, decoder.vocabulary}));
  return [&model = context.model(), decoder = std::move(decoder)](const RunContext& run) {
    const auto tokens = UnpaddedTokens(decoder, run.input(0).Span<const int32_t>());
    if (!tokens.ok()) return tokens.status();
    return SequenceRun(model, decoder, run, *tokens).Run(run.output().Span<float>());
  };
}

}  // namespace

void AddSequenceEntry(const Decoder& decoder, int32_t length, Model& model) {
  const Tensor tokens = {"tokens", DType::kInt32, {1, length}, {1, -1}, true};
  const Tensor logits = {"logits",
                         DType::kFloat32,
                         {1, length, decoder.vocabulary},
                         {1, -1, decoder.vocabulary},
                         true};
  const Node node = {.code = OpCode::kCustom,
                     .custom_name = std::string(kSequenceOperatorName),
                     .inputs = {0},
                     .outputs = {1}};
  const std::string key(kSequenceKey);
  model.signatures.push_back(
      {key, static_cast<int32_t>(model.subgraphs.size()), {{tokens.name, 0}}, {{logits.name, 1}}});
  model.subgraphs.push_back({key, {tokens, logits}, {node}, {0}, {1}});
}

Model WithSequenceEntry(Model model, int32_t length) {
  if (!HasDecodeSignature(model) || HasSequenceEntry(model)) return model;
  if (const absl::StatusOr<Decoder> decoder = FindDecoder(model); decoder.ok())
    AddSequenceEntry(*decoder, length, model);
  return model;
}

bool HasSequenceEntry(const Model& model) {
  return !model.signatures.empty() && model.signatures.back().key == kSequenceKey &&
         std::ranges::any_of(model.subgraphs.back().nodes, IsSequenceOperator);
}

void RemoveSequenceEntry(Model& model) {
  if (!HasSequenceEntry(model)) return;
  model.signatures.pop_back();
  model.subgraphs.pop_back();
}

bool IsSequenceOperator(const Node& node) {
  return node.code == OpCode::kCustom && node.custom_name == kSequenceOperatorName;
}

// It reads no real values, so the converter leaves it untouched.
std::shared_ptr<const OpDef> SequenceOperator() {
  return std::make_shared<const OpDef>(OpDef{.custom_name = std::string(kSequenceOperatorName),
                                             .prepare = PrepareSequence,
                                             .flow = Flow::kShapeOnly});
}

}  // namespace tflq
