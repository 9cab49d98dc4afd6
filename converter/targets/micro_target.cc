#include <set>

#include "converter/targets/kernel_support.h"
#include "converter/targets/micro.h"
#include "converter/targets/target.h"

namespace tflq {
namespace {

std::string MicroObstacle(const Subgraph& graph, const Node& node, const OpDef& def,
                          const Choice& choice) {
  return RuntimeObstacle(Runtime::kMicro, graph, node, def, choice);
}

absl::Status CheckMicro(const Model& quantized, const RuntimeOptions& options) {
  return CheckForMicro(quantized, options, [](const Subgraph&, const Node&) { return true; });
}

TargetReport ReportMicro(const Model& quantized, const RuntimeOptions& options) {
  std::set<std::string> calls;
  for (const Subgraph& graph : quantized.subgraphs) {
    for (const Node& node : graph.nodes) calls.insert(ResolverCall(node));
  }
  return {.resolver_calls = {calls.begin(), calls.end()},
          .arena_bytes = EstimateArena(quantized, options)};
}

}  // namespace

const TargetDescription kMicroTarget = {.runtime = Runtime::kMicro,
                                        .static_shapes = true,
                                        .lowers_all = true,
                                        .avoids_float = true,
                                        .obstacle = MicroObstacle,
                                        .check = CheckMicro,
                                        .report = ReportMicro};

}  // namespace tflq
