#include <set>

#include "converter/core/roles.h"
#include "converter/reshape/reshape.h"
#include "converter/targets/footprint.h"
#include "converter/targets/micro.h"
#include "converter/targets/target.h"

namespace tflq {
namespace {

// Boards run TFLite Micro with CMSIS-NN or Espressif's kernels in place of its own integer ones.
std::string VendorFault(const Subgraph& graph, const Node& node, const Choice& choice) {
  if (!IsInteger(choice.precision) || node.input(0) == kNoTensor || node.outputs.empty()) return "";
  const Shape& input = graph.tensors[node.inputs[0]].shape;
  const bool rank_5 = graph.tensors[node.outputs[0]].shape.size() > 4;
  switch (node.code) {
    case OpCode::kFullyConnected:
      if (choice.precision != Precision::kInt16 || !choice.per_channel) return "";
      return "CMSIS-NN and Espressif's kernels take one weight scale for an int16 dense layer";
    case OpCode::kConv2D: {
      const Shape& weights = graph.tensors[node.inputs[1]].shape;
      const bool grouped = !input.empty() && !weights.empty() && input.back() != weights.back();
      return grouped && choice.weight_bits == 4
                 ? "CMSIS-NN computes a grouped int4 convolution wrongly"
                 : "";
    }
    case OpCode::kPad:
    case OpCode::kPadV2:
      return rank_5 && graph.tensors[node.outputs[0]].shape[0] > 1 ? "CMSIS-NN pads only four axes"
                                                                   : "";
    case OpCode::kTranspose:
    case OpCode::kMaximum:
    case OpCode::kMinimum:
    case OpCode::kBatchMatmul:
      return rank_5 ? "CMSIS-NN has this operator only up to rank 4" : "";
    default:
      return "";
  }
}

// A GELU will be spelled in other operators.
bool RunsInMicroLoop(const Subgraph& graph, const Node& node, const OpDef& def) {
  return node.code == OpCode::kGelu || MicroProblem(graph, node, def).empty();
}

absl::Status CheckMicro(const Model& quantized, const RuntimeOptions& options) {
  return CheckForMicro(quantized, options, [](const Subgraph&, const Node&) { return true; });
}

void ReportMicro(const Model& quantized, const RuntimeOptions& options, TargetReport& report) {
  std::set<std::string> calls;
  for (const Subgraph& graph : quantized.subgraphs) {
    for (const Node& node : graph.nodes) calls.insert(ResolverCall(node));
  }
  report.resolver_calls.assign(calls.begin(), calls.end());
  report.arena_bytes = EstimateArena(quantized, options, /*with_cmsis=*/true);
  report.reference_arena_bytes = EstimateArena(quantized, options, /*with_cmsis=*/false);
}

}  // namespace

const TargetDescription kMicroTarget = {.name = "micro",
                                        .runtime = Runtime::kMicro,
                                        .static_shapes = true,
                                        .fuses_lstms = true,
                                        .lowers_all = true,
                                        .avoids_float = true,
                                        .runs_in_loop = RunsInMicroLoop,
                                        .rewrites = MicroPasses,
                                        .check = CheckMicro,
                                        .report = ReportMicro,
                                        .vendor_fault = VendorFault,
                                        .faults = MicroFaults,
                                        .costs = MicroCosts,
                                        .has_fast_int16 = true,
                                        .wider_mode = TFLQ_OPTION(mode) " int16x8"};

}  // namespace tflq
