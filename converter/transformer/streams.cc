#include "converter/transformer/streams.h"

#include <algorithm>
#include <map>

#include "base/disjoint_sets.h"
#include "converter/reshape/passes.h"

namespace tflq {
namespace {

// The outputs of norms, with their gains, shifts and copies. They are in no stream.
std::vector<bool> FindNormalizedTensors(const GraphEditor& editor, const std::vector<Norm>& norms) {
  std::vector<bool> normalized(editor.graph().tensors.size());
  for (const Norm& norm : norms) normalized[norm.output] = true;
  for (const int32_t id : editor.Nodes()) {
    const Node& node = editor.node(id);
    std::optional<int> operand = PassingOperand(editor, node);
    if (!operand) operand = AffineOperand(editor, node);
    if (operand && normalized[node.inputs[*operand]]) normalized[node.outputs[0]] = true;
  }
  return normalized;
}

// Numbers the streams in the order of their first norms.
void GrowStreams(const GraphEditor& editor, Streams& found) {
  const std::vector<bool> normalized = FindNormalizedTensors(editor, found.norms);
  const auto can_join = [&](int32_t tensor) {
    const int32_t id = editor.producer(tensor);
    return id >= 0 && !normalized[tensor] && found.norm_of[id] < 0 &&
           (WriterAt(editor, id) || !RotatingOperands(editor, editor.node(id)).empty());
  };
  DisjointSets sets(normalized.size());
  std::vector<bool> joined(normalized.size());
  std::vector<int32_t> open;
  for (const Norm& norm : found.norms) {
    if (can_join(norm.input)) open.push_back(norm.input);
  }
  while (!open.empty()) {
    const int32_t tensor = open.back();
    open.pop_back();
    if (joined[tensor]) continue;
    joined[tensor] = true;
    const Node& node = editor.node(editor.producer(tensor));
    for (const int operand : RotatingOperands(editor, node)) {
      if (!can_join(node.inputs[operand])) continue;
      sets.Join(tensor, node.inputs[operand]);
      open.push_back(node.inputs[operand]);
    }
  }
  std::map<int32_t, int32_t> numbers;
  for (const Norm& norm : found.norms) {
    if (joined[norm.input] && numbers.try_emplace(sets.Find(norm.input), numbers.size()).second)
      found.streams.push_back({.width = WidthOf(editor.tensor(norm.input))});
  }
  for (int32_t t = 0; t < joined.size(); ++t)
    found.stream_of.push_back(joined[t] ? numbers.at(sets.Find(t)) : -1);
}

bool IgnoresMean(const GraphEditor& editor, const Streams& found, Use use) {
  const Node& reader = editor.node(use.node);
  if (found.norm_of[use.node] >= 0) return found.norms[found.norm_of[use.node]].centres;
  return reader.code == OpCode::kShape ||
         (!reader.outputs.empty() && found.stream_of[reader.outputs[0]] >= 0 &&
          std::ranges::count(RotatingOperands(editor, reader), use.operand) > 0);
}

}  // namespace

Streams FindStreams(const GraphEditor& editor, std::vector<Norm> norms,
                    const std::set<const uint8_t*>& tied) {
  Streams found = {.norms = std::move(norms)};
  std::erase_if(found.norms,
                [](const Norm& norm) { return !norm.gain.empty() || !norm.shift.empty(); });
  found.norm_of.assign(editor.Nodes().size(), -1);
  for (int32_t n = 0; n < found.norms.size(); ++n) {
    for (const int32_t id : found.norms[n].nodes) found.norm_of[id] = n;
  }
  GrowStreams(editor, found);
  for (const Norm& norm : found.norms) {
    if (found.stream_of[norm.input] >= 0)
      found.streams[found.stream_of[norm.input]].has_layer_norm |= norm.centres;
  }
  for (int32_t t = 0; t < found.stream_of.size(); ++t) {
    if (found.stream_of[t] < 0) continue;
    Stream& stream = found.streams[found.stream_of[t]];
    const Node& node = editor.node(editor.producer(t));
    const bool looks_up = ComputedOperands(editor, node).empty();
    stream.has_writer |= looks_up || WriterAt(editor, editor.producer(t));
    const auto is_tied = [&](int32_t input) {
      return tied.contains(editor.tensor(input).data.data());
    };
    stream.can_be_centred &=
        !editor.is_output(t) && !(looks_up && std::ranges::any_of(node.inputs, is_tied)) &&
        std::ranges::all_of(editor.uses(t),
                            [&](Use use) { return IgnoresMean(editor, found, use); });
  }
  return found;
}

std::optional<DenseWeights> WriterAt(const GraphEditor& editor, int32_t id) {
  const Node& node = editor.node(id);
  if (FusedActivation(node) != Activation::kNone) return std::nullopt;
  if (node.code != OpCode::kConv2D) return DenseAt(editor, id);
  const Tensor& filter = editor.tensor(node.inputs[1]);
  if (ComputedOperands(editor, node) != std::vector{0} || filter.type != DType::kFloat32 ||
      filter.shape.size() != 4 || WidthOf(filter) != WidthOf(editor.tensor(node.inputs[0]))) {
    return std::nullopt;
  }
  DenseWeights weights = {filter.shape[0], static_cast<int32_t>(filter.size() / filter.shape[0]),
                          filter.data};
  if (node.input(2) != kNoTensor) {
    const std::span<const float> bias = editor.tensor(node.inputs[2]).data.As<float>();
    if (bias.size() != weights.units) return std::nullopt;
    weights.bias.assign(bias.begin(), bias.end());
  }
  return weights;
}

std::vector<int> RotatingOperands(const GraphEditor& editor, const Node& node) {
  if (node.outputs.size() != 1 || editor.tensor(node.outputs[0]).type != DType::kFloat32 ||
      FusedActivation(node) != Activation::kNone) {
    return {};
  }
  const auto has_rows = [&](int operand) {
    const Tensor& input = editor.tensor(node.inputs[operand]);
    return input.type == DType::kFloat32 &&
           WidthOf(input) == WidthOf(editor.tensor(node.outputs[0]));
  };
  if (node.code == OpCode::kAdd || node.code == OpCode::kSub)
    return has_rows(0) && has_rows(1) ? std::vector{0, 1} : std::vector<int>();
  if (node.code == OpCode::kMul) {
    for (const int operand : {0, 1}) {
      const Tensor& factor = editor.tensor(node.inputs[1 - operand]);
      if (has_rows(operand) && (WidthOf(factor) == 1 || UniformValue(factor))) return {operand};
    }
  }
  if (!MovesWholeRows(editor, node)) return {};
  std::vector<int> operands;
  for (int i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kNoTensor && has_rows(i)) operands.push_back(i);
  }
  return operands;
}

std::optional<int> PassingOperand(const GraphEditor& editor, const Node& node) {
  const std::vector<int> computed = ComputedOperands(editor, node);
  // The pooling's product and its correction together take a mean.
  if (RegionKind(editor.graph(), node) == kPoolingRegion && computed.size() == 2)
    return node.code == OpCode::kBatchMatmul ? 1 : 0;
  const bool adds_rows = node.code == OpCode::kConcatenation || node.code == OpCode::kPad;
  if (computed != std::vector{0} || adds_rows || !MovesWholeRows(editor, node)) return std::nullopt;
  return 0;
}

std::optional<int> AffineOperand(const GraphEditor& editor, const Node& node) {
  const std::vector<int> computed = ComputedOperands(editor, node);
  if ((node.code != OpCode::kMul && node.code != OpCode::kAdd) || computed.size() != 1 ||
      FusedActivation(node) != Activation::kNone ||
      !IsPerChannel(editor.tensor(node.inputs[1 - computed[0]]),
                    editor.tensor(node.inputs[computed[0]]))) {
    return std::nullopt;
  }
  return computed[0];
}

}  // namespace tflq
