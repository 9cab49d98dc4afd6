#ifndef TFLQ_CONVERTER_QUANTIZE_APPLY_PLAN_H_
#define TFLQ_CONVERTER_QUANTIZE_APPLY_PLAN_H_

#include "converter/plan/plan.h"
#include "converter/quantize/nearest_rounding.h"
#include "graph/editor.h"

namespace tflq {

// Carries a plan out. Nodes keep their order and record their float_node; tensors keep their
// indices, so that some are left unused. `rounding` may be null.
Model ApplyPlan(const Model& model, const Plan& plan, const RuntimeOptions& runtime,
                NearestRounding* rounding = nullptr);

// The steps of ApplyPlan, for one subgraph. They share an editor, so ids are indices into the plan.

// Puts a QUANTIZE/DEQUANTIZE pair on every edge that the plan or training makes integer.
void InsertPairs(const GraphPlan& plan, GraphEditor& editor);
// Lets integer operators absorb the halves beside them, merges what meets, and drops what is
// unused.
void FoldPairs(const GraphPlan& plan, const RuntimeOptions& runtime, GraphEditor& editor);
// Rounding can make a variance negative, and a root of that stops the runtimes. Clamps at zero
// what a root reads, where its encoding has room for negative values.
void GuardRoots(const RuntimeOptions& runtime, GraphEditor& editor);
// Gives each node its weights, bias and state in the planned form.
void QuantizeOperands(const Subgraph& source, const GraphPlan& plan, const NodeWeights& weights,
                      const RuntimeOptions& runtime, GraphEditor& editor);

// QUANTIZE or DEQUANTIZE, by the type it gives.
inline Node ConversionNode(int32_t input, int32_t output, DType output_type) {
  return {.code = output_type == DType::kFloat32 ? OpCode::kDequantize : OpCode::kQuantize,
          .inputs = {input},
          .outputs = {output}};
}

}  // namespace tflq

#endif  // TFLQ_CONVERTER_QUANTIZE_APPLY_PLAN_H_
