#include "converter/narrow/lower_lookups.h"

#include <algorithm>

#include "converter/plan/precisions.h"
#include "converter/plan/weight_sets.h"
#include "converter/reshape/passes.h"
#include "graph/editor.h"
#include "graph/replacement.h"

namespace tflq {

int64_t LowerLookups(Model& model, const Request& request, const RuntimeOptions& runtime) {
  std::vector<Tensor> layer_weights;
  int64_t all_weights = 0;
  for (const WeightSet& set : FindWeightSets(model, request.For(model), runtime))
    all_weights += layer_weights.emplace_back(*set.weights).size();
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    const Node& node = editor.node(id);
    const Tensor* table = node.code == OpCode::kGather ? TableOf(editor.graph(), node) : nullptr;
    const Choice& choice = request.Of(node);
    if (table == nullptr || !IsLargeConstant(*table) ||
        (choice.precision != Precision::kDynamic && choice.precision != Precision::kWeightOnly)) {
      return false;
    }
    const auto is_tied = [&](const Tensor& weights) { return HaveEqualValues(weights, *table); };
    const Tensor& output = editor.tensor(node.outputs[0]);
    const Shape shape = output.open_shape();
    const int64_t open_extents = std::ranges::count(shape, -1);
    // Tables of positions, angles or masks are small, and need their 8 bits.
    const bool shrinks = choice.weight_bits < 8 && table->size() > all_weights / 20;
    if ((!shrinks && std::ranges::none_of(layer_weights, is_tied)) || open_extents > 1 ||
        shape.empty() || output.size() == 0) {
      return false;
    }
    const int32_t width = table->shape[1];
    const int32_t rows = open_extents > 0 ? -1 : static_cast<int32_t>(output.size() / width);
    Replacement with(editor, id);
    int32_t list = with.Add("indices", ReshapeNode(with, "list", node.inputs[1], {rows}), {rows});
    if (editor.tensor(list).type != DType::kInt32) {
      list = with.Add("int32", MakeNode(OpCode::kCast, {list}));
      editor.tensor(list).type = DType::kInt32;
    }
    const int32_t found =
        with.Add("rows", MakeNode(OpCode::kEmbeddingLookup, {list, node.inputs[0]}), {rows, width});
    editor.tensor(found).type = DType::kFloat32;
    with.Finish(MakeNode(OpCode::kReshape, {found, with.Ints("shape", shape)}));
    return true;
  });
}

}  // namespace tflq
