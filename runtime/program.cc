#include "runtime/program.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "graph/query.h"
#include "runtime/arena_planner.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

bool HasOpenExtent(const Tensor& tensor) {
  return std::ranges::any_of(tensor.shape_signature, [](int32_t extent) { return extent < 0; });
}

// Weights behind DEQUANTIZE, DENSIFY or FAKE_QUANT become constants, so that kernels can pack them.
absl::StatusOr<bool> FoldIfUnpacking(const Model& model, Subgraph& graph, const Node& node,
                                     const RuntimeOptions& options) {
  const bool unpacks = node.code == OpCode::kDequantize || node.code == OpCode::kQuantize ||
                       node.code == OpCode::kDensify || node.code == OpCode::kFakeQuant;
  if (!unpacks || !graph.tensors[node.inputs[0]].is_constant()) return false;
  if (options.streams_weights && node.code == OpCode::kDequantize) return false;
  TFLQ_ASSIGN_OR_RETURN(std::vector<Array> values, EvaluateNode({model, graph, node, options}));
  Tensor& output = graph.tensors[node.outputs[0]];
  output.shape = values[0].shape;
  output.sparsity.reset();
  output.data = Bytes::Of(std::move(values[0].bytes));
  return true;
}

// Strings are only copied, compared and looked up, so a 64-bit hash (FNV-1a) stands for each. A
// constant holds their number, where each begins and where the last one ends, and then their bytes.
absl::Status HashStrings(Tensor& tensor) {
  tensor.type = DType::kInt64;
  if (!tensor.is_constant()) return absl::OkStatus();
  const std::span<const uint8_t> bytes = tensor.data.span();
  TFLQ_ENSURE(tensor.size() + 2 <= bytes.size() / sizeof(uint32_t), "tensor '", tensor.name,
              "' has fewer strings than its shape says");
  std::vector<uint32_t> header(tensor.size() + 2);
  std::memcpy(header.data(), bytes.data(), header.size() * sizeof(uint32_t));
  TFLQ_ENSURE(header[0] == tensor.size() && header.back() <= bytes.size() &&
                  std::is_sorted(header.begin() + 1, header.end()),
              "the strings of tensor '", tensor.name, "' are damaged");
  std::vector<uint64_t> hashes(tensor.size(), 0xcbf29ce484222325);
  for (size_t i = 0; i < hashes.size(); ++i) {
    for (uint32_t at = header[i + 1]; at < header[i + 2]; ++at)
      hashes[i] = (hashes[i] ^ bytes[at]) * 0x100000001b3;
  }
  tensor.data = Bytes::Of(std::move(hashes));
  return absl::OkStatus();
}

// A caller would get or give hashes, so the strings at the model's ends stay, and are refused.
absl::Status HashInnerStrings(Model& model) {
  std::set<TensorId> ends;
  for (const Entry& entry : Entries(model)) {
    for (const auto* side : {&entry.inputs, &entry.outputs}) {
      for (const NamedTensor& end : *side) ends.insert({entry.subgraph, end.tensor});
    }
  }
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    for (int32_t t = 0; t < model.subgraphs[s].tensors.size(); ++t) {
      Tensor& tensor = model.subgraphs[s].tensors[t];
      if (tensor.type == DType::kString && !ends.contains({s, t}))
        TFLQ_RETURN_IF_ERROR(HashStrings(tensor));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Program>> Program::Create(Model model,
                                                               RuntimeOptions options) {
  TFLQ_RETURN_IF_ERROR(CheckOps(model, options));
  TFLQ_RETURN_IF_ERROR(HashInnerStrings(model));
  std::shared_ptr<Program> program(new Program);
  program->model_ = std::move(model);
  program->options_ = std::move(options);
  program->options_.streams_weights |= HasSequenceEntry(program->model_);
  program->stateful_ = IsStateful(program->model_, program->options_);
  const std::vector<Subgraph>& subgraphs = program->model_.subgraphs;
  std::vector<bool> is_called(subgraphs.size());
  for (const Subgraph& graph : subgraphs) {
    for (const Node& node : graph.nodes) {
      for (const int32_t called : CalledSubgraphs(node)) {
        TFLQ_ENSURE(called >= 0 && called < subgraphs.size(), Describe(graph, node),
                    " calls subgraph ", called, ", which does not exist");
        is_called[called] = true;
      }
    }
  }
  program->graphs_.resize(subgraphs.size());
  for (int32_t s = 0; s < subgraphs.size(); ++s) {
    TFLQ_RETURN_IF_ERROR(program->PrepareGraph(s, is_called[s]));
  }
  return program;
}

absl::Status Program::PrepareGraph(int32_t subgraph, bool is_called) {
  Subgraph& source = model_.subgraphs[subgraph];
  Graph& graph = graphs_[subgraph];
  for (const Node& node : source.nodes) {
    TFLQ_ASSIGN_OR_RETURN(const bool folded, FoldIfUnpacking(model_, source, node, options_));
    graph.folded.push_back(folded);
  }

  // The file's shape is only a guess where it depends on values or on the caller.
  std::vector<Slot> slots = MakeSlots(source);
  std::vector<bool> guessed(slots.size());
  for (const int32_t input : source.inputs) {
    guessed[input] = is_called || HasOpenExtent(source.tensors[input]);
  }
  graph.bytes.resize(slots.size());
  for (size_t n = 0; n < source.nodes.size(); ++n) {
    const Node& node = source.nodes[n];
    PreparedNode& prepared = graph.nodes.emplace_back(PreparedNode{FindOp(node, options_)});
    if (graph.folded[n]) continue;
    bool guess = false;
    for (const int32_t input : node.inputs) {
      if (input == kNoTensor) continue;
      guess |= guessed[input];
      if (slots[input].view.tensor->is_constant()) continue;
      TFLQ_RETURN_IF_ERROR(
          Annotate(CheckShape(slots[input].view.type, slots[input].view.shape, options_.limits),
                   source.tensors[input].name));
    }
    absl::StatusOr<PreparedNode> result =
        PrepareNode({model_, source, node, options_}, slots, /*values_known=*/false);
    if (result.ok()) {
      prepared = *std::move(result);
    } else if (!guess || absl::IsUnimplemented(result.status())) {
      return result.status();
    }
    guess |= !prepared.kernel || prepared.def->flow == Flow::kCall ||
             prepared.def->flow == Flow::kVariable;
    for (const int32_t output : node.outputs) {
      const TensorView& view = slots[output].view;
      guessed[output] = guess || HasOpenExtent(*view.tensor);
      TFLQ_RETURN_IF_ERROR(
          Annotate(CheckShape(view.type, view.shape, options_.limits), Describe(source, node)));
      graph.bytes[output] = view.bytes();
    }
  }

  // A decoder's signatures are run with shorter caches, and in memory of their own.
  if (options_.streams_weights) std::ranges::fill(graph.bytes, 0);
  ArenaPlan arena = PlanArena(source, graph.bytes);
  if (arena.bytes > options_.limits.tensor_bytes) {
    return OverLimit("the tensors of subgraph ", subgraph, " need ", arena.bytes,
                     " bytes at once; raise " TFLQ_OPTION(limit) " tensor-bytes if that is meant");
  }
  graph.offsets = std::move(arena.offsets);
  graph.arena_bytes = arena.bytes;
  return absl::OkStatus();
}

}  // namespace tflq
