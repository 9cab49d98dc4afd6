#ifndef TFLQ_CONVERTER_CORE_ROLES_H_
#define TFLQ_CONVERTER_CORE_ROLES_H_

#include <vector>

#include "graph/query.h"
#include "runtime/op_def.h"
#include "verification/conversion_record.h"

namespace tflq {

// What an input is to the converter.
enum class Role {
  kOther,    // absent, or not float: indices, shapes, conditions
  kData,     // quantized per tensor, with the activations' type
  kWeights,  // a constant with symmetric scales
  kBias,
  kPrivate,  // the operator's `plan_operands` decides
  kFloatOnly,
};

Role RoleOf(const Subgraph& graph, const Node& node, const OpDef& def, int operand,
            Precision precision = Precision::kInt8);

// The positions of the inputs whose role in int8 is kData.
std::vector<int> DataOperands(const Subgraph& graph, const Node& node, const OpDef& def);

// The constant float weights of a node, or null.
const Tensor* WeightsOf(const Subgraph& graph, const Node& node, const OpDef& def);

// Bit i is set if a reduction or scan runs along axis i. All are set if its axes are computed.
uint32_t ReducedAxes(const Subgraph& graph, const Node& node);

// Whether a tensor, perhaps copied, leaves the subgraph or is compared with something.
bool EndsInDecision(const Subgraph& graph, const UseIndex& uses, int32_t tensor,
                    const RuntimeOptions& runtime);

inline bool IsFloat(const Subgraph& graph, int32_t tensor) {
  return tensor != kNoTensor && graph.tensors[tensor].type == DType::kFloat32;
}

// Its activations are integers.
inline bool IsInteger(Precision precision) {
  return precision == Precision::kInt8 || precision == Precision::kInt16;
}

inline bool HasIntegerWeights(Precision precision) {
  return IsInteger(precision) || precision == Precision::kDynamic ||
         precision == Precision::kWeightOnly;
}

inline DType ActivationType(Precision precision) {
  if (!IsInteger(precision)) return DType::kFloat32;
  return precision == Precision::kInt8 ? DType::kInt8 : DType::kInt16;
}

inline ScaleRule ScaleRuleOf(const OpDef& def, DType activation, Runtime runtime) {
  return def.scale_rule_for != nullptr ? def.scale_rule_for(activation, runtime) : def.scale_rule;
}

// Control flow and variable access pass values on and compute nothing.
inline bool IsPlumbing(const OpDef& def) {
  return def.flow == Flow::kCall || def.flow == Flow::kVariable;
}

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_ROLES_H_
