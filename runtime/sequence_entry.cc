#include <algorithm>

#include "runtime/decoder.h"
#include "runtime/decoding/sequence_run.h"
#include "runtime/session.h"

// The entry of runtime/decoder.h that takes token sequences.

namespace tflq {
namespace {

constexpr std::string_view kSequenceOperatorName = "TflqTokenSequence";

absl::Status RunSequence(const Model& model, const Decoder& decoder, const RunContext& context) {
  std::vector<Array> sample;
  for (int i = 0; i < context.num_inputs(); ++i) sample.push_back(ToArray(context.input(i)));
  SequenceRun run(model, decoder, sample, context.runtime(), context.host());
  std::vector<float> window, last;
  for (int64_t done = 0;; done += std::ssize(last)) {
    TFLQ_RETURN_IF_ERROR(run.Next(window));
    if (window.empty()) break;
    if (done == 0) std::ranges::fill(context.output().Span<float>(), 0.0f);
    if (context.runtime().gives_all_logits)
      std::ranges::copy(window, context.output().As<float>() + done);
    std::swap(window, last);
  }
  if (context.runtime().gives_all_logits) return absl::OkStatus();
  const auto rows = static_cast<int32_t>(last.size() / decoder.vocabulary);
  TFLQ_RETURN_IF_ERROR(context.ResizeOutput(0, {1, rows, decoder.vocabulary}));
  std::ranges::copy(last, context.output().As<float>());
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareSequence(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(Decoder decoder, FindDecoder(context.model()));
  const size_t raw = decoder.encoder ? decoder.encoder->inputs.size() : 0;
  const TensorView& tokens = context.input(context.num_inputs() - 1);
  TFLQ_ENSURE(context.num_inputs() == raw + 1 && tokens.type == DType::kInt32 &&
                  context.output().type == DType::kFloat32,
              "it takes int32 tokens and gives float32 logits");
  const auto rows = static_cast<int32_t>(context.runtime().gives_all_logits ? tokens.size() : 1);
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, {1, rows, decoder.vocabulary}));
  return [&model = context.model(), decoder = std::move(decoder)](const RunContext& run) {
    return RunSequence(model, decoder, run);
  };
}

}  // namespace

void AddSequenceEntry(const Decoder& decoder, Model& model) {
  Subgraph graph = {std::string(kSequenceKey)};
  Signature signature = {graph.name, static_cast<int32_t>(model.subgraphs.size())};
  const auto add_input = [&](Tensor tensor) {
    signature.inputs.push_back({tensor.name, graph.inputs.emplace_back(graph.tensors.size())});
    graph.tensors.push_back(std::move(tensor));
  };
  const Entry encoder = decoder.encoder.value_or(Entry());
  for (const NamedTensor& input : encoder.inputs) {
    const Tensor& own = model.subgraphs[encoder.subgraph].tensors[input.tensor];
    add_input(
        {input.name, own.quant.quantized() ? DType::kFloat32 : own.type, own.shape, {}, true});
  }
  add_input({decoder.encoder ? "decoded tokens" : "tokens", DType::kInt32, {1, 1}, {1, -1}, true});
  signature.outputs = {{"logits", graph.outputs.emplace_back(graph.tensors.size())}};
  graph.tensors.push_back(
      {"logits", DType::kFloat32, {1, 1, decoder.vocabulary}, {1, -1, decoder.vocabulary}, true});
  graph.nodes.push_back({.code = OpCode::kCustom,
                         .custom_name = std::string(kSequenceOperatorName),
                         .inputs = graph.inputs,
                         .outputs = graph.outputs});
  model.signatures.push_back(std::move(signature));
  model.subgraphs.push_back(std::move(graph));
}

Model WithSequenceEntry(Model model) {
  if (!HasDecodeSignature(model) || HasSequenceEntry(model)) return model;
  if (const absl::StatusOr<Decoder> decoder = FindDecoder(model); decoder.ok())
    AddSequenceEntry(*decoder, model);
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

// The converter leaves it untouched.
std::shared_ptr<const OpDef> SequenceOperator() {
  return std::make_shared<const OpDef>(OpDef{.custom_name = std::string(kSequenceOperatorName),
                                             .max_inputs = kAnyCount,
                                             .prepare = PrepareSequence,
                                             .flow = Flow::kShapeOnly});
}

}  // namespace tflq
