#include "runtime/decoder.h"

#include <algorithm>

#include "runtime/session.h"

namespace tflq {
namespace {

const Tensor& InputOf(const Model& model, const Entry& entry, size_t input) {
  return model.subgraphs[entry.subgraph].tensors[entry.inputs[input].tensor];
}

bool IsDecodeKey(const std::string& key) { return key.starts_with("decode"); }
bool IsPrefillKey(const std::string& key) { return key.starts_with("prefill"); }

bool HoldsIndices(const Tensor& tensor) {
  return (tensor.type == DType::kInt32 || tensor.type == DType::kInt64) && tensor.size() > 0;
}

bool TakesReals(const Tensor& tensor) {
  return tensor.type == DType::kFloat32 ||
         (tensor.quant.quantized() && TypeBits(tensor.type) <= 16);
}

absl::StatusOr<DecoderCall> ReadCall(const Model& model, const Entry& entry) {
  DecoderCall call = {entry};
  for (size_t i = 0; i < entry.inputs.size(); ++i) {
    const std::string& name = entry.inputs[i].name;
    const Tensor& tensor = InputOf(model, entry, i);
    const auto output = std::ranges::find(entry.outputs, name, &NamedTensor::name);
    const auto mentions = [&](const char* word) { return name.find(word) != std::string::npos; };
    if (output != entry.outputs.end()) {
      call.caches.push_back({i, static_cast<size_t>(output - entry.outputs.begin())});
    } else if (call.mask < 0 && mentions("mask") && tensor.shape.size() >= 2 && tensor.size() > 0 &&
               (TakesReals(tensor) || tensor.type == DType::kBool)) {
      call.mask = static_cast<int>(i);
    } else if (call.positions < 0 && mentions("pos") && HoldsIndices(tensor)) {
      call.positions = static_cast<int>(i);
    } else if (call.tokens < 0 && (mentions("token") || mentions("ids")) && HoldsIndices(tensor)) {
      call.tokens = static_cast<int>(i);
    } else {
      return Misuse("its input '", name, "' is no token, position, causal mask or cache");
    }
  }
  if (call.tokens < 0 || call.positions < 0 || call.caches.empty())
    return Misuse("it must take tokens, their positions, and caches that it gives back by name");
  call.length = static_cast<int32_t>(InputOf(model, entry, call.tokens).size());
  if (InputOf(model, entry, call.positions).size() != call.length ||
      (call.mask >= 0 && InputOf(model, entry, call.mask).shape.end()[-2] != call.length)) {
    return Misuse("it must take one position, and one row of its mask, for each token");
  }
  std::ranges::sort(call.caches, {}, [&](const DecoderCall::Cache& cache) {
    return entry.inputs[cache.input].name;
  });
  return call;
}

// The mask tells, and so does the axis along which the cache is updated. Where a composite hides
// that, it is the longest axis.
int32_t CapacityOf(const Model& model, const DecoderCall& decode) {
  if (decode.mask >= 0) return InputOf(model, decode.entry, decode.mask).shape.back();
  const Subgraph& graph = model.subgraphs[decode.entry.subgraph];
  const Shape& cache = InputOf(model, decode.entry, decode.caches[0].input).shape;
  for (const Node& node : graph.nodes) {
    if (node.code != OpCode::kDynamicUpdateSlice || node.input(0) == kNoTensor ||
        node.input(1) == kNoTensor || graph.tensors[node.inputs[0]].shape != cache) {
      continue;
    }
    const auto axis = std::ranges::mismatch(cache, graph.tensors[node.inputs[1]].shape).in1;
    if (axis != cache.end()) return *axis;
  }
  return cache.empty() ? 0 : std::ranges::max(cache);
}

bool HaveSameCaches(const Model& model, const DecoderCall& a, const DecoderCall& b) {
  return std::ranges::equal(a.caches, b.caches, [&](const auto& x, const auto& y) {
    return a.entry.inputs[x.input].name == b.entry.inputs[y.input].name &&
           InputOf(model, a.entry, x.input).shape == InputOf(model, b.entry, y.input).shape;
  });
}

template <typename Value>
Array IndexArray(const Tensor& input, const Value& value_at) {
  Array array;
  array.Reset(input.type, input.shape);
  for (int64_t i = 0; i < input.size(); ++i) {
    if (input.type == DType::kInt32) {
      array.As<int32_t>()[i] = static_cast<int32_t>(value_at(i));
    } else {
      array.As<int64_t>()[i] = value_at(i);
    }
  }
  return array;
}

Array CausalMask(const Tensor& input, int64_t start) {
  const int64_t columns = input.shape.back(), rows = input.shape.end()[-2];
  Array mask;
  mask.Reset(input.type == DType::kBool ? DType::kBool : DType::kFloat32, input.shape);
  for (int64_t i = 0; i < input.size(); ++i) {
    const bool visible = i % columns <= start + i / columns % rows;
    if (mask.type == DType::kBool) {
      mask.bytes[i] = visible;
    } else {
      mask.As<float>()[i] = visible ? 0 : -kInfinity;
    }
  }
  return mask;
}

}  // namespace

const DecoderCall& Decoder::PrefillFor(int64_t tokens) const {
  const auto fitting = std::ranges::lower_bound(prefills, tokens, {}, &DecoderCall::length);
  return fitting == prefills.end() ? prefills.back() : *fitting;
}

int64_t Decoder::PrefillCalls(int64_t tokens) const {
  if (prefills.empty()) return 0;
  const int64_t length = PrefillFor(tokens).length;
  return std::min((tokens + length - 1) / length, capacity / length);
}

bool IsDecoderKey(const std::string& key) { return IsDecodeKey(key) || IsPrefillKey(key); }

bool HasDecodeSignature(const Model& model) {
  return std::ranges::any_of(model.signatures, IsDecodeKey, &Signature::key);
}

absl::StatusOr<Decoder> FindDecoder(const Model& model) {
  const std::vector<Entry> entries = Entries(model);
  const auto read = [&](const Entry& entry) -> absl::StatusOr<DecoderCall> {
    absl::StatusOr<DecoderCall> call = ReadCall(model, entry);
    TFLQ_RETURN_IF_ERROR(Annotate(call.status(), Cat("signature '", entry.key, "'")));
    return call;
  };
  const auto decode = std::ranges::find_if(entries, IsDecodeKey, &Entry::key);
  if (decode == entries.end()) return Misuse("the model has no signature 'decode'");
  Decoder decoder;
  TFLQ_ASSIGN_OR_RETURN(decoder.decode, read(*decode));
  const auto logits = std::ranges::find(decode->outputs, "logits", &NamedTensor::name);
  if (logits == decode->outputs.end() || decoder.decode.length != 1)
    return Misuse("signature '", decode->key, "' must take one token and give 'logits'");
  decoder.logits = logits - decode->outputs.begin();
  decoder.vocabulary = static_cast<int32_t>(
      std::min<int64_t>(model.subgraphs[decode->subgraph].tensors[logits->tensor].size(), 1 << 30));
  decoder.capacity = CapacityOf(model, decoder.decode);
  for (const Entry& entry : entries) {
    if (!IsPrefillKey(entry.key)) continue;
    TFLQ_ASSIGN_OR_RETURN(DecoderCall prefill, read(entry));
    if (!HaveSameCaches(model, prefill, decoder.decode) || prefill.length > decoder.capacity)
      return Misuse("signature '", entry.key, "' does not fit the cache of '", decode->key, "'");
    decoder.prefills.push_back(std::move(prefill));
  }
  std::ranges::stable_sort(decoder.prefills, {}, &DecoderCall::length);
  return decoder;
}

absl::StatusOr<std::span<const int32_t>> UnpaddedTokens(const Decoder& decoder,
                                                        std::span<const int32_t> tokens) {
  const auto pads = [](int32_t token) { return token < 0; };
  const auto end = std::ranges::find_if(tokens, pads);
  TFLQ_ENSURE(std::all_of(end, tokens.end(), pads),
              "negative tokens pad a sequence, and may come only at its end");
  tokens = {tokens.begin(), end};
  TFLQ_ENSURE(!tokens.empty(), "the sequence has no tokens");
  TFLQ_ENSURE(std::ssize(tokens) <= decoder.capacity, "the sequence has ", tokens.size(),
              " tokens, but the model's cache holds ", decoder.capacity, "; cut it shorter");
  const int32_t largest = std::ranges::max(tokens);
  TFLQ_ENSURE(largest < decoder.vocabulary, "the sequence has the token ", largest,
              ", but the model has the tokens 0 to ", decoder.vocabulary - 1,
              "; use the model's own tokenizer");
  return tokens;
}

std::vector<Array> CallInputs(const Model& model, const DecoderCall& call,
                              std::span<const int32_t> tokens, int64_t start) {
  std::vector<Array> inputs(call.entry.inputs.size());
  // Later calls overwrite what the filling leaves in the cache, before any token can see it.
  inputs[call.tokens] = IndexArray(InputOf(model, call.entry, call.tokens),
                                   [&](int64_t i) { return tokens[(start + i) % tokens.size()]; });
  inputs[call.positions] =
      IndexArray(InputOf(model, call.entry, call.positions), [&](int64_t i) { return start + i; });
  if (call.mask >= 0) inputs[call.mask] = CausalMask(InputOf(model, call.entry, call.mask), start);
  return inputs;
}

Array EmptyCache(const Tensor& input) {
  const DType type = TakesReals(input) ? DType::kFloat32 : input.type;
  return {type, input.shape, std::vector<uint8_t>(ByteSize(type, input.size()))};
}

Array KeptCache(const TensorView& output) {
  if (output.type == DType::kFloat32 || !TakesReals(*output.tensor)) return ToArray(output);
  std::vector<float> real;
  ToReal(output, real);
  Array cache;
  cache.Reset(DType::kFloat32, output.shape);
  std::ranges::copy(real, cache.As<float>().begin());
  return cache;
}

}  // namespace tflq
