#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/core/roles.h"
#include "converter/targets/kernel_faults.h"
#include "graph/edit.h"
#include "graph/query.h"
#include "graph/replacement.h"
#include "runtime/registry.h"

// Other ways to say a node of the quantized graph, for accelerators that refuse it or compute it
// wrongly. On a CPU each gives the same integers. tests/oracle/test_gpu.py shows each of the GPU's
// faults in the real runtime, and its cure.

namespace tflq {
namespace {

// The shape that a RESHAPE must state, with -1 for an extent that apps can change. Empty if there
// are several of those.
std::optional<Shape> StatedShape(const Tensor& tensor) {
  Shape shape = tensor.open_shape();
  for (size_t axis = 0; axis < shape.size() && axis < 32; ++axis) {
    if ((tensor.undeclared_axes >> axis & 1) != 0) shape[axis] = -1;
  }
  const bool known = tensor.size() > 0 && (tensor.has_rank || !shape.empty());
  return known && std::ranges::count(shape, -1) <= 1 ? std::optional(shape) : std::nullopt;
}

// Builds around one node, and names new tensors after its output.
class Around {
 public:
  Around(GraphEditor& editor, int32_t id) : editor_(editor), id_(id), name_(out().name) {}

  const Node& node() const { return editor_.node(id_); }
  const Tensor& in(int i) const { return editor_.tensor(node().inputs[i]); }
  const Tensor& out() const { return editor_.tensor(node().outputs[0]); }

  int32_t Add(std::string_view step, Tensor tensor) {
    tensor.name = Cat(name_, "/", step);
    tensor.origin = {};
    return AddTensor(editor_.graph(), std::move(tensor));
  }
  int32_t Ints(std::string_view step, const Shape& values) {
    const Shape length = {static_cast<int32_t>(values.size())};
    return Add(step, ConstantTensor("", DType::kInt32, length, values));
  }
  // Lets an operand be what `producer` makes.
  void Feed(int operand, std::string_view step, Node producer, Tensor made) {
    producer.outputs = {Add(step, std::move(made))};
    editor_.SetInput(id_, operand, producer.outputs[0]);
    editor_.InsertBefore(id_, std::move(producer));
  }
  void ReshapeInput(int operand, const Shape& shape) {
    const std::string step = Cat("operand", operand, "_rank", shape.size());
    if (in(operand).is_constant()) {
      Tensor constant = in(operand);
      constant.shape = shape;
      constant.shape_signature.clear();
      return editor_.SetInput(id_, operand, Add(step, std::move(constant)));
    }
    const Node reshape =
        MakeNode(OpCode::kReshape, {node().inputs[operand], Ints(step + "_shape", shape)});
    Feed(operand, step, reshape, Shaped(in(operand), shape));
  }
  // Lets the node write this shape, and a RESHAPE the old one, which must have a StatedShape.
  void ReshapeOutput(const Shape& shape) {
    const int32_t output = node().outputs[0];
    const std::string step = Cat("rank", shape.size());
    const int32_t old_shape = Ints(step + "_undone", *StatedShape(out()));
    const int32_t between = Add(step, Shaped(out(), shape));
    editor_.SetOutput(id_, 0, between);
    editor_.InsertAfter(
        id_, {.code = OpCode::kReshape, .inputs = {between, old_shape}, .outputs = {output}});
  }

  static Tensor Shaped(const Tensor& like, Shape shape) {
    Tensor tensor = {.type = like.type, .has_rank = true, .quant = like.quant};
    if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
      if (like.open_shape() != like.shape) tensor.shape_signature = shape;
      tensor.undeclared_axes = like.undeclared_axes == 0 ? 0 : 1U << (open - shape.begin());
      *open = 1;
      *open = static_cast<int32_t>(like.size() / NumElements(shape));
    }
    tensor.shape = std::move(shape);
    return tensor;
  }

 private:
  GraphEditor& editor_;
  int32_t id_;
  std::string name_;
};

// With integer weights, the GPU ignores the stride of a 1x1 convolution. A depthwise window of one
// tap picks the pixels first; unlike a STRIDED_SLICE, it stays in XNNPACK.
void PickPixelsFirst(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  const int64_t rows = at.node().options.Int("stride_h");
  const int64_t columns = at.node().options.Int("stride_w");
  if (rows * columns == 1 || !at.in(1).quant.quantized() || at.in(1).shape.size() != 4 ||
      at.in(1).shape[1] * at.in(1).shape[2] != 1 || at.in(0).type == DType::kInt16 ||
      at.in(0).shape.size() != 4 || at.out().shape.size() != 4)
    return;
  const int32_t depth = at.in(0).shape[3];
  Tensor picked = TensorLike(at.out(), "", at.in(0).type, at.in(0).quant);
  picked.shape[3] = depth;
  if (!picked.shape_signature.empty()) picked.shape_signature[3] = depth;
  Tensor ones = ConstantTensor("", DType::kFloat32, {1, 1, 1, depth}, std::vector(depth, 1.0f));
  Tensor zeros = ConstantTensor("", DType::kFloat32, {depth}, std::vector(depth, 0.0f));
  if (picked.quant.quantized()) {
    ones = ConstantTensor("", DType::kInt8, ones.shape, std::vector<int8_t>(depth, 1));
    ones.quant = QuantParams::Of({1, 0});
    zeros.type = DType::kInt32;
    zeros.quant = QuantParams::Of({picked.quant.scale[0], 0});
  }
  Attributes options("DepthwiseConv2DOptions");
  options.Set("stride_h", rows).Set("stride_w", columns).Set("depth_multiplier", 1);
  at.Feed(0, "picked",
          {.code = OpCode::kDepthwiseConv2D,
           .inputs = {at.node().inputs[0], at.Add("ones", ones), at.Add("zeros", zeros)},
           .options = options},
          picked);
  editor.Edit(id, [](Node& node) { node.options.Set("stride_h", 1).Set("stride_w", 1); });
}

// With integer weights, the GPU's dense layer reads its input as if it had the shape of its rows.
void FlattenFirst(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  const Shape& shape = at.in(0).shape;
  if (!at.in(1).quant.quantized() || at.in(1).shape.size() != 2 || at.in(0).size() == 0 ||
      at.node().options.Int("keep_num_dims") != 0 || at.in(0).is_constant() || shape.empty())
    return;
  const int32_t depth = at.in(1).shape[1];
  if (shape.back() != depth || at.in(0).size() != int64_t{shape[0]} * depth)
    at.ReshapeInput(0, {-1, depth});
}

std::optional<Shape> AtRank(const Tensor& tensor, size_t rank) {
  std::optional<Shape> shape = StatedShape(tensor);
  if (shape && shape->size() < rank) shape->insert(shape->begin(), rank - shape->size(), 1);
  return shape;
}

// The GPU takes a computed tensor's first axis for the batch, and a constant's only at rank 4. In
// int8 it does not line the operands up, as it does in float.
void EqualizeRanks(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  if (at.out().type != DType::kInt8 || !at.out().quant.quantized()) return;
  size_t rank = at.out().shape.size();
  const auto spans_batch = [&](const Tensor& t) {
    return t.is_constant() && rank > 0 && t.shape.size() == rank && t.shape[0] > 1;
  };
  if (rank < 4 && (spans_batch(at.in(0)) || spans_batch(at.in(1))) && StatedShape(at.out())) {
    if (!StatedShape(at.in(0)) || !StatedShape(at.in(1))) return;
    at.ReshapeOutput(*AtRank(at.out(), rank = 4));
  }
  for (const int i : {0, 1}) {
    if (at.in(i).is_constant() || at.in(i).size() <= 1) continue;
    if (at.in(i).shape.size() < rank && StatedShape(at.in(i)))
      at.ReshapeInput(i, *AtRank(at.in(i), rank));
    // Only this keeps several extents open. It leaves the GPU, which is better than noise.
    while (at.in(i).shape.size() < rank) {
      Tensor raised = TensorLike(at.in(i), "", DType::kInt8, at.in(i).quant);
      raised.shape.insert(raised.shape.begin(), 1);
      if (!raised.shape_signature.empty())
        raised.shape_signature.insert(raised.shape_signature.begin(), 1);
      raised.undeclared_axes = at.in(i).undeclared_axes << 1;
      const std::string step = Cat("operand", i, "_rank", raised.shape.size());
      at.Feed(i, step,
              MakeNode(OpCode::kExpandDims, {at.node().inputs[i], at.Ints(step + "_axis", {0})}),
              raised);
    }
  }
}

// In int8 the GPU does not repeat one matrix for a batch of others, so their rows are put together.
void JoinBatchOfRows(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  const Shape left = at.in(0).shape;
  const Shape right = StatedShape(at.in(1)).value_or(Shape());
  if (at.in(0).type != DType::kInt8 || left.size() < 3 || right.size() < 2 ||
      at.node().options.Int("adj_x") != 0 || std::ranges::count(right, -1) > 0 ||
      at.in(1).size() != int64_t{right.end()[-2]} * right.back() || at.in(1).quant.per_channel() ||
      at.in(0).size() == int64_t{left.end()[-2]} * left.back() ||
      (at.in(1).is_constant() && right.size() == 2) || !StatedShape(at.out()))
    return;
  at.ReshapeInput(0, {-1, left.back()});
  if (right.size() > 2) at.ReshapeInput(1, {right.end() - 2, right.end()});
  at.ReshapeOutput({-1, at.out().shape.back()});
}

// Qualcomm's compiler fails on a batch of int16 products, unless the right operand is transposed.
void TransposeRightOperand(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  Shape shape = at.in(1).shape;
  if (at.in(1).type != DType::kInt16 || at.in(1).is_constant() || shape.size() < 3 ||
      at.node().options.Int("adj_y") != 0)
    return;
  Shape order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (Shape* axes : {&order, &shape}) std::swap(axes->back(), axes->end()[-2]);
  const Node transpose =
      MakeNode(OpCode::kTranspose, {at.node().inputs[1], at.Ints("order", order)});
  at.Feed(1, "transposed", transpose, Around::Shaped(at.in(1), shape));
  editor.Edit(id, [](Node& node) {
    node.options =
        Attributes("BatchMatMulOptions").Set("adj_x", node.options.Int("adj_x")).Set("adj_y", 1);
  });
}

// The GPU's runtime ends the process on a product of a tensor with itself.
void SeparateOperands(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  if (at.node().inputs[0] != at.node().inputs[1]) return;
  const std::optional<Shape> shape = StatedShape(at.in(1));
  shape ? at.ReshapeInput(1, *shape) : CopyOperand(editor, id, 1);
}

// The GPU's EMBEDDING_LOOKUP gives zeros in int8.
void GatherRows(GraphEditor& editor, int32_t id, const RepairOptions&) {
  const Around at(editor, id);
  if (at.out().type != DType::kInt8 || at.in(1).quant.per_channel()) return;
  editor.Edit(id, [](Node& node) {
    node.code = OpCode::kGather;
    node.version = 1;
    node.options = Attributes("GatherOptions");
    std::swap(node.inputs[0], node.inputs[1]);
  });
}

// The GPU misreads the weights that a DEQUANTIZE hands to a dense layer, but not a convolution's.
// A file that is weight-only throughout keeps the form that was asked for.
void ConvolveWeightOnlyLayer(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  const int32_t real = at.node().inputs[1];
  const int32_t source = editor.producer(real);
  if (source < 0 || editor.node(source).code != OpCode::kDequantize || !StatedShape(at.out()))
    return;
  Node widening = editor.node(source);
  Tensor stored = editor.tensor(widening.inputs[0]);
  const auto is_integer = [](const Tensor& t) { return !t.is_constant() && t.quant.quantized(); };
  if (!stored.is_constant() || stored.type != DType::kInt8 || stored.shape.size() != 2 ||
      std::ranges::none_of(editor.graph().tensors, is_integer))
    return;
  const int32_t units = stored.shape[0];
  const int32_t depth = stored.shape[1];
  stored.shape = {units, 1, 1, depth};
  stored.shape_signature.clear();
  widening.inputs = {at.Add("stored_filter", stored)};
  at.Feed(1, "filter", widening, TensorLike(stored, "", DType::kFloat32));
  if (editor.IsUnused(real)) editor.Erase(source);
  int32_t bias = at.node().input(2);
  if (bias == kNoTensor)
    bias = at.Add("zeros", ConstantTensor("", DType::kFloat32, {units}, std::vector(units, 0.0f)));
  at.ReshapeInput(0, {1, 1, -1, depth});
  at.ReshapeOutput({1, 1, -1, units});
  editor.Edit(id, [&](Node& node) {
    const auto activation = static_cast<int64_t>(FusedActivation(node));
    node.code = OpCode::kConv2D;
    node.version = 1;
    node.inputs = {node.inputs[0], node.inputs[1], bias};
    node.options = Attributes("Conv2DOptions");
    node.options.Set("stride_h", 1).Set("stride_w", 1).Set("fused_activation_function", activation);
  });
}

void FlattenIndices(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  Shape shape = at.in(0).shape;
  const int64_t axis = at.node().options.Int("axis");
  if (at.in(1).shape.size() == 1 || at.node().options.Int("batch_dims") != 0 ||
      !StatedShape(at.out()) || axis >= std::ssize(shape) || axis < -std::ssize(shape))
    return;
  const auto count = static_cast<int32_t>(at.in(1).size());
  shape[axis < 0 ? axis + shape.size() : axis] = count;
  at.ReshapeInput(1, {count});
  at.ReshapeOutput(shape);
}

void ReshapeInPlaceOfAxes(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  const std::optional<Shape> shape = StatedShape(at.out());
  if (!shape || shape->empty()) return;
  Node reshape = MakeNode(OpCode::kReshape, {at.node().inputs[0], at.Ints("shape", *shape)});
  reshape.outputs = at.node().outputs;
  editor.Replace(id, std::move(reshape));
}

// A STRIDED_SLICE keeps the axes that it would drop, and a RESHAPE drops them.
void KeepSlicedAxes(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  const Attributes options = at.node().options;
  const int64_t dropped = options.Int("shrink_axis_mask");
  const auto is_list = [&](int i) {
    return at.in(i).is_constant() && at.in(i).type == DType::kInt32 &&
           at.in(i).size() == std::ssize(at.in(0).shape);
  };
  if (dropped == 0 ||
      (options.Int("new_axis_mask") | options.Int("ellipsis_mask") | options.Int("offset") |
       (options.Int("begin_mask") & dropped)) != 0 ||
      !is_list(1) || !is_list(2) || !is_list(3) || !StatedShape(at.out()) || at.out().shape.empty())
    return;
  Shape shape = at.out().shape;
  Shape ends(at.in(2).data.As<int32_t>().begin(), at.in(2).data.As<int32_t>().end());
  for (size_t axis = 0; axis < ends.size(); ++axis) {
    if ((dropped >> axis & 1) == 0) continue;
    if (at.in(3).data.As<int32_t>()[axis] < 0) return;
    const int32_t begin = at.in(1).data.As<int32_t>()[axis];
    ends[axis] = 1 + (begin < 0 ? begin + at.in(0).shape[axis] : begin);
    shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
  }
  editor.SetInput(id, 2, at.Ints("ends", ends));
  editor.Edit(id, [&](Node& node) {
    node.options.Set("shrink_axis_mask", int64_t{0})
        .Set("end_mask", options.Int("end_mask") & ~dropped);
  });
  at.ReshapeOutput(shape);
}

// Rockchip's toolkit refuses a file in which a dense layer keeps its input's axes.
void DropKeptAxes(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  if (at.node().options.Int("keep_num_dims") == 0 || !StatedShape(at.out())) return;
  editor.Edit(id, [](Node& node) { node.options.Set("keep_num_dims", int64_t{0}); });
  if (at.out().shape.size() == 2 || at.out().shape.empty()) return;
  const auto rows = static_cast<int32_t>(at.out().size() / at.out().shape.back());
  at.ReshapeInput(0, {rows, at.in(0).shape.back()});
  at.ReshapeOutput({rows, at.out().shape.back()});
}

// Whether a tensor's integers end at these bounds or within, so that writing it clamps.
bool EndsWithin(const Tensor& tensor, Range bounds) {
  if (tensor.type != DType::kInt8 || !tensor.quant.quantized()) return false;
  const auto [scale, zero] = tensor.quant.affine();
  return std::round(bounds.lo / scale) <= static_cast<float>(INT8_MIN - zero) &&
         std::round(bounds.hi / scale) >= static_cast<float>(INT8_MAX - zero);
}

void ClampInQuantize(GraphEditor& editor, int32_t id, const RepairOptions& options) {
  const Around at(editor, id);
  if (EndsWithin(at.out(), FindOp(at.node(), options.runtime)->responsive))
    editor.Edit(id, [](Node& node) { node.code = OpCode::kQuantize; });
}

// A fused activation is all that version 4 of TRANSPOSE_CONV adds.
void DropIdleActivation(GraphEditor& editor, int32_t id, const RepairOptions&) {
  const Around at(editor, id);
  if (!EndsWithin(at.out(), ActivationBounds(FusedActivation(at.node())))) return;
  editor.Edit(id, [](Node& node) {
    node.options.Set("fused_activation_function", static_cast<int64_t>(Activation::kNone));
    node.version = std::min(node.version, 3);
  });
}

void FlattenScalarIndex(GraphEditor& editor, int32_t id, const RepairOptions& options) {
  if (Around(editor, id).in(1).shape.empty()) FlattenIndices(editor, id, options);
}

// Hexagon takes PACK only along some axes.
void JoinReshapedParts(GraphEditor& editor, int32_t id, const RepairOptions& options) {
  Around at(editor, id);
  if (at.node().inputs.size() == 1) return ReshapeInPlaceOfAxes(editor, id, options);
  Shape part = at.out().shape;
  int64_t axis = at.node().options.Int("axis");
  if (axis < 0) axis += std::ssize(part);
  if (axis < 0 || axis >= std::ssize(part)) return;
  part[axis] = 1;
  for (int i = 0; i < at.node().inputs.size(); ++i) at.ReshapeInput(i, part);
  editor.Edit(id, [&](Node& node) {
    node.code = OpCode::kConcatenation;
    node.version = 1;
    node.options = Attributes("ConcatenationOptions").Set("axis", axis);
  });
}

void SliceEachPart(GraphEditor& editor, int32_t id, const RepairOptions&) {
  Around at(editor, id);
  if (!at.in(2).is_constant() || at.in(2).type != DType::kInt32) return;
  const Node split = at.node();
  Shape begin(at.in(0).shape.size());
  const int32_t axis = at.in(2).data.As<int32_t>()[0];
  const size_t along = axis < 0 ? axis + begin.size() : axis;
  // A file need not state the shapes of computed tensors.
  const auto has_rank = [&](int32_t t) { return editor.tensor(t).shape.size() == begin.size(); };
  if (along >= begin.size() || !std::ranges::all_of(split.outputs, has_rank)) return;
  for (size_t i = 0; i < split.outputs.size(); ++i) {
    const Shape size = editor.tensor(split.outputs[i]).shape;
    Node slice = MakeNode(OpCode::kSlice, {split.inputs[0], at.Ints(Cat("begin", i), begin),
                                           at.Ints(Cat("size", i), size)});
    slice.outputs = {split.outputs[i]};
    i == 0 ? editor.Replace(id, std::move(slice)) : void(editor.InsertAfter(id, std::move(slice)));
    begin[along] += size[along];
  }
}

}  // namespace

KernelFaults GpuFaults() {
  using enum OpCode;
  static const std::vector<KernelFault> faults = {
      {.name = "ignored stride", .codes = {kConv2D}, .repair = PickPixelsFirst},
      {.name = "unflattened input", .codes = {kFullyConnected}, .repair = FlattenFirst},
      {.name = "misread weights", .codes = {kFullyConnected}, .repair = ConvolveWeightOnlyLayer},
      {.name = "operands of two ranks",
       .codes = {kAdd, kSub, kMul, kMaximum, kMinimum, kSquaredDifference},
       .repair = EqualizeRanks},
      {.name = "product with itself", .codes = {kBatchMatmul}, .repair = SeparateOperands},
      {.name = "shared matrix", .codes = {kBatchMatmul}, .repair = JoinBatchOfRows},
      {.name = "empty lookup", .codes = {kEmbeddingLookup}, .repair = GatherRows},
      {.name = "overflow of float16", .repair_graph = ShrinkToHalfPrecision},
  };
  return faults;
}

KernelFaults GpuLowerings() {
  static const std::vector<KernelFault> rows = {
      {.name = "changes of axes",
       .codes = {OpCode::kSqueeze, OpCode::kExpandDims},
       .repair = ReshapeInPlaceOfAxes},
      {.name = "indices of any rank", .codes = {OpCode::kGather}, .repair = FlattenIndices},
      {.name = "dropped axes", .codes = {OpCode::kStridedSlice}, .repair = KeepSlicedAxes},
      {.name = "activation", .codes = {OpCode::kTransposeConv}, .repair = DropIdleActivation},
      {.name = "RELU_0_TO_1", .codes = {OpCode::kRelu0To1}, .repair = ClampInQuantize},
  };
  return rows;
}

KernelFaults HexagonLowerings() { return NpuLowerings().first(6); }

KernelFaults NpuLowerings() {
  using enum OpCode;
  static const std::vector<KernelFault> rows = {
      // For Hexagon.
      {.name = "changes of axes", .codes = {kSqueeze, kExpandDims}, .repair = ReshapeInPlaceOfAxes},
      {.name = "unequal parts", .codes = {kSplitV}, .repair = SliceEachPart},
      {.name = "int16 products", .codes = {kBatchMatmul}, .repair = TransposeRightOperand},
      {.name = "activation", .codes = {kTransposeConv}, .repair = DropIdleActivation},
      {.name = "scalar index", .codes = {kGather}, .repair = FlattenScalarIndex},
      {.name = "PACK", .codes = {kPack}, .repair = JoinReshapedParts},
      // For Rockchip.
      {.name = "kept axes", .codes = {kFullyConnected}, .repair = DropKeptAxes},
      {.name = "rare clamps", .codes = {kRelu0To1, kReluN1To1}, .repair = ClampInQuantize},
  };
  return rows;
}

}  // namespace tflq
