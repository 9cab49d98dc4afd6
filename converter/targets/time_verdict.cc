#include <algorithm>
#include <map>

#include "converter/targets/target.h"
#include "converter/targets/xnnpack.h"
#include "graph/query.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Without dot-product instructions, a fully delegated int8 model takes up to 1.3 times as long as
// the float one. A ratio clearly above that has a cause that users can act on.
constexpr double kSlowRatio = 1.6;
// Predictions are off by up to 1.5 times, so beyond this the result is that slow on any processor.
constexpr double kTooSlowRatio = 1.5 * kSlowRatio;
// An app does not notice a smaller loss.
constexpr double kLeastLossNanoseconds = 100'000;
// Handing over the inputs, calling the interpreter and taking the outputs.
constexpr double kInvocationNanoseconds = 2'000;

// The time that one type of operator takes, and what can be done about it.
struct TypeTime {
  double nanoseconds = 0;
  bool wide = false;
  bool faster_in_float = false;
};

std::string Remedy(CostTable costs, const Model& quantized, const RuntimeOptions& runtime) {
  std::map<std::string, TypeTime> times;
  for (const Subgraph& graph : quantized.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (node.outputs.empty()) continue;
      const Tensor& output = graph.tensors[node.outputs[0]];
      TypeTime& time = times[OpName(node)];
      time.nanoseconds += Nanoseconds(costs, graph, node, runtime);
      time.wide |= output.type == DType::kInt16;
      time.faster_in_float |= output.quant.quantized() && !XnnpackTakes(graph, node) &&
                              XnnpackTakesInFloat(graph, node);
    }
  }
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

// The float model's time if its dense layers and convolutions were in dynamic range.
double DynamicNanoseconds(CostTable costs, Model model, const RuntimeOptions& runtime) {
  for (Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      const bool is_layer = node.code == OpCode::kFullyConnected || node.code == OpCode::kConv2D;
      if (!is_layer || node.input(1) == kNoTensor || !graph.tensors[node.inputs[1]].is_constant())
        continue;
      Tensor& weights = graph.tensors[node.inputs[1]];
      weights.type = DType::kInt8;
      weights.quant = {.scale = {1}, .zero_point = {0}};
    }
  }
  return kInvocationNanoseconds + Nanoseconds(costs, model, runtime);
}

// Whoever asks for a form, or for none of the rewrites, may have hardware that runs it well.
bool LeavesFormsToUs(const ConverterOptions& options) {
  return options.mode == Mode::kInt8 && !options.recipe && !options.integer_only &&
         !options.max_float_ops && options.int16.empty() && options.weight_bits == 8 &&
         options.graph_rewrites && !options.auto_precision;
}

}  // namespace

void JudgeTime(const ConverterOptions& options, const Model& original, const Model& quantized,
               const std::optional<LiteRtRecord>& measured, TargetReport& report) {
  const CostTable costs = CostsOf(options);
  if (costs.xnnpack.empty()) return;
  double before = kInvocationNanoseconds + Nanoseconds(costs, original, options.run.runtime);
  double after = kInvocationNanoseconds + Nanoseconds(costs, quantized, options.run.runtime);
  report.time_ratio = after / before;
  if (measured && measured->failure.empty()) {
    before = measured->reference_seconds * 1e9;
    after = measured->seconds * 1e9;
  }
  if (after <= kSlowRatio * before || after - before <= kLeastLossNanoseconds) {
    const double dynamic = LeavesFormsToUs(options) && !measured
                               ? DynamicNanoseconds(costs, original, options.run.runtime)
                               : after;
    if (after > kSlowRatio * dynamic && after - dynamic > kLeastLossNanoseconds)
      report.notes.insert(report.notes.begin(), Cat("On a CPU, " TFLQ_OPTION(mode) " auto may be ",
                                                    Fixed(after / dynamic, 1), " times as fast."));
    return;
  }
  const bool gpu = measured && measured->gpu;
  std::string sentence = Cat("On LiteRT's ", gpu ? "GPU" : "CPU kernels", " the result ",
                             measured ? "takes " : "is likely to take about ",
                             Fixed(after / before, 1), " times as long as the float model. ",
                             gpu ? "A GPU computes in float: try " TFLQ_OPTION(mode) " float16."
                                 : Remedy(costs, quantized, options.run.runtime));
  if (after > kTooSlowRatio * before && LeavesFormsToUs(options)) {
    report.too_slow = Cat(
        sentence, " For an accelerator that needs integers, add " TFLQ_OPTION(integer_only) ".");
  } else {
    report.warnings.push_back(std::move(sentence));
  }
}

}  // namespace tflq
