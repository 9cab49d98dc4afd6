#ifndef TFLQ_CONVERTER_NORMALIZE_REWRITE_H_
#define TFLQ_CONVERTER_NORMALIZE_REWRITE_H_

#include <string>
#include <vector>

#include "runtime/op_def.h"

// Small pieces that several passes use.

namespace tflq {

// A CAST between tensors of one type. Passes leave these for ResolveIdentities, so that none of
// them has to rewire readers or mind the graph's ends.
Node Identity(int32_t from, int32_t to);
bool IsIdentity(const Subgraph& graph, const Node& node);

// A float operator of two inputs, such as ADD or MINIMUM.
Node BinaryNode(OpCode code, int32_t left, int32_t right, int32_t output,
                Activation activation = Activation::kNone);

// New tensors, named after the tensor `owner`.
int32_t AddScalar(Subgraph& graph, int32_t owner, std::string_view suffix, float value);
int32_t AddInts(Subgraph& graph, int32_t owner, std::string_view suffix,
                std::vector<int32_t> values);
int32_t AddStep(Subgraph& graph, int32_t owner, std::string_view suffix);
// Appends a SHAPE of `tensor` to `nodes` and returns its output.
int32_t AddShapeOf(Subgraph& graph, int32_t tensor, int32_t owner, std::vector<Node>& nodes);

// Integers that stand for real values.
bool IsQuantized(const Tensor& tensor);
bool IsNarrowFloat(DType type);

// The inputs that are present and that the operator's definition calls data.
std::vector<int32_t> DataInputs(const Node& node, const OpDef& def);

// The bytes of all constants, where those that tensors share count once.
int64_t ConstantBytes(const Model& model);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NORMALIZE_REWRITE_H_
