#include "converter/targets/target.h"

#include <set>

#include "converter/roles.h"
#include "converter/targets/ethos_u.h"
#include "converter/targets/micro.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// The support bits that the operator itself needs; a DEQUANTIZE hides the form of stored weights.
uint32_t FormOf(const Choice& choice) {
  const uint32_t int4 = choice.weight_bits == 4 ? kInt4 : kNone;
  if (choice.precision == Precision::kInt8) return kInt8 | int4;
  if (choice.precision == Precision::kInt16) return kInt16 | int4;
  if (choice.precision != Precision::kDynamic) return kFloat;
  return kDynamic | int4 | (choice.block_size > 0 ? kBlockwise : kNone);
}

std::string RuntimeObstacle(Runtime runtime, const Subgraph& graph, const Node& node,
                            const OpDef& def, const Choice& choice) {
  const bool micro = runtime == Runtime::kMicro;
  const std::string lacks = Cat(micro ? "TFLite Micro" : "LiteRT", " has no ");
  const uint32_t has = micro ? def.micro : def.litert;
  const uint32_t form = FormOf(choice);
  const uint32_t missing = form & ~has;
  if (has == kNone) return Cat(lacks, OpName(node));
  if ((missing & ~(kInt4 | kBlockwise)) != 0) {
    return Cat(lacks, form == kFloat ? "float" : PrecisionName(choice.precision), " ",
               OpName(node));
  }
  if (missing != 0 || (choice.block_size > 0 && choice.precision != Precision::kDynamic)) {
    return Cat(lacks, OpName(node), " with ", (missing & kInt4) != 0 ? "int4" : "blockwise",
               " weights in this mode");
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
  return def.obstacle == nullptr ? ""
                                 : def.obstacle(graph, node, static_cast<Support>(form), runtime);
}

// In a mode that the target lacks, every operator falls back to float.
bool QuantizesNothing(const Model& model, const RuntimeOptions& options) {
  bool has_weights = false;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      if (tensor.quant.quantized()) return false;
    }
    for (const Node& node : graph.nodes) {
      has_weights |= WeightsOf(graph, node, *FindOp(node, options)) != nullptr;
    }
  }
  return has_weights;
}

}  // namespace

std::string TargetObstacle(Target target, const Subgraph& graph, const Node& node, const OpDef& def,
                           const Choice& choice) {
  if (target == Target::kLiteRt) return RuntimeObstacle(Runtime::kLiteRt, graph, node, def, choice);
  if (target == Target::kEthosU && IsInteger(choice.precision)) {
    if (choice.weight_bits != 8) return "an Ethos-U has no int4 weights";
    // The NPU has a few operators that its host lacks, such as GELU and TILE.
    if ((def.micro & FormOf(choice)) == 0 &&
        NpuObstacle(graph, node, ActivationType(choice.precision)).empty()) {
      return RuntimeObstacle(Runtime::kLiteRt, graph, node, def, choice);
    }
  }
  return RuntimeObstacle(Runtime::kMicro, graph, node, def, choice);
}

absl::Status CheckTarget(Target target, const Model& quantized, const RuntimeOptions& options) {
  if (target == Target::kLiteRt) return absl::OkStatus();
  TFLQ_RETURN_IF_ERROR(CheckOps(quantized, options));
  const std::vector<Entry> entries = Entries(quantized);
  if (entries.size() != 1 || entries[0].subgraph != 0) {
    return Unsupported(
        "TFLite Micro runs only a model's first subgraph; export each signature as a model of its "
        "own, or use " TFLQ_OPTION(target) " litert");
  }
  for (const Subgraph& graph : quantized.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (target == Target::kEthosU && CpuFallbackReason(graph, node).empty()) continue;
      const std::string problem = MicroProblem(graph, node, *FindOp(node, options));
      if (problem.empty()) continue;
      return Unsupported(
          Describe(graph, node), ": ", problem,
          "; change that operator in the source model, or use " TFLQ_OPTION(target) " litert");
    }
  }
  if (QuantizesNothing(quantized, options)) {
    return Unsupported(
        "no operator was quantized: TFLite Micro has no float16 or dynamic-range kernels, and "
        "dequantizes with one scale; use " TFLQ_OPTION(mode) " int8, or " TFLQ_OPTION(
            mode) " weight-only with " TFLQ_OPTION(per_tensor));
  }
  return CheckStaticShapes(quantized, options);
}

TargetReport DescribeTarget(Target target, const Model& quantized, const RuntimeOptions& options) {
  TargetReport report;
  if (target == Target::kLiteRt) return report;
  std::set<std::string> calls;
  for (int32_t index = 0; index < std::ssize(quantized.subgraphs); ++index) {
    const Subgraph& graph = quantized.subgraphs[index];
    for (const Node& node : graph.nodes) {
      std::string reason = target == Target::kEthosU ? CpuFallbackReason(graph, node) : "";
      calls.insert(target == Target::kEthosU && reason.empty() ? "AddEthosU" : ResolverCall(node));
      if (reason.empty()) continue;
      const std::string name = node.outputs.empty() ? "" : graph.tensors[node.outputs[0]].name;
      report.cpu_fallbacks.push_back({index, OpName(node), name, std::move(reason)});
    }
  }
  report.resolver_calls.assign(calls.begin(), calls.end());
  if (target == Target::kMicro) report.arena_bytes = EstimateArena(quantized, options);
  return report;
}

}  // namespace tflq
