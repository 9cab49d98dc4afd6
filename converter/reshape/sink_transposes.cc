#include <algorithm>
#include <numeric>

#include "converter/reshape/passes.h"
#include "runtime/registry.h"

// Exporters of channels-first models wrap each convolution in two TRANSPOSEs. This pass moves each
// one down through the operators that do not care about layout, until it meets its inverse. A
// subgraph is changed only if it ends up with fewer of them.

namespace tflq {
namespace {

using AxisOrder = std::vector<int32_t>;

// Empty unless a TRANSPOSE with a constant, valid order writes the tensor and training has not
// rounded it.
AxisOrder OrderOf(const GraphEditor& editor, int32_t tensor) {
  const int32_t producer = editor.producer(tensor);
  if (producer < 0 || editor.node(producer).code != OpCode::kTranspose ||
      editor.tensor(tensor).trained)
    return {};
  const Node& node = editor.node(producer);
  const Tensor& source = editor.tensor(node.inputs[0]);
  const Tensor& stored = editor.tensor(node.inputs[1]);
  if (stored.type != DType::kInt32 || source.type != DType::kFloat32 || source.is_variable)
    return {};
  const AxisOrder order(stored.data.As<int32_t>().begin(), stored.data.As<int32_t>().end());
  AxisOrder axes(source.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return std::ranges::is_permutation(order, axes) ? order : AxisOrder();
}

// The same values, for an operand that is no longer transposed by `order`.
Tensor Untransposed(const Tensor& constant, const AxisOrder& order) {
  Shape shape = constant.shape;
  shape.insert(shape.begin(), order.size() - shape.size(), 1);
  Tensor result = constant;
  result.shape.resize(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) result.shape[order[axis]] = shape[axis];
  const std::span<const float> from = constant.data.As<float>();
  std::vector<float> to(from.size());
  for (size_t i = 0; i < from.size(); ++i) {
    int64_t place = 0;
    int64_t rest = static_cast<int64_t>(i);
    for (size_t axis = order.size(); axis-- > 0; rest /= shape[axis]) {
      place += rest % shape[axis] * NumElements(std::span(result.shape).subspan(order[axis] + 1));
    }
    to[place] = from[i];
  }
  result.data = Bytes::Of(std::move(to));
  return result;
}

class TransposeSinker {
 public:
  TransposeSinker(Subgraph& graph, const RewriteContext& context)
      : editor_(graph), context_(context) {}

  void Run() {
    ApplyRule(editor_, [&](int32_t id) {
      if (editor_.node(id).outputs.size() != 1) return false;
      return editor_.node(id).code == OpCode::kTranspose ? Merge(id) : Sink(id);
    });
    // Only now, since a RESHAPE would not have cancelled a later TRANSPOSE.
    ApplyRule(editor_, [&](int32_t id) {
      return editor_.node(id).code == OpCode::kTranspose && MakeReshape(id);
    });
  }

 private:
  int32_t SourceOf(int32_t tensor) const {
    return editor_.node(editor_.producer(tensor)).inputs[0];
  }

  // Two in a row are one, or none.
  bool Merge(int32_t id) {
    const int32_t middle = editor_.node(id).inputs[0];
    const AxisOrder first = OrderOf(editor_, middle);
    AxisOrder both = OrderOf(editor_, editor_.node(id).outputs[0]);
    if (first.empty() || both.size() != first.size()) return false;
    for (int32_t& axis : both) axis = first[axis];
    const int32_t source = SourceOf(middle);
    Replacement with(editor_, {id, editor_.producer(middle)});
    with.Finish({.code = OpCode::kTranspose,
                 .version = editor_.node(id).version,
                 .inputs = {source, with.Ints("order", both)}});
    if (std::ranges::is_sorted(both)) Bypass(editor_, id, source);
    return true;
  }

  // One that moves only axes of extent 1 leaves the elements in their order.
  bool MakeReshape(int32_t id) {
    const Node& node = editor_.node(id);
    AxisOrder order = OrderOf(editor_, node.outputs[0]);
    const std::optional<Shape> from = ShapeUpToBatch(editor_.graph(), node.inputs[0]);
    const std::optional<Shape> to = ShapeUpToBatch(editor_.graph(), node.outputs[0]);
    if (order.empty() || !from || !to) return false;
    std::erase_if(order, [&](int32_t axis) { return (*from)[axis] == 1; });
    if (!std::ranges::is_sorted(order)) return false;
    Replacement with(editor_, id);
    with.Finish(ReshapeNode(with, "shape", node.inputs[0], *to));
    return true;
  }

  bool IsElementwise(const Node& node) const {
    const OpDef& def = *FindOp(node, context_.runtime);
    if (node.code == OpCode::kMaximum || node.code == OpCode::kMinimum) return true;
    return def.flow == Flow::kElementwise || def.flow == Flow::kClamp ||
           def.flow == Flow::kRectifier ||
           (node.inputs.size() == 2 && (def.flow == Flow::kSum || def.flow == Flow::kDifference ||
                                        def.flow == Flow::kProduct));
  }

  // f(TRANSPOSE(x), ...) becomes TRANSPOSE(f(x, ...)).
  bool Sink(int32_t id) {
    Node moved = editor_.node(id);
    const Tensor output = editor_.tensor(moved.outputs[0]);
    const bool pads = moved.code == OpCode::kPad;
    const bool joins = moved.code == OpCode::kConcatenation;
    if (output.type != DType::kFloat32 || (!pads && !joins && !IsElementwise(moved))) return false;

    AxisOrder order;
    std::vector<int32_t> matched = {id};
    for (const int32_t input : moved.inputs) {
      const Tensor& operand = editor_.tensor(input);
      if (pads && operand.is_constant() && input == moved.inputs[1]) continue;
      if (operand.is_constant() && operand.type == DType::kFloat32 && !operand.trained &&
          operand.shape.size() <= output.shape.size())
        continue;
      const AxisOrder own = OrderOf(editor_, input);
      if (own.empty() || own.size() != output.shape.size() || (!order.empty() && own != order))
        return false;
      order = own;
      matched.push_back(editor_.producer(input));
    }
    const int64_t axis = moved.options.Int("axis");
    if (order.empty() || (joins && (axis < -std::ssize(order) || axis >= std::ssize(order))))
      return false;
    if (pads && (editor_.tensor(moved.inputs[1]).type != DType::kInt32 ||
                 editor_.tensor(moved.inputs[1]).size() != 2 * order.size()))
      return false;

    Replacement with(editor_, matched);
    Node transpose = editor_.node(matched[1]);
    for (int32_t& input : moved.inputs) input = BeforeTranspose(input, order);
    if (joins) moved.options.Set("axis", int64_t{order[(axis + order.size()) % order.size()]});
    const Shape& after = output.open_shape();
    Shape before(order.size());
    for (size_t i = 0; i < order.size(); ++i) before[order[i]] = after[i];
    transpose.inputs[0] = with.Add("before_transpose", std::move(moved), before);
    with.Finish(std::move(transpose), "transpose");
    return true;
  }

  int32_t BeforeTranspose(int32_t input, const AxisOrder& order) {
    Tensor operand = editor_.tensor(input);
    if (!operand.is_constant()) return SourceOf(input);
    if (operand.type == DType::kFloat32) {
      return operand.shape.empty() ? input
                                   : AddTensor(editor_.graph(), Untransposed(operand, order));
    }
    // A PAD's amounts.
    const std::span<const int32_t> old = operand.data.As<int32_t>();
    std::vector<int32_t> amounts(old.size());
    for (size_t i = 0; i < old.size(); ++i) amounts[2 * order[i / 2] + i % 2] = old[i];
    operand.data = Bytes::Of(std::move(amounts));
    return AddTensor(editor_.graph(), std::move(operand));
  }

  GraphEditor editor_;
  const RewriteContext& context_;
};

int64_t CountTransposes(const Subgraph& graph) {
  return std::ranges::count(graph.nodes, OpCode::kTranspose, &Node::code);
}

}  // namespace

absl::StatusOr<int64_t> SinkTransposes(Model& model, RewriteContext& context) {
  int64_t removed = 0;
  for (Subgraph& graph : model.subgraphs) {
    if (CountTransposes(graph) == 0) continue;
    Subgraph sunk = graph;
    TransposeSinker(sunk, context).Run();
    if (CountTransposes(sunk) >= CountTransposes(graph)) continue;
    removed += CountTransposes(graph) - CountTransposes(sunk);
    graph = std::move(sunk);
  }
  return removed;
}

}  // namespace tflq
