#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "converter/core/request.h"
#include "converter/reshape/reshape.h"
#include "converter/targets/target.h"
#include "converter/targets/xnnpack.h"
#include "graph/query.h"

namespace tflq {
namespace {

// XNNPACK has no dynamic depthwise kernel, and widens 8-bit weights when it loads them.
bool PrefersWeightOnly(const OpDef& def, const Choice& choice) {
  return def.weights.layout == WeightLayout::kDepthwise && choice.weight_bits == 8;
}

// It acts on the request, so that a saved recipe has the result, and any recipe is obeyed.
void PreferFasterOnCpu(const Model& model, const ConverterOptions& options, Request& request) {
  if (options.recipe || options.integer_only || options.max_float_ops) return;
  const auto prefer = [&](const Node& node, Precision precision, const char* reason) {
    request.Change(node.origin, [&](Choice& choice) {
      if (choice.precision != Precision::kInt8) return;
      choice.precision = precision;
      choice.reason = reason;
    });
  };
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (node.code == OpCode::kUnidirectionalSequenceLstm)
        prefer(node, Precision::kDynamic, "the integer LSTM is several times as slow on a CPU");
      // Each takes two int8 operators at least. Both conversions and the float one take less time.
      const bool spelled =
          node.code == OpCode::kHardSwish ||
          (node.code == OpCode::kPrelu && graph.tensors[node.inputs[1]].size() > 1);
      if (spelled && options.float_where_faster)
        prefer(node, Precision::kFloat, "XNNPACK runs it faster in float");
    }
  }
}

std::string CountsByType(const std::vector<CpuFallback>& operators) {
  std::map<std::string, int> counts;
  for (const CpuFallback& op : operators) ++counts[op.type];
  std::vector<std::string> words;
  for (const auto& [type, count] : counts) words.push_back(Cat(count, " ", type));
  return absl::StrJoin(words, ", ");
}

std::set<int32_t> ReadOutsideXnnpack(const Subgraph& graph) {
  std::set<int32_t> tensors;
  for (const Node& node : graph.nodes) {
    if (!node.outputs.empty() && !XnnpackTakes(graph, node))
      tensors.insert(node.inputs.begin(), node.inputs.end());
  }
  return tensors;
}

void ReportRelease(const Model& quantized, TargetReport& report) {
  const ReleaseNeed need = OldestRelease(quantized);
  report.oldest_runtime = ReleaseName(need.release);
  report.notes.push_back(Cat("It runs on ", ReleaseName(need.release), " and later",
                             need.cause.empty() ? "" : Cat("; ", need.cause, " needs that release"),
                             "."));
}

// Why the GPU would give wrong results despite the repairs, or "".
std::string GpuHazard(const Model& quantized) {
  for (const Subgraph& graph : quantized.subgraphs) {
    if (const Tensor* large = FirstPastFloat16(graph)) {
      return Cat("'", large->name, "' passes 65504, so LiteRT's GPU needs its option for float32.");
    }
    const UseIndex uses(graph);
    for (const Node& node : graph.nodes) {
      const int32_t source =
          node.code == OpCode::kFullyConnected ? uses.producer[node.inputs[1]] : -1;
      if (source < 0 || graph.nodes[source].code != OpCode::kDequantize) continue;
      const Tensor& stored = graph.tensors[graph.nodes[source].inputs[0]];
      if (stored.is_constant() && stored.quant.quantized())
        return "LiteRT's GPU computes weight-only dense layers wrongly; " TFLQ_OPTION(
            mode) " dynamic is right there.";
    }
  }
  return "";
}

void ReportLiteRt(const Model& quantized, const RuntimeOptions&, TargetReport& report) {
  for (int32_t s = 0; s < std::ssize(quantized.subgraphs); ++s) {
    const Subgraph& graph = quantized.subgraphs[s];
    const std::set<int32_t> read_outside = ReadOutsideXnnpack(graph);
    for (const Node& node : graph.nodes) {
      // A composite's operators are judged in its decomposition.
      if (node.outputs.empty() || node.code == OpCode::kStablehloComposite) continue;
      std::string obstacle = XnnpackObstacle(graph, node);
      if (obstacle.empty() && node.code == OpCode::kDequantize &&
          graph.tensors[node.inputs[0]].is_constant() && read_outside.contains(node.outputs[0]))
        obstacle = "XNNPACK widens stored weights only for its own operators";
      if (!obstacle.empty())
        report.not_delegated.push_back(
            {s, OpName(node), graph.tensors[node.outputs[0]].name, obstacle});
    }
  }
  ReportRelease(quantized, report);
  report.notes.push_back(
      "It is spelled for CPUs; for others, use " TFLQ_OPTION(target) " gpu, qualcomm or npu.");
  if (std::string hazard = GpuHazard(quantized); !hazard.empty())
    report.notes.push_back(std::move(hazard));

  if (!report.not_delegated.empty()) {
    report.notes.push_back(
        Cat("XNNPACK leaves these to slower kernels: ", CountsByType(report.not_delegated), "."));
  }
}

}  // namespace

void ReportGpu(const Model& quantized, const RuntimeOptions&, TargetReport& report) {
  ReportRelease(quantized, report);
  if (std::string hazard = GpuHazard(quantized); !hazard.empty())
    report.warnings.push_back(std::move(hazard));
}

const TargetDescription kLiteRtTarget = {
    .name = "litert",
    .rewrites = LiteRtPasses,
    .report = ReportLiteRt,
    .prefers_weight_only = PrefersWeightOnly,
    .prefer_faster = PreferFasterOnCpu,
    .faults = LiteRtFaults,
    // Apps turn the GPU on with one line, and these cost a CPU next to nothing.
    .lowerings = GpuFaults,
    .costs = LiteRtCosts,
    .costs_without_dot_products = LiteRtCostsWithoutDotProducts,
    .has_dynamic_range = true,
    .wider_mode = TFLQ_OPTION(mode) " dynamic",
    .has_releases = true};

}  // namespace tflq
