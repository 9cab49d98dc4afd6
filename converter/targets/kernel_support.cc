#include "converter/targets/kernel_support.h"

#include <algorithm>

#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {

namespace {

// What has the int4 form may still lack the int2 one, or blocks of other widths. LiteRT 2.3.0 loads
// several of those, and computes them wrongly.
std::string WidthObstacle(Runtime runtime, const Subgraph& graph, const Node& node,
                          const OpDef& def, const Choice& choice) {
  const bool table = def.weights.layout == WeightLayout::kTable;
  if (choice.block_size > 0 && choice.weight_bits != 4 && !(table && choice.weight_bits == 2))
    return Cat(OpName(node), " with ", choice.weight_bits, "-bit blocks");
  if (choice.weight_bits != 2 || choice.precision == Precision::kWeightOnly) return "";
  if (runtime == Runtime::kLiteRt && choice.precision != Precision::kInt16) {
    if (def.weights.layout == WeightLayout::kDense) return "";
    const Shape& shape = graph.tensors[node.inputs[def.weights.input]].shape;
    // Each row is read from the start of a byte.
    if (table && !shape.empty() && NumElements(std::span(shape).subspan(1)) % 4 == 0) return "";
  }
  return Cat(OpName(node), " with such int2 weights");
}

uint32_t BitsOf(const std::vector<KernelTable::Group>& groups, OpCode code, uint32_t otherwise) {
  for (const KernelTable::Group& group : groups) {
    if (std::ranges::count(group.codes, code) > 0) return group.bits;
  }
  return otherwise;
}

}  // namespace

uint32_t KernelTable::FormsOf(const OpDef& def) const {
  if (def.code != OpCode::kCustom) return BitsOf(forms, def.code, unlisted);
  // A caller who supplies a kernel to tflq is assumed to have one for the target as well.
  const bool supplied = FindOp({.code = def.code, .custom_name = def.custom_name}, {}) != &def;
  return supplied || std::ranges::count(customs, def.custom_name) > 0 ? kFloat : unlisted;
}

uint32_t KernelTable::OtherTypesOf(OpCode code) const { return BitsOf(other_types, code, 0); }

const KernelTable& KernelsOf(Runtime runtime) {
  return runtime == Runtime::kMicro ? kMicroKernels : kLiteRtKernels;
}

std::string BrokenLimit(Runtime runtime, const Subgraph& graph, const Node& node, const OpDef& def,
                        uint32_t form) {
  const KernelTable& table = KernelsOf(runtime);
  const auto limit = std::ranges::find(table.limits, node.code, &KernelTable::Limit::code);
  if (limit != table.limits.end()) {
    std::string broken = limit->rule == nullptr ? "" : limit->rule(graph, node, form);
    if (!broken.empty()) return broken;
    size_t rank = graph.tensors[node.outputs[0]].shape.size();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoTensor) continue;
      const Tensor& input = graph.tensors[node.inputs[i]];
      rank = std::max(rank, input.shape.size());
      if (HasInput(limit->constant_inputs, i) &&
          (!input.is_constant() || input.type != DType::kInt32))
        return Cat(table.name, " needs '", input.name, "' to be an int32 constant");
    }
    if (rank > limit->most_rank)
      return Cat(table.name, " runs it up to rank ", limit->most_rank, ", not ", rank);
  }
  return def.obstacle == nullptr ? ""
                                 : def.obstacle(graph, node, static_cast<Support>(form), runtime);
}

uint32_t FormOf(const Choice& choice) {
  const uint32_t int4 = choice.weight_bits < 8 ? kInt4 : kNone;
  if (choice.precision == Precision::kInt8) return kInt8 | int4;
  if (choice.precision == Precision::kInt16) return kInt16 | int4;
  if (choice.precision != Precision::kDynamic) return kFloat;
  return kDynamic | int4 | (choice.block_size > 0 ? kBlockwise : kNone);
}

std::string RuntimeObstacle(Runtime runtime, const Subgraph& graph, const Node& node,
                            const OpDef& def, const Choice& choice) {
  const bool micro = runtime == Runtime::kMicro;
  const std::string lacks = Cat(KernelsOf(runtime).name, " has no ");
  const uint32_t has = KernelsOf(runtime).FormsOf(def);
  const uint32_t form = FormOf(choice);
  const uint32_t missing = form & ~has;
  if (has == kNone) return Cat(lacks, OpName(node));
  if ((missing & ~(kInt4 | kBlockwise)) != 0) {
    return Cat(lacks, form == kFloat ? "float" : PrecisionName(choice.precision), " ",
               OpName(node));
  }
  if (missing != 0 || (choice.block_size > 0 && choice.precision != Precision::kDynamic)) {
    return Cat(lacks, OpName(node), " with ",
               (missing & kInt4) != 0 ? Cat("int", choice.weight_bits) : "blockwise",
               " weights in this mode");
  }
  if (def.weights.input >= 0 && choice.precision != Precision::kFloat) {
    const std::string lacking = WidthObstacle(runtime, graph, node, def, choice);
    if (!lacking.empty()) return lacks + lacking;
  }
  if ((form & kInt4) != 0 && (has & kInt4PerTensorOnly) != 0 && choice.per_channel) {
    return Cat(lacks, OpName(node),
               " with int4 weights per channel; add " TFLQ_OPTION(per_tensor) "=", OpName(node));
  }
  if (micro && choice.precision == Precision::kFloat16) return Cat(lacks, "float16");
  if (micro && choice.precision == Precision::kWeightOnly &&
      (choice.per_channel || choice.weight_bits != 8)) {
    return "TFLite Micro dequantizes only int8 weights with one scale; add " TFLQ_OPTION(
        per_tensor);
  }
  // Computed weights or biases stand in the way of quantizing only.
  if (choice.precision == Precision::kFloat && def.weights.input >= 0) return "";
  return BrokenLimit(runtime, graph, node, def, form);
}

}  // namespace tflq
