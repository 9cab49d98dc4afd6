#include "converter/reshape/passes.h"

namespace tflq {
namespace {

// RESHAPE(RESHAPE(x)) is one RESHAPE, or nothing.
bool MergeReshapes(GraphEditor& editor, int32_t id) {
  const Node& node = editor.node(id);
  const std::optional<Shape> shape = ShapeUpToBatch(editor.graph(), node.outputs[0]);
  const bool names_shape = node.code == OpCode::kReshape;
  if (!shape && !names_shape) return false;
  int32_t source = node.inputs[0];
  const int32_t earlier = editor.producer(source);
  const bool chained = earlier >= 0 && IsReshape(editor.node(earlier).code) &&
                       !editor.tensor(source).trained &&
                       !editor.tensor(editor.node(earlier).inputs[0]).is_variable;
  if (chained) source = editor.node(earlier).inputs[0];
  // A computed shape would be left behind without a reader.
  const auto has_constant_shape = [&](int32_t reshape) {
    const int32_t extents = editor.node(reshape).input(1);
    return extents == kNoTensor || editor.tensor(extents).is_constant();
  };
  if (!has_constant_shape(id) || (chained && !has_constant_shape(earlier))) return false;
  if (chained) {
    Replacement with(editor, {id, earlier});
    Node merged = names_shape ? node : ReshapeNode(with, "shape", source, *shape);
    merged.inputs[0] = source;
    merged.assumed_axes |= editor.node(earlier).assumed_axes != 0 ? ~0U : 0;
    with.Finish(std::move(merged));
  }
  return (shape && ShapeUpToBatch(editor.graph(), source) == shape && Bypass(editor, id, source)) ||
         chained;
}

// f(RESHAPE(layer)) becomes RESHAPE(f(layer)), where f can then be folded into the layer.
bool SinkReshape(GraphEditor& editor, int32_t id) {
  int32_t inner = kNoTensor;
  int32_t reshaped = kNoTensor;
  int32_t constant = kNoTensor;
  const Pattern layer = Op({OpCode::kConv2D, OpCode::kDepthwiseConv2D, OpCode::kFullyConnected,
                            OpCode::kAdd, OpCode::kMul},
                           {});
  const Pattern reshape =
      Op({OpCode::kReshape, OpCode::kSqueeze, OpCode::kExpandDims}, {layer.Private().As(inner)})
          .Private()
          .As(reshaped);
  if (!AnyOf({Op({OpCode::kRelu, OpCode::kRelu6}, {reshape}),
              Op({OpCode::kAdd, OpCode::kMul}, {reshape, Constant(constant)})})
           .WithAnyActivation()
           .MatchAt(editor, id)) {
    return false;
  }
  Node moved = editor.node(id);
  const int32_t reshape_id = editor.producer(reshaped);
  Replacement with(editor, {id, reshape_id});
  if (moved.inputs.size() == 2) {
    const Tensor values = editor.tensor(constant);
    const Shape& before = editor.tensor(inner).shape;
    if (values.trained || before.empty() || !IsPerChannel(values, editor.tensor(reshaped)) ||
        (values.size() > 1 && values.size() != before.back())) {
      return false;
    }
    const std::span<const float> data = values.data.As<float>();
    moved.inputs = {inner, with.Floats("flat", {static_cast<int32_t>(data.size())},
                                       {data.begin(), data.end()})};
  }
  moved.inputs[0] = inner;
  Node last = editor.node(reshape_id);
  last.inputs[0] = with.Add("before_reshape", std::move(moved));
  with.Finish(std::move(last), "reshape");
  return true;
}

}  // namespace

// Keras puts a reshape between a one-dimensional convolution and its bias and activation.
absl::StatusOr<int64_t> SinkReshapes(Model& model, RewriteContext&) {
  return ApplyRule(model, [](GraphEditor& editor, int32_t id) {
    const OpCode code = editor.node(id).code;
    if (IsReshape(code)) return MergeReshapes(editor, id);
    return (code == OpCode::kAdd || code == OpCode::kMul || code == OpCode::kRelu ||
            code == OpCode::kRelu6) &&
           SinkReshape(editor, id);
  });
}

// XNNPACK takes RESHAPE, but neither SQUEEZE nor EXPAND_DIMS.
absl::StatusOr<int64_t> LowerReshapes(Model& model, RewriteContext&) {
  return ApplyRule(model, [](GraphEditor& editor, int32_t id) {
    const Node& node = editor.node(id);
    if (!IsReshape(node.code) || node.code == OpCode::kReshape ||
        editor.tensor(node.inputs[0]).type != DType::kFloat32)
      return false;
    const std::optional<Shape> shape = ShapeUpToBatch(editor.graph(), node.outputs[0]);
    if (!shape || shape->empty()) return false;
    Replacement with(editor, id);
    with.Finish(ReshapeNode(with, "shape", node.inputs[0], *shape));
    return true;
  });
}

}  // namespace tflq
