#ifndef TFLQ_CONVERTER_NORMALIZE_COMMON_H_
#define TFLQ_CONVERTER_NORMALIZE_COMMON_H_

#include <string>
#include <vector>

#include "graph/replacement.h"
#include "runtime/op_def.h"

// Small pieces that several passes use.

namespace tflq {

// A CAST between tensors of one type. Passes leave these for ResolveIdentities, so that none of
// them has to mind the graph's ends or the grids from training.
inline Node Identity(int32_t from) { return MakeNode(OpCode::kCast, {from}); }
bool IsIdentity(const Subgraph& graph, const Node& node);

// Integers that stand for real values.
bool IsQuantized(const Tensor& tensor);
bool IsNarrowFloat(DType type);

// The inputs that are present and that the operator's definition calls data.
std::vector<int32_t> DataInputs(const Node& node, const OpDef& def);

// The bytes of all constants, where those that tensors share count once.
int64_t ConstantBytes(const Model& model);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NORMALIZE_COMMON_H_
