#include <set>

#include "converter/core/roles.h"
#include "converter/targets/ethos_u.h"
#include "converter/targets/kernel_support.h"
#include "converter/targets/micro.h"
#include "converter/targets/target.h"
#include "graph/query.h"

// An Ethos-U has what its NPU runs, and what TFLite Micro runs beside it.

namespace tflq {
namespace {

std::string EthosUObstacle(const Subgraph& graph, const Node& node, const OpDef& def,
                           const Choice& choice) {
  if (IsInteger(choice.precision)) {
    if (choice.weight_bits != 8)
      return Cat("an Ethos-U has no int", choice.weight_bits, " weights");
    // The NPU has a few operators that its host lacks, such as GELU and TILE.
    if ((kMicroKernels.FormsOf(def) & FormOf(choice)) == 0 &&
        NpuObstacle(graph, node, ActivationType(choice.precision)).empty()) {
      return RuntimeObstacle(Runtime::kLiteRt, graph, node, def, choice);
    }
  }
  return RuntimeObstacle(Runtime::kMicro, graph, node, def, choice);
}

absl::Status CheckEthosU(const Model& quantized, const RuntimeOptions& options) {
  return CheckForMicro(quantized, options, [](const Subgraph& graph, const Node& node) {
    return !CpuFallbackReason(graph, node).empty();
  });
}

void ReportEthosU(const Model& quantized, const RuntimeOptions&, TargetReport& report) {
  std::set<std::string> calls;
  for (const Subgraph& graph : quantized.subgraphs) {
    for (const Node& node : graph.nodes)
      calls.insert(CpuFallbackReason(graph, node).empty() ? "AddEthosU" : ResolverCall(node));
  }
  report.resolver_calls.assign(calls.begin(), calls.end());
}

constexpr const Accelerator* kEthosUAlone[] = {&kEthosU};

}  // namespace

const Accelerator kEthosU = {"Ethos-U55 and U65, Vela 5.2", CpuFallbackReason};

const TargetDescription kEthosUTarget = {.name = "ethos-u",
                                         .runtime = Runtime::kMicro,
                                         .static_shapes = true,
                                         .fuses_lstms = true,
                                         .lowers_all = true,
                                         .avoids_float = true,
                                         .integer_only = true,
                                         .float_alternative = TFLQ_OPTION(target) " micro",
                                         .accelerators = kEthosUAlone,
                                         .obstacle = EthosUObstacle,
                                         .check = CheckEthosU,
                                         .report = ReportEthosU,
                                         .has_fast_int16 = true,
                                         .wider_mode = TFLQ_OPTION(mode) " int16x8"};

}  // namespace tflq
