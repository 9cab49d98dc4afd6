#include "verification/census.h"

#include <algorithm>

#include "graph/query.h"

namespace tflq {
namespace {

// These may have float operands, but compute nothing with them.
bool OnlySteers(const Node& node) {
  return node.code == OpCode::kShape || node.code == OpCode::kWhile || node.code == OpCode::kIf ||
         node.code == OpCode::kCallOnce || node.code == OpCode::kVarHandle;
}

// An int8 LSTM always keeps its cell state in int16, so that does not make it an int16 operator.
bool IsLstm(const Node& node) {
  return node.code != OpCode::kCustom && OpCodeName(node.code).find("LSTM") != std::string::npos;
}

// The constant behind an operand, in the form that the file stores; null for a computed operand.
const Tensor* StoredConstant(const Subgraph& graph, const UseIndex& uses, int32_t tensor) {
  // At most a DENSIFY and a DEQUANTIZE lie between.
  for (int step = 0; step < 3 && tensor != kNoTensor; ++step) {
    if (graph.tensors[tensor].is_constant()) return &graph.tensors[tensor];
    if (uses.producer[tensor] < 0) break;
    const Node& producer = graph.nodes[uses.producer[tensor]];
    if (producer.code != OpCode::kDequantize && producer.code != OpCode::kDensify) break;
    tensor = producer.input(0);
  }
  return nullptr;
}

bool HoldsWeights(const Tensor& constant) {
  return constant.quant.quantized() || constant.type == DType::kFloat32 ||
         constant.type == DType::kFloat16 || constant.type == DType::kBfloat16;
}

template <typename Predicate>
bool AnyOperand(const Subgraph& graph, const Node& node, const Predicate& predicate) {
  const auto holds = [&](int32_t t) { return t != kNoTensor && predicate(graph.tensors[t]); };
  return std::ranges::any_of(node.inputs, holds) || std::ranges::any_of(node.outputs, holds);
}

Precision PrecisionOf(const Subgraph& graph, const Node& node, const Tensor* weights) {
  if (OnlySteers(node)) return Precision::kUntouched;
  const auto has = [&](DType type) {
    return AnyOperand(graph, node, [&](const Tensor& tensor) { return tensor.type == type; });
  };
  if (has(DType::kFloat32)) {
    if (weights != nullptr && weights->type == DType::kFloat16) return Precision::kFloat16;
    if (weights == nullptr || !weights->quant.quantized()) return Precision::kFloat;
    const bool direct = AnyOperand(graph, node, [&](const Tensor& t) { return &t == weights; });
    return direct ? Precision::kDynamic : Precision::kWeightOnly;
  }
  // A long int8 softmax writes 16 bits only on the way to 8.
  const bool reads_int8 = node.code == OpCode::kSoftmax && has(DType::kInt8);
  if (has(DType::kInt16) && !IsLstm(node) && !reads_int8) return Precision::kInt16;
  const auto quantized = [](const Tensor& tensor) { return tensor.quant.quantized(); };
  return AnyOperand(graph, node, quantized) ? Precision::kInt8 : Precision::kUntouched;
}

OperatorRecord RecordOf(const Subgraph& graph, const UseIndex& uses, const Node& node) {
  OperatorRecord record{.type = OpName(node)};
  if (!node.outputs.empty()) record.name = graph.tensors[node.outputs[0]].name;
  const Tensor* largest = nullptr;
  for (const int32_t input : node.inputs) {
    const Tensor* constant = StoredConstant(graph, uses, input);
    if (constant == nullptr || !HoldsWeights(*constant)) continue;
    if (largest == nullptr || constant->size() > largest->size()) largest = constant;
  }
  if (largest != nullptr) {
    record.weights = largest->size();
    record.weight_bits = TypeBits(largest->type);
  }
  record.precision = PrecisionOf(graph, node, largest);
  return record;
}

std::vector<IntegerEnd> FindIntegerEnds(const Model& model) {
  std::vector<IntegerEnd> ends;
  for (const Entry& entry : Entries(model)) {
    for (const bool is_output : {false, true}) {
      for (const NamedTensor& end : is_output ? entry.outputs : entry.inputs) {
        const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[end.tensor];
        if (tensor.quant.scale.size() != 1 || BoundsOf(tensor.type).hi == 0) continue;
        ends.push_back({model.signatures.size() > 1 ? entry.key : "", end.name, is_output,
                        tensor.type, tensor.quant.affine()});
        for (const LiftedInput& lifted : LiftedInputsOf(model, entry)) {
          if (&entry.inputs[lifted.position] == &end && !lifted.takes_bytes)
            ends.back().lifted = lifted;
        }
      }
    }
  }
  return ends;
}

}  // namespace

bool IsConversion(const Node& node) {
  return node.code == OpCode::kQuantize || node.code == OpCode::kDequantize;
}

int64_t Census::Count(Precision precision) const {
  return std::ranges::count(operators, precision, &OperatorRecord::precision);
}

int64_t Census::FloatOperators() const {
  return Count(Precision::kFloat) + Count(Precision::kDynamic) + Count(Precision::kWeightOnly) +
         Count(Precision::kFloat16);
}

Census TakeCensus(const Model& model) {
  Census census;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    const UseIndex uses(graph);
    for (const Node& node : graph.nodes) {
      if (IsConversion(node)) {
        ++census.conversions;
      } else {
        census.operators.emplace_back(RecordOf(graph, uses, node)).subgraph = s;
      }
    }
  }
  census.integer_ends = FindIntegerEnds(model);
  return census;
}

std::string DescribeCensus(const Census& census) {
  std::string text;
  for (const Precision precision : kAllPrecisions) {
    const int64_t count = census.Count(precision);
    if (count == 0) continue;
    text += Cat(
        text.empty() ? "" : ", ", count, " ",
        precision == Precision::kUntouched ? "with nothing to quantize" : PrecisionName(precision));
  }
  return text.empty() ? "none" : text;
}

}  // namespace tflq
