#include "converter/targets/kernel_support.h"
#include "converter/targets/target.h"

namespace tflq {
namespace {

std::string LiteRtObstacle(const Subgraph& graph, const Node& node, const OpDef& def,
                           const Choice& choice) {
  return RuntimeObstacle(Runtime::kLiteRt, graph, node, def, choice);
}

}  // namespace

const TargetDescription kLiteRtTarget = {.has_fast_mean = true, .obstacle = LiteRtObstacle};

}  // namespace tflq
