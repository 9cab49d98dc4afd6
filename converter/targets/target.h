#ifndef TFLQ_CONVERTER_TARGETS_TARGET_H_
#define TFLQ_CONVERTER_TARGETS_TARGET_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "converter/choice.h"
#include "converter/options.h"
#include "runtime/op_def.h"

// What a target can run, and what its users need besides the model.

namespace tflq {

// Why the target cannot run this float node in this form at all, or "". Precision::kFloat asks
// whether it runs in float. An Ethos-U has what its NPU runs, and what TFLite Micro runs beside it.
std::string TargetObstacle(Target target, const Subgraph& graph, const Node& node, const OpDef& def,
                           const Choice& choice);

// The last check of a converted model. The error names the operator and the way out.
absl::Status CheckTarget(Target target, const Model& quantized, const RuntimeOptions& options);

// The accelerator and the compiler that TargetReport::cpu_fallbacks holds for.
inline constexpr std::string_view kEthosUDescription = "Ethos-U55 and U65, Vela 5.2";

struct CpuFallback {
  int32_t subgraph = 0;
  // "CONV_2D"
  std::string type;
  // The name of its first output.
  std::string name;
  std::string reason;
};

// Empty for LiteRT.
struct TargetReport {
  // The methods to call on a MicroMutableOpResolver, sorted: "AddConv2D". For an Ethos-U, those
  // that the model needs once Vela has compiled it.
  std::vector<std::string> resolver_calls;
  // Enough for TFLite Micro's reference kernels. 0 for an Ethos-U, where Vela plans the memory.
  int64_t arena_bytes = 0;
  std::vector<CpuFallback> cpu_fallbacks;
};

// For a model that passed CheckTarget.
TargetReport DescribeTarget(Target target, const Model& quantized, const RuntimeOptions& options);

// A C identifier from a file's stem or any other text.
std::string CIdentifier(std::string_view text);

// A file, valid as C11 and as C++, that defines `symbol`, aligned to 16 bytes, and `symbol`_len.
std::string CArraySource(std::span<const uint8_t> model, std::string_view symbol);

// A C file with these samples as the model's inputs store them, and the outputs that the target's
// arithmetic gives when they are run in order on a fresh interpreter. The samples are for the
// model's first entry; float values for a quantized input are quantized.
absl::StatusOr<std::string> GoldenSource(Target target, const Model& quantized,
                                         std::span<const Sample> samples, std::string_view symbol,
                                         const RuntimeOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_TARGET_H_
