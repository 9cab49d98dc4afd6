#include <algorithm>
#include <cmath>

#include "converter/core/request.h"
#include "converter/core/roles.h"
#include "converter/reshape/passes.h"
#include "runtime/registry.h"

// Pixels that arrive as bytes are on an 8-bit grid already. They stay on it until the first layer,
// whose weights and bias take over their normalization.

namespace tflq {
namespace {

// Channels with more unlike factors would leave some weights too few steps.
constexpr float kMostUnlikeGains = 2;

// The input gets a scale of 1, so its CAST is a DEQUANTIZE, which merges with the next QUANTIZE.
bool DequantizeBytes(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  const Node& cast = editor.node(id);
  if (cast.code != OpCode::kCast || !IsFloat(editor.graph(), cast.outputs[0]) ||
      !IsInteger(context.request->Of(cast).precision))
    return false;
  const DType type = editor.tensor(cast.inputs[0]).type;
  if (type != DType::kUint8 && type != DType::kInt8) return false;
  // The nodes from the CAST back to the input. Copies among them then move real values.
  std::vector<int32_t> way = {id};
  int32_t bytes = cast.inputs[0];
  for (; editor.producer(bytes) >= 0; bytes = editor.node(way.back()).inputs[0]) {
    const Node& copy = editor.node(way.emplace_back(editor.producer(bytes)));
    const OpDef& def = *FindOp(copy, context.runtime);
    if (def.flow != Flow::kCopy || def.data_inputs != Inputs(0) || copy.outputs.size() != 1 ||
        !editor.HasOneUse(bytes))
      return false;
  }
  const auto computes = [&](Use use) {
    const Node& reader = editor.node(use.node);
    return use.node != way.back() && FindOp(reader, context.runtime)->flow != Flow::kShapeOnly;
  };
  if (!editor.is_input(bytes) || editor.is_output(bytes) ||
      editor.tensor(bytes).quant.quantized() || std::ranges::any_of(editor.uses(bytes), computes))
    return false;
  int32_t real = cast.outputs[0];
  if (way.size() == 1) {
    Replacement(editor, id).Finish(MakeNode(OpCode::kDequantize, {bytes}));
  } else if (Bypass(editor, id, cast.inputs[0])) {
    real = Replacement(editor, way.back()).Add("real", MakeNode(OpCode::kDequantize, {bytes}));
    editor.SetInput(way.back(), 0, real);
    editor.tensor(real).type = DType::kFloat32;
    for (const int32_t copy : std::span(way).subspan(1))
      editor.tensor(editor.node(copy).outputs[0]).type = DType::kFloat32;
  } else {
    return false;
  }
  editor.tensor(bytes).quant = QuantParams::Of({1, 0});
  std::optional<TrainedParams>& grid = editor.tensor(real).trained;
  if (!grid) grid = {DType::kInt8, QuantParams::Of({1, type == DType::kUint8 ? INT8_MIN : 0})};
  return true;
}

// The way from bytes x to a layer, which reads gain * x + offset in each channel.
struct WayToLayer {
  std::vector<float> gain;
  std::vector<float> offset;
  // From the last to the first.
  std::vector<int32_t> arithmetic;
  std::vector<int32_t> copies;
  // Of a constant for each channel, at the last of the arithmetic.
  Shape channels;
  bool pads = false;
  float step = 0;

  // Takes in a node before those so far, if it scales or shifts along this axis alone.
  bool Prepend(const GraphEditor& editor, int32_t id, size_t axis, int32_t& source) {
    int32_t constant = kNoTensor;
    if (!Op({OpCode::kMul, OpCode::kAdd, OpCode::kSub}, {source, Constant(constant)})
             .MatchAt(editor, id))
      return false;
    const Tensor& values = editor.tensor(constant);
    Shape along(
        editor.tensor(source).shape.size() - std::min(axis, editor.tensor(source).shape.size()), 1);
    if (along.empty() ||
        editor.tensor(source).shape != editor.tensor(editor.node(id).outputs[0]).shape)
      return false;
    along[0] = static_cast<int32_t>(gain.size());
    if (values.size() > 1 && (values.size() != along[0] || values.shape.size() < along.size() ||
                              values.shape.rbegin()[std::ssize(along) - 1] != along[0]))
      return false;
    for (size_t c = 0; c < gain.size(); ++c) {
      const float value = values.data.As<float>()[c % values.size()];
      const OpCode code = editor.node(id).code;
      if (code == OpCode::kMul) {
        gain[c] *= value;
      } else {
        offset[c] += gain[c] * (code == OpCode::kSub ? -value : value);
      }
    }
    if (arithmetic.empty()) channels = along;
    arithmetic.push_back(id);
    return true;
  }
};

std::optional<WayToLayer> FindWayFromBytes(const GraphEditor& editor, int32_t t) {
  const Shape& shape = editor.tensor(t).shape;
  if (shape.empty()) return std::nullopt;
  WayToLayer way = {std::vector(shape.back(), 1.0f), std::vector(shape.back(), 0.0f)};
  for (size_t axis = shape.size() - 1; editor.producer(t) >= 0;) {
    const int32_t id = editor.producer(t);
    const Node& node = editor.node(id);
    if (const std::optional<TrainedParams>& grid = editor.tensor(t).trained) {
      way.step = grid->quant.affine().scale;
      return node.code == OpCode::kDequantize ? std::optional(way) : std::nullopt;
    }
    if (!editor.HasOneUse(t)) break;
    const bool pads = node.code == OpCode::kPad && way.arithmetic.empty();
    if ((pads || node.code == OpCode::kTranspose) &&
        editor.tensor(node.inputs[1]).data.size() > axis * sizeof(int32_t) &&
        editor.tensor(node.inputs[1]).type == DType::kInt32) {
      if (!pads) axis = editor.tensor(node.inputs[1]).data.As<int32_t>()[axis];
      const Shape& before = editor.tensor(t = node.inputs[0]).shape;
      if (axis >= before.size() || before[axis] != shape.back()) break;
      way.pads |= pads;
      way.copies.push_back(id);
    } else if (!way.Prepend(editor, id, axis, t = kNoTensor)) {
      break;
    }
  }
  return std::nullopt;
}

bool FoldIntoFirstLayer(GraphEditor& editor, int32_t id, const RewriteContext& context,
                        const std::set<const uint8_t*>& shared) {
  const Node& node = editor.node(id);
  const bool slides = node.code == OpCode::kConv2D || node.code == OpCode::kDepthwiseConv2D;
  if (!slides && node.code != OpCode::kFullyConnected) return false;
  std::optional<WayToLayer> way = FindWayFromBytes(editor, node.inputs[0]);
  if (!way || way->arithmetic.empty()) return false;
  std::vector<int32_t> merged = way->arithmetic;
  merged.push_back(id);
  std::optional<LayerEditor> layer = LayerEditor::Of(editor, id, context, shared);
  const auto [least, most] =
      std::ranges::minmax(way->gain, {}, [](float g) { return std::abs(g); });
  if (!layer || !HaveOneChoice(context, editor, merged) || !std::isnormal(least) ||
      std::abs(most) > kMostUnlikeGains * std::abs(least) ||
      LayerOf(editor.graph(), node, *FindOp(node, context.runtime))->in_channels !=
          std::ssize(way->gain))
    return false;

  // Padding stands for a normalized zero, which is another byte in each channel. So there the shift
  // stays an operator, unless it is within the bytes' own rounding.
  std::vector<float> shift = way->offset;
  for (size_t c = 0; c < shift.size(); ++c) shift[c] /= way->gain[c];
  way->pads |= slides && node.options.Int("padding") == static_cast<int>(Padding::kSame);
  if (way->pads &&
      std::ranges::any_of(shift, [&](float by) { return std::abs(by) > 0.51f * way->step; })) {
    std::ranges::fill(way->offset, 0.0f);
  } else {
    shift.clear();
  }
  layer->MapInputs(way->gain, way->offset);
  for (const int32_t copy : way->copies)
    MarkChanged(editor.tensor(editor.node(copy).outputs[0]), "unscaled");
  for (const int32_t step : way->arithmetic) {
    const std::vector<int32_t> operands = editor.node(step).inputs;
    const int32_t source = operands[editor.tensor(operands[0]).is_constant() ? 1 : 0];
    if (step != way->arithmetic[0] || shift.empty()) {
      Bypass(editor, step, source);
      continue;
    }
    Replacement with(editor, step);
    Node centring = MakeNode(OpCode::kAdd, {source, with.Floats("shift", way->channels, shift)});
    // An ADD is slow to broadcast along a short last axis.
    if (way->channels.size() == 1 && editor.tensor(source).shape.size() == 4 &&
        CanAddLayer(context, editor.node(step))) {
      centring = DepthwiseNode(with, source, {1, 1, 1, way->channels[0]}, 1, 0, Activation::kNone);
      editor.tensor(centring.inputs[2]).data = Bytes::Of(std::vector(shift));
    }
    with.Finish(std::move(centring), "centred");
    MarkChanged(editor.tensor(with.output()), "centred");
  }
  return true;
}

}  // namespace

absl::StatusOr<int64_t> DequantizeByteInputs(Model& model, RewriteContext& context) {
  std::set<int32_t> entries;
  for (const Entry& entry : Entries(model)) entries.insert(entry.subgraph);
  int64_t count = 0;
  for (const int32_t subgraph : entries) {
    GraphEditor editor(model.subgraphs[subgraph]);
    count += ApplyRule(editor, [&](int32_t id) { return DequantizeBytes(editor, id, context); });
  }
  return count;
}

absl::StatusOr<int64_t> FoldByteNormalization(Model& model, RewriteContext& context) {
  const std::set<const uint8_t*> shared = SharedConstants(model);
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    return FoldIntoFirstLayer(editor, id, context, shared);
  });
}

}  // namespace tflq
