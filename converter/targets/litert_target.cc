#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "converter/reshape/reshape.h"
#include "converter/targets/kernel_support.h"
#include "converter/targets/target.h"
#include "converter/targets/xnnpack.h"
#include "graph/query.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Without dot-product instructions, a fully delegated int8 model takes up to 1.3 times as long as
// the float one; see docs/targets.md. A ratio clearly above that has a cause that users can act on.
constexpr double kSlowRatio = 1.6;
// Less than this is lost in the cost of calling the interpreter.
constexpr double kLeastLossNanoseconds = 100'000;

std::string LiteRtObstacle(const Subgraph& graph, const Node& node, const OpDef& def,
                           const Choice& choice) {
  return RuntimeObstacle(Runtime::kLiteRt, graph, node, def, choice);
}

// The time that one type of operator takes, and what can be done about it.
struct TypeTime {
  double nanoseconds = 0;
  bool wide = false;
  bool faster_in_float = false;
};

std::string Remedy(const std::map<std::string, TypeTime>& times) {
  const auto& [type, time] = *std::ranges::max_element(
      times, {}, [](const auto& item) { return item.second.nanoseconds; });
  if (time.wide) {
    return "Int16 is the slowest form there; " TFLQ_OPTION(
        mode) " dynamic is usually as accurate, and far faster.";
  }
  if (time.faster_in_float) {
    return Cat("Most goes to ", type,
               ", which XNNPACK takes in float: add " TFLQ_OPTION(keep_float) " ", type,
               ", or use " TFLQ_OPTION(mode) " dynamic.");
  }
  return Cat("Most goes to ", type,
             ". " TFLQ_OPTION(mode) " weight-only gives as small a file at the speed of float.");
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

TargetReport ReportLiteRt(const Model& original, const Model& quantized,
                          const RuntimeOptions& options) {
  TargetReport report;
  std::map<std::string, TypeTime> times;
  for (int32_t s = 0; s < std::ssize(quantized.subgraphs); ++s) {
    const Subgraph& graph = quantized.subgraphs[s];
    const std::set<int32_t> read_outside = ReadOutsideXnnpack(graph);
    for (const Node& node : graph.nodes) {
      // A composite's operators are judged in its decomposition.
      if (node.outputs.empty() || node.code == OpCode::kStablehloComposite) continue;
      const Tensor& output = graph.tensors[node.outputs[0]];
      // XNNPACK widens stored weights only for its own operators.
      const bool widens_for_others = node.code == OpCode::kDequantize &&
                                     graph.tensors[node.inputs[0]].is_constant() &&
                                     read_outside.contains(node.outputs[0]);
      const bool taken = XnnpackTakes(graph, node) && !widens_for_others;
      const bool in_float = !taken && output.quant.quantized() && XnnpackTakesInFloat(graph, node);
      TypeTime& time = times[OpName(node)];
      time = {time.nanoseconds + Nanoseconds(LiteRtCosts(), graph, node, options),
              time.wide || output.type == DType::kInt16, time.faster_in_float || in_float};
      if (taken) continue;
      report.not_delegated.push_back({s, OpName(node), output.name,
                                      widens_for_others ? "an operator outside XNNPACK reads it"
                                                        : XnnpackObstacle(graph, node)});
    }
  }
  const ReleaseNeed need = OldestRelease(quantized);
  report.oldest_runtime = ReleaseName(need.release);
  report.notes.push_back(Cat("It runs on ", ReleaseName(need.release), " and later",
                             need.cause.empty() ? "" : Cat("; ", need.cause, " needs that release"),
                             "."));

  if (!report.not_delegated.empty()) {
    report.notes.push_back(
        Cat("XNNPACK leaves these to slower kernels: ", CountsByType(report.not_delegated), "."));
  }

  const double before = Nanoseconds(LiteRtCosts(), original, options);
  const double after = Nanoseconds(LiteRtCosts(), quantized, options);
  if (before > 0) report.time_ratio = after / before;
  if (report.time_ratio > kSlowRatio && after - before > kLeastLossNanoseconds) {
    report.warnings.push_back(Cat("On LiteRT's CPU kernels the result is likely to take about ",
                                  Fixed(report.time_ratio, 0),
                                  " times as long as the float model. ", Remedy(times)));
  }
  return report;
}

}  // namespace

const TargetDescription kLiteRtTarget = {
    .rewrites = LiteRtPasses,
    .obstacle = LiteRtObstacle,
    .report = ReportLiteRt,
    .faults = LiteRtFaults,
    .costs = LiteRtCosts,
    .costs_without_dot_products = LiteRtCostsWithoutDotProducts,
    .wider_mode = TFLQ_OPTION(mode) " dynamic",
    .has_releases = true};

}  // namespace tflq
