#ifndef TFLQ_CONVERTER_TARGETS_TARGET_H_
#define TFLQ_CONVERTER_TARGETS_TARGET_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "converter/core/choice.h"
#include "converter/core/graph_rewrite.h"
#include "converter/core/options.h"
#include "converter/targets/accelerator.h"
#include "converter/targets/cost_model.h"
#include "converter/targets/kernel_faults.h"
#include "converter/targets/release.h"
#include "runtime/op_def.h"
#include "verification/report.h"

// What a target can run, and what its users need besides the model.

namespace tflq {

struct TargetReport : TargetRecord {
  // Whole sentences. `too_slow` is empty unless a result of the default settings is predicted to
  // take much longer than the float model.
  std::string too_slow;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

struct RefusedMode {
  Mode mode;
  std::string_view reason;
  // The modes to use in its place.
  std::string_view others;
};

// All that the converter knows of a target.
struct TargetDescription {
  // As the option has it.
  std::string_view name;
  // Whose kernels it has, and whose arithmetic.
  Runtime runtime = Runtime::kLiteRt;
  // Memory is planned from the shapes in the file, so extents cannot change.
  bool static_shapes = false;
  // A loop that is an LSTM becomes the builtin operator.
  bool fuses_lstms = false;
  // Operators without an integer form are rewritten even where they could stay in float.
  bool lowers_all = false;
  // An operator that lacks int16 becomes int8, and not float.
  bool avoids_float = false;
  // Nothing may be float, the inputs and outputs included.
  bool integer_only = false;
  // For such a target: the option that allows float operators.
  std::string_view float_alternative;
  // For a target with static shapes: whether it can run this float node inside a loop. Null where
  // it runs no loop.
  bool (*runs_in_loop)(const Subgraph&, const Node&, const OpDef&) = nullptr;
  // Rewrites for this target alone, or null.
  std::span<const GraphRewrite> (*rewrites)() = nullptr;

  // Those that are to run its operators. What one of them leaves out falls back to the runtime.
  std::span<const Accelerator* const> accelerators;
  std::span<const RefusedMode> refused_modes;
  // Stands in for the runtime's table in Obstacle(), or null.
  std::string (*obstacle)(const Subgraph&, const Node&, const OpDef&, const Choice&) = nullptr;
  // The last check of a converted model, or null. The error names the operator and the way out.
  absl::Status (*check)(const Model& quantized, const RuntimeOptions&) = nullptr;
  // Adds to a report that has the fallbacks from accelerators. May be null.
  void (*report)(const Model& quantized, const RuntimeOptions&, TargetReport&) = nullptr;
  // What a vendor's kernels get wrong in this form, or "". Such forms are avoided where the options
  // allow it, and get a warning otherwise. May be null.
  std::string (*vendor_fault)(const Subgraph&, const Node&, const Choice&) = nullptr;

  // Whether a layer that is asked in dynamic range runs faster as weight-only. May be null.
  bool (*prefers_weight_only)(const OpDef&, const Choice&) = nullptr;
  // Changes what the mode asks of a normalized model where another form is far faster. May be null.
  void (*prefer_faster)(const Model&, const ConverterOptions&, Request&) = nullptr;

  // What its own kernels get wrong, or null.
  KernelFaults (*faults)() = nullptr;
  KernelFaults (*accelerator_faults)() = nullptr;
  // Repairs that are left out with the other rewrites, or null.
  KernelFaults (*lowerings)() = nullptr;

  // What its operators cost. Where that is null, all cost the same.
  CostTable (*costs)() = nullptr;
  // The same on a processor without int8 dot products, or null if that makes no difference.
  CostTable (*costs_without_dot_products)() = nullptr;
  // Some form is wider than int8 and runs as well.
  bool widens = true;
  // It has layers with float activations and integer weights, and composite operators.
  bool has_dynamic_range = false;
  // Int16 kernels are about as fast as int8 ones, so widening prefers them. Otherwise it prefers
  // float activations beside 8-bit weights.
  bool has_fast_int16 = false;
  // The option that gives more precision throughout, at the least cost.
  std::string_view wider_mode;
  // It has releases that a result can be restricted to.
  bool has_releases = false;
  // A language model's caches pass between its signatures as integers, as LiteRT-LM's executor for
  // NPUs has them.
  bool integer_caches = false;

  // Why it cannot run this float node in this form at all, or "". Precision::kFloat asks whether it
  // runs in float.
  std::string Obstacle(const Subgraph& graph, const Node& node, const OpDef& def,
                       const Choice& choice) const;
  // Why one of its accelerators would leave out this float node in this form, or "".
  std::string Fallback(const Subgraph& graph, const Node& node, const OpDef& def,
                       const Choice& choice) const;
  // Null if it has the mode.
  const RefusedMode* RefusalOf(Mode mode) const;

  // The rows of its faults that concern a node.
  std::vector<const KernelFault*> FaultsOf(const Node& node) const {
    std::vector<const KernelFault*> rows;
    for (const KernelFault& fault : faults == nullptr ? KernelFaults() : faults()) {
      if (fault.Concerns(node)) rows.push_back(&fault);
    }
    return rows;
  }
};

extern const TargetDescription kLiteRtTarget;
extern const TargetDescription kMicroTarget;
extern const TargetDescription kEthosUTarget;
extern const TargetDescription kGpuTarget;
extern const TargetDescription kQualcommTarget;
extern const TargetDescription kNpuTarget;

const TargetDescription& DescriptionOf(Target target);
std::span<const TargetDescription* const> AllTargets();
// For the options' target and processor. Empty if the target has none.
CostTable CostsOf(const ConverterOptions& options);

// For a model that passed the target's check.
TargetReport DescribeTarget(Target target, const Model& quantized, const RuntimeOptions& options);

void ReportGpu(const Model& quantized, const RuntimeOptions& options, TargetReport& report);

// Adds the predicted time to a report of LiteRT, and says what to do about a slow result. Measured
// times, where there are any, decide whether it is slow.
void JudgeTime(const ConverterOptions& options, const Model& original, const Model& quantized,
               const std::optional<LiteRtRecord>& measured, TargetReport& report);

// A C identifier from a file's stem or any other text.
std::string CIdentifier(std::string_view text);

// A file, valid as C11 and as C++, that defines `symbol`, aligned to 16 bytes, and `symbol`_len.
// For each input whose normalization was lifted, it has the constants and a function that applies
// them.
std::string CArraySource(std::span<const uint8_t> file, const Model& model,
                         std::string_view symbol);

// A C file with these samples as the model's inputs store them, and the outputs that the target's
// arithmetic gives when they are run in order on a fresh interpreter. The samples are for the
// model's first entry; float values for a quantized input are quantized.
absl::StatusOr<std::string> GoldenSource(Target target, const Model& quantized,
                                         std::span<const Sample> samples, std::string_view symbol,
                                         const RuntimeOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_TARGET_H_
