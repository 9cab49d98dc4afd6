#ifndef TFLQ_RUNTIME_OPS_WEIGHTED_TRAITS_H_
#define TFLQ_RUNTIME_OPS_WEIGHTED_TRAITS_H_

#include <initializer_list>
#include <string>
#include <utility>

#include "runtime/op_def.h"
#include "runtime/ops/weighted/layer.h"

// Parts of the definitions of operators with weights.

namespace tflq {

inline constexpr char kAsymmetric[] = "asymmetric_quantize_inputs";

// The form that a node's tensors are in.
struct LayerForm {
  bool int8 = false;
  bool int16 = false;
  bool dynamic = false;
  bool int4 = false;
  bool int2 = false;
  bool per_channel = false;
  bool int32_bias = false;
  bool names_bias_type = false;
};

LayerForm FormOf(const Subgraph& graph, const Node& node, LayerInputs inputs = {});

// The highest version whose condition holds, or 1.
int HighestVersion(std::initializer_list<std::pair<bool, int>> versions);

// LiteRT reads the bias beside int16 data as int64, unless an option says that it is int32.
void NameBiasType(const Subgraph& graph, Node& node, LayerInputs inputs = {});
absl::Status CheckBiasTypeIsNamed(const PrepareContext& context, LayerInputs inputs = {});

inline bool HasInt4Beside(Support form, uint32_t activations) {
  return (form & kInt4) != 0 && (form & activations) != 0;
}
inline constexpr char kInt4NeedsInt8[] =
    "the runtime takes its int4 weights only with int8 activations";

// Obstacles for operators whose quantized kernels need a constant bias, or constant weights too.
std::string ComputedBias(const Subgraph& graph, const Node& node, LayerInputs inputs = {});
std::string ComputedOperand(const Subgraph& graph, const Node& node, LayerInputs inputs = {});

}  // namespace tflq

#endif  // TFLQ_RUNTIME_OPS_WEIGHTED_TRAITS_H_
