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

// All that the converter knows of a target. Each is defined in a file of its own.
struct TargetDescription {
  // Whose kernels it has, and whose arithmetic.
  Runtime runtime = Runtime::kLiteRt;
  // Memory is planned from the shapes in the file, so extents cannot change.
  bool static_shapes = false;
  // Operators without an integer form are rewritten even where they could stay in float.
  bool lowers_all = false;
  // An operator that lacks int16 becomes int8, and not float.
  bool avoids_float = false;
  // Nothing may be float, the inputs and outputs included.
  bool integer_only = false;
  // For such a target: the option that allows float operators.
  std::string_view float_alternative;
  // MEAN over a whole image is as fast as the average pool.
  bool has_fast_mean = false;

  // Why it cannot run this float node in this form at all, or "". Precision::kFloat asks whether it
  // runs in float.
  std::string (*obstacle)(const Subgraph&, const Node&, const OpDef&, const Choice&) = nullptr;
  // The last check of a converted model, or null. The error names the operator and the way out.
  absl::Status (*check)(const Model& quantized, const RuntimeOptions&) = nullptr;
  // Null where there is nothing to report.
  TargetReport (*report)(const Model& quantized, const RuntimeOptions&) = nullptr;
};

extern const TargetDescription kLiteRtTarget;
extern const TargetDescription kMicroTarget;
extern const TargetDescription kEthosUTarget;

const TargetDescription& DescriptionOf(Target target);
std::span<const TargetDescription* const> AllTargets();

// For a model that passed the target's check.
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
