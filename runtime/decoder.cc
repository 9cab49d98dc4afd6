#include "runtime/decoder.h"

#include <algorithm>

#include "schema/linked_model.h"

namespace tflq {
namespace {

// Of a model whose state does not grow.
constexpr int32_t kEndlessCapacity = 1 << 20;

bool IsDecodeKey(const std::string& key) { return key.starts_with("decode"); }
bool IsPrefillKey(const std::string& key) { return key.starts_with("prefill"); }

bool Mentions(const std::string& name, const char* word) {
  return name.find(word) != std::string::npos;
}

bool HoldsIndices(const Tensor& tensor) {
  return (tensor.type == DType::kInt32 || tensor.type == DType::kInt64) && tensor.size() > 0;
}

bool CanBeMask(const Tensor& tensor) {
  const bool reals =
      tensor.type == DType::kFloat32 || (tensor.quant.quantized() && TypeBits(tensor.type) <= 16);
  return (reals || tensor.type == DType::kBool) && tensor.shape.size() >= 2 && tensor.size() > 0;
}

const NamedTensor* FindEnd(const std::vector<NamedTensor>& ends, const std::string& name) {
  const auto found = std::ranges::find(ends, name, &NamedTensor::name);
  return found == ends.end() ? nullptr : &*found;
}

std::optional<Supply> SupplyByName(const std::string& name, const Tensor& tensor) {
  if (HoldsIndices(tensor)) {
    if (name == "param_tensor" && tensor.size() >= 3) return Supply::kBounds;
    if (name == "time_step" && tensor.size() == 1) return Supply::kFirstPosition;
    if (Mentions(name, "pos")) return Supply::kPositions;
    if (Mentions(name, "token") || Mentions(name, "ids")) return Supply::kTokens;
  }
  if (name == "valid_mask" && tensor.type == DType::kBool) return Supply::kValidity;
  if (!Mentions(name, "mask") || !CanBeMask(tensor)) return std::nullopt;
  return Mentions(name, "local") ? Supply::kLocalMask : Supply::kMask;
}

// Without the container's word for it, a cache is known by how it is updated.
std::optional<size_t> UpdatedAxis(const Model& model, const Shape& state) {
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (node.code != OpCode::kDynamicUpdateSlice || node.input(0) == kNoTensor ||
          node.input(1) == kNoTensor || graph.tensors[node.inputs[0]].shape != state) {
        continue;
      }
      const auto axis = std::ranges::mismatch(state, graph.tensors[node.inputs[1]].shape).in1;
      if (axis != state.end()) return axis - state.begin();
    }
  }
  return std::nullopt;
}

// What is known of the whole model.
struct Signatures {
  const Model& model;
  ExecutorSettings settings;
  std::vector<Entry> helpers = {};
  std::optional<Entry> encoder = {};

  const Tensor& TensorOf(const Entry& entry, const NamedTensor& end) const {
    return model.subgraphs[entry.subgraph].tensors[end.tensor];
  }
};

// Finds out where each input of one signature comes from, and where its states go.
class CallReader {
 public:
  CallReader(const Signatures& all, const Entry& entry) : all_(all), entry_(entry) {}

  absl::StatusOr<DecoderCall> Read() && {
    call_.length = Length();
    call_.window = all_.settings.sliding_window;
    FindStates();
    TFLQ_ASSIGN_OR_RETURN(call_.main, AddStage(entry_));
    for (size_t s = 0; s < call_.states.size(); ++s) TFLQ_RETURN_IF_ERROR(FindNextValue(s));
    const NamedTensor* logits = FindEnd(entry_.outputs, "logits");
    if (logits == nullptr && all_.encoder && entry_.outputs.size() == 1)
      logits = &entry_.outputs[0];
    if (logits != nullptr) call_.logits = logits->tensor;
    if (!supplies_tokens_ || (call_.states.empty() && !all_.encoder))
      return Misuse("it must take tokens, and states such as a cache that it gives back by name");
    call_.capacity = Capacity();
    for (DecoderState& state : call_.states)
      state.local |= state.axis && state.shape[*state.axis] < call_.capacity;
    return std::move(call_);
  }

 private:
  int32_t Length() const {
    int64_t length = 0;
    for (const NamedTensor& input : entry_.inputs) {
      const Tensor& tensor = all_.TensorOf(entry_, input);
      const std::optional<Supply> supply = SupplyOf(entry_, input);
      if (supply == Supply::kTokens) return static_cast<int32_t>(tensor.size());
      if (supply == Supply::kPositions) length = tensor.size();
      if (length == 0 && input.name == "embeddings" && tensor.shape.size() > 1)
        length = tensor.shape[1];
    }
    return static_cast<int32_t>(length);
  }

  // The exporter of speech models only numbers their inputs, so those go by type and shape.
  std::optional<Supply> SupplyOf(const Entry& entry, const NamedTensor& input) const {
    const Tensor& tensor = all_.TensorOf(entry, input);
    if (!all_.encoder || !input.name.starts_with("args_")) return SupplyByName(input.name, tensor);
    if (HoldsIndices(tensor)) return tensor.shape.size() > 1 ? Supply::kTokens : Supply::kPositions;
    return CanBeMask(tensor) ? std::optional(Supply::kMask) : std::nullopt;
  }

  void FindStates() {
    const bool prefills = IsPrefillKey(entry_.key);
    std::vector<std::tuple<DecoderState, std::string, std::string>> found;
    for (const NamedTensor& input : entry_.inputs) {
      const Shape& shape = all_.TensorOf(entry_, input).shape;
      const auto stated =
          std::ranges::find(all_.settings.states, input.name,
                            prefills ? &StatedState::prefill_input : &StatedState::decode_input);
      const auto returns = [&](const Entry& entry) {
        return FindEnd(entry.inputs, input.name) && FindEnd(entry.outputs, input.name);
      };
      if (stated != all_.settings.states.end()) {
        DecoderState state = {stated->decode_input, shape, {}, stated->local};
        if (stated->time_axis >= 0 && stated->time_axis < std::ssize(shape))
          state.axis = *stated->time_axis;
        found.emplace_back(state, input.name,
                           prefills ? stated->prefill_output : stated->decode_output);
      } else if (returns(entry_) || std::ranges::any_of(all_.helpers, returns)) {
        found.emplace_back(DecoderState{input.name, shape, UpdatedAxis(all_.model, shape)},
                           input.name, input.name);
      }
    }
    std::ranges::sort(found, {}, [](const auto& item) { return std::get<0>(item).name; });
    for (const auto& [state, input, output] : found) {
      call_.states.push_back(state);
      state_inputs_.push_back(input);
      state_outputs_.push_back(output);
    }
  }

  // Returns its place.
  absl::StatusOr<size_t> AddStage(const Entry& entry, int32_t repeats = 1) {
    const auto known = std::ranges::find(call_.stages, entry.key, &DecoderStage::key);
    if (known != call_.stages.end()) return known - call_.stages.begin();
    DecoderStage stage = {entry.key, entry.subgraph, {}, repeats};
    const bool encodes = all_.encoder && entry.key == all_.encoder->key;
    for (const NamedTensor& input : entry.inputs) {
      if (encodes) {
        stage.inputs.push_back({Supply::kRaw, input.tensor, stage.inputs.size()});
        continue;
      }
      TFLQ_ASSIGN_OR_RETURN(stage.inputs.emplace_back(),
                            ReadInput(entry, input, call_.length / repeats));
    }
    call_.stages.push_back(std::move(stage));
    return call_.stages.size() - 1;
  }

  absl::StatusOr<DecoderInput> ReadInput(const Entry& entry, const NamedTensor& input,
                                         int32_t length) {
    const Tensor& tensor = all_.TensorOf(entry, input);
    const size_t state = std::ranges::find(state_inputs_, input.name) - state_inputs_.begin();
    if (state < state_inputs_.size()) return DecoderInput{Supply::kState, input.tensor, state};
    const std::optional<Supply> supply = SupplyOf(entry, input);
    if (const Giver giver = &entry == &entry_ ? FindGiver(input) : SliceFor(entry, input);
        giver.entry != nullptr) {
      TFLQ_ASSIGN_OR_RETURN(const size_t stage, AddStage(*giver.entry, giver.repeats));
      return DecoderInput{Supply::kHandedOn, input.tensor, stage, giver.output};
    }
    const bool counts = supply == Supply::kTokens || supply == Supply::kPositions;
    const NamedTensor* raw = all_.encoder ? FindEnd(all_.encoder->inputs, input.name) : nullptr;
    if (raw != nullptr && !counts && all_.TensorOf(*all_.encoder, *raw).shape == tensor.shape) {
      return DecoderInput{Supply::kRaw, input.tensor,
                          static_cast<size_t>(raw - all_.encoder->inputs.data())};
    }
    if (!supply)
      return Misuse("its input '", input.name, "' is no token, position, causal mask or state");
    const bool masks = supply == Supply::kMask || supply == Supply::kLocalMask;
    if ((counts && tensor.size() != length) || (masks && tensor.shape.end()[-2] != length))
      return Misuse("it must take one position, and one row of each mask, for each token");
    if (supply == Supply::kLocalMask && call_.window <= 0) {
      return Misuse("its input '", input.name, "' needs the size of the sliding window, which ",
                    "only the .litertlm around the model states");
    }
    supplies_tokens_ |= supply == Supply::kTokens;
    if (supply == Supply::kMask) mask_columns_ = tensor.shape.back();
    return DecoderInput{*supply, input.tensor};
  }

  struct Giver {
    const Entry* entry = nullptr;
    int32_t output = kNoTensor;
    int32_t repeats = 1;
  };

  // An output of the main stage that a helper takes.
  Giver SliceFor(const Entry& helper, const NamedTensor& input) const {
    const NamedTensor* slice = FindEnd(entry_.outputs, input.name);
    const bool fits = slice != nullptr && call_.main < call_.stages.size() &&
                      call_.stages[call_.main].key == entry_.key &&
                      all_.TensorOf(entry_, *slice).shape == all_.TensorOf(helper, input).shape;
    return fits ? Giver{&entry_, slice->tensor} : Giver();
  }

  // The helpers for one call share the start and the end of its key: "prefill_mask_128".
  auto Likeness(const Entry& helper) const {
    const std::string own = helper.key.substr(helper.key.find('/') + 1);
    return std::pair(
        IsPrefillKey(own) == IsPrefillKey(entry_.key),
        std::mismatch(own.rbegin(), own.rend(), entry_.key.rbegin(), entry_.key.rend()).first -
            own.rbegin());
  }

  Giver FindGiver(const NamedTensor& input) {
    const Tensor& tensor = all_.TensorOf(entry_, input);
    const std::string_view embedder = input.name == "embeddings"             ? "embedder"
                                      : input.name == "per_layer_embeddings" ? "per_layer_embedder"
                                                                             : "aux";
    Giver best;
    for (const Entry& helper : all_.helpers) {
      if (HelperRole(all_.model, helper.key) != embedder || helper.outputs.empty()) continue;
      const NamedTensor* output =
          embedder == "aux" ? FindEnd(helper.outputs, input.name) : &helper.outputs[0];
      const int64_t size = output != nullptr ? all_.TensorOf(helper, *output).size() : 0;
      const int32_t repeats = embedder == "aux" || size == tensor.size() ? 1 : call_.length;
      if (size == 0 || size * repeats != tensor.size()) continue;
      if (best.entry == nullptr ||
          std::pair(-repeats, Likeness(helper)) > std::pair(-best.repeats, Likeness(*best.entry))) {
        best = {&helper, output->tensor, repeats};
      }
    }
    if (best.entry != nullptr || !all_.encoder) return best;
    // Outputs without a name to match are taken in their order.
    std::vector<NamedTensor> outputs = all_.encoder->outputs;
    std::stable_partition(outputs.begin(), outputs.end(),
                          [&](const auto& end) { return end.name == input.name; });
    for (const NamedTensor& output : outputs) {
      const bool is_free = FindEnd(entry_.inputs, output.name) == nullptr &&
                           std::ranges::count(encoded_, output.tensor) == 0;
      if ((output.name == input.name || is_free) &&
          all_.TensorOf(*all_.encoder, output).shape == tensor.shape) {
        return {&*all_.encoder, encoded_.emplace_back(output.tensor)};
      }
    }
    return best;
  }

  // The main stage gives it, or else a helper that takes that stage's slices.
  absl::Status FindNextValue(size_t s) {
    const auto gives = [&](const Entry& entry) {
      const NamedTensor* output = FindEnd(entry.outputs, state_outputs_[s]);
      return output != nullptr && all_.TensorOf(entry, *output).shape == call_.states[s].shape;
    };
    const Entry* giver = gives(entry_) ? &entry_ : nullptr;
    for (const Entry& helper : all_.helpers) {
      const auto is_slice = [&](const NamedTensor& end) { return SliceFor(helper, end).entry; };
      if (giver != &entry_ && gives(helper) && std::ranges::any_of(helper.inputs, is_slice) &&
          (giver == nullptr || Likeness(helper) > Likeness(*giver))) {
        giver = &helper;
      }
    }
    if (giver == nullptr)
      return Misuse("nothing gives the next value of its state '", state_inputs_[s], "'");
    TFLQ_ASSIGN_OR_RETURN(call_.states[s].stage, AddStage(*giver));
    call_.states[s].output = FindEnd(giver->outputs, state_outputs_[s])->tensor;
    return absl::OkStatus();
  }

  int32_t Capacity() const {
    if (call_.states.empty()) return call_.length;
    int32_t longest = 0;
    for (const DecoderState& state : call_.states) {
      if (state.axis && !state.local) longest = std::max(longest, state.shape[*state.axis]);
    }
    const bool is_stated = !all_.settings.states.empty();
    if (is_stated && longest > 0) return longest;
    if (mask_columns_ > 0) return mask_columns_;
    if (is_stated || longest > 0) return is_stated ? kEndlessCapacity : longest;
    return call_.states[0].shape.empty() ? 0 : std::ranges::max(call_.states[0].shape);
  }

  const Signatures& all_;
  const Entry& entry_;
  DecoderCall call_;
  // For each state, its names in this signature.
  std::vector<std::string> state_inputs_, state_outputs_;
  // The encoder's outputs that have found their input.
  std::vector<int32_t> encoded_;
  bool supplies_tokens_ = false;
  int32_t mask_columns_ = 0;
};

bool HaveSameStates(const DecoderCall& a, const DecoderCall& b) {
  return std::ranges::equal(a.states, b.states, [](const auto& x, const auto& y) {
    return x.name == y.name && x.shape == y.shape;
  });
}

}  // namespace

std::vector<const DecoderCall*> Decoder::Calls() const {
  std::vector<const DecoderCall*> calls = {&decode};
  for (const std::vector<DecoderCall>* list : {&prefills, &others}) {
    for (const DecoderCall& call : *list) calls.push_back(&call);
  }
  return calls;
}

bool HasDecodeSignature(const Model& model) {
  return std::ranges::any_of(model.signatures, IsDecodeKey, &Signature::key);
}

absl::StatusOr<Decoder> FindDecoder(const Model& model) {
  if (!HasDecodeSignature(model)) return Misuse("the model has no signature 'decode'");
  const std::vector<Entry> entries = Entries(model);
  TFLQ_ASSIGN_OR_RETURN(ExecutorSettings settings, ExecutorSettingsOf(model));
  Signatures all = {model, std::move(settings)};
  for (const Entry& entry : entries) {
    if (!HelperRole(model, entry.key).empty()) all.helpers.push_back(entry);
    if (!all.encoder && entry.key.starts_with("encode")) all.encoder = entry;
  }
  std::vector<DecoderCall> calls;
  std::optional<size_t> decode;
  for (const Entry& entry : entries) {
    // A model for speculative decoding checks its drafts in "verify".
    if (!IsDecodeKey(entry.key) && !IsPrefillKey(entry.key) && !entry.key.starts_with("verify"))
      continue;
    absl::StatusOr<DecoderCall> call = CallReader(all, entry).Read();
    const bool is_needed = IsPrefillKey(entry.key) || (IsDecodeKey(entry.key) && !decode);
    if (!call.ok() && !is_needed) continue;
    TFLQ_RETURN_IF_ERROR(Annotate(call.status(), Cat("signature '", entry.key, "'")));
    if (call->length > call->capacity)
      return Misuse("signature '", entry.key, "' takes more tokens than its cache holds");
    if (IsDecodeKey(entry.key) && call->logits != kNoTensor &&
        (call->length == 1 || call->states.empty()) &&
        (!decode || call->capacity > calls[*decode].capacity)) {
      decode = calls.size();
    }
    calls.push_back(*std::move(call));
  }
  if (!decode) return Misuse("signature 'decode' must take one token and give 'logits'");
  Decoder decoder = {.decode = calls[*decode]};
  calls.erase(calls.begin() + static_cast<ptrdiff_t>(*decode));
  for (DecoderCall& call : calls) {
    const bool fills = IsPrefillKey(call.key()) && HaveSameStates(call, decoder.decode);
    (fills ? decoder.prefills : decoder.others).push_back(std::move(call));
  }
  std::ranges::stable_sort(decoder.prefills, {}, &DecoderCall::length);
  if (all.encoder &&
      std::ranges::count(decoder.decode.stages, all.encoder->key, &DecoderStage::key))
    decoder.encoder = all.encoder;
  if (decoder.decode.states.empty() && !decoder.encoder)
    return Misuse("signature 'decode' takes neither a state nor an output of the encoder");
  const Tensor& logits = model.subgraphs[decoder.decode.subgraph()].tensors[decoder.decode.logits];
  decoder.vocabulary =
      static_cast<int32_t>(std::min<int64_t>(logits.size() / decoder.decode.length, 1 << 30));
  if (decoder.vocabulary < 2) return Misuse("signature 'decode' must give a logit for each token");
  return decoder;
}

bool RunsOnSequences(const Model& model, const std::string& key) {
  const absl::StatusOr<Decoder> decoder = FindDecoder(model);
  return decoder.ok() && std::ranges::any_of(decoder->Calls(), [&](const DecoderCall* call) {
           return std::ranges::count(call->stages, key, &DecoderStage::key) > 0;
         });
}

absl::StatusOr<std::span<const int32_t>> UnpaddedTokens(const Decoder& decoder,
                                                        std::span<const int32_t> tokens) {
  const auto pads = [](int32_t token) { return token < 0; };
  const auto end = std::ranges::find_if(tokens, pads);
  TFLQ_ENSURE(std::all_of(end, tokens.end(), pads),
              "negative tokens pad a sequence, and may come only at its end");
  tokens = {tokens.begin(), end};
  TFLQ_ENSURE(!tokens.empty(), "the sequence has no tokens");
  TFLQ_ENSURE(std::ssize(tokens) <= decoder.decode.capacity, "the sequence has ", tokens.size(),
              " tokens, but the model's cache holds ", decoder.decode.capacity, "; cut it shorter");
  const int32_t largest = std::ranges::max(tokens);
  TFLQ_ENSURE(largest < decoder.vocabulary, "the sequence has the token ", largest,
              ", but the model has the tokens 0 to ", decoder.vocabulary - 1,
              "; use the model's own tokenizer");
  return tokens;
}

}  // namespace tflq
