#include <algorithm>
#include <cmath>

#include "converter/core/roles.h"
#include "converter/targets/kernel_faults.h"
#include "graph/edit.h"
#include "graph/query.h"
#include "graph/replacement.h"
#include "runtime/registry.h"

// A GPU runs an int8 model on the real values of its tensors, in float16, so a tensor whose scale
// reaches past 65504 overflows. Dividing a scale by a power of two changes no integer. So such a
// tensor is given a shift, and holds its value over 2^shift. Sums, copies and products pass shifts
// on, a constant factor or a layer's weights can add or undo any, and elsewhere a MUL does it.

namespace tflq {
namespace {

constexpr float kLargestFloat16 = 65504;
// A tensor that must shrink gets room for the partial sums that lead to it.
constexpr float kShrunkMagnitude = kLargestFloat16 / 4;
// A larger factor, or its reciprocal, is not a normal float16 itself.
constexpr int kLargestShift = 14;

double LargestReal(const Tensor& tensor) {
  if (tensor.type != DType::kInt8 || !tensor.quant.quantized()) return 0;
  const auto [scale, zero] = tensor.quant.affine();
  return scale * static_cast<double>(std::max(INT8_MAX - zero, zero - INT8_MIN));
}

int NeededShift(const Tensor& tensor) {
  if (LargestReal(tensor) <= kLargestFloat16) return 0;
  return static_cast<int>(std::ceil(std::log2(LargestReal(tensor) / kShrunkMagnitude)));
}

void Shift(Tensor& tensor, int shift) {
  if (shift == 0) return;
  for (float& scale : tensor.quant.scale) scale = std::ldexp(scale, -shift);
  // Nothing may compare it with the user's tensor any more.
  tensor.origin = {};
}

class Shrinker {
 public:
  explicit Shrinker(Subgraph& graph) : editor_(graph), shifts_(graph.tensors.size()) {}

  // Returns whether every shift could be undone.
  bool Run(const RuntimeOptions& runtime) {
    for (const int32_t id : editor_.Nodes()) {
      const Node& node = editor_.node(id);
      const int shift = ShiftInputs(id, *FindOp(node, runtime));
      for (const int32_t output : node.outputs) {
        Shift(editor_.tensor(output), shifts_[output] = shift);
        feasible_ &= shift == 0 || !editor_.is_output(output);
      }
    }
    return feasible_;
  }

 private:
  int ShiftOf(int32_t t) const { return t >= 0 && t < std::ssize(shifts_) ? shifts_[t] : 0; }

  // Returns the shift of the outputs.
  int ShiftInputs(int32_t id, const OpDef& def) {
    const Node node = editor_.node(id);
    const auto is_int8 = [&](int32_t t) { return LargestReal(editor_.tensor(t)) > 0; };
    const auto is_constant = [&](int i) { return editor_.tensor(node.inputs[i]).is_constant(); };
    const Activation activation = FusedActivation(node);
    const bool integer = !node.outputs.empty() && std::ranges::all_of(node.outputs, is_int8);
    const bool unclamped = activation == Activation::kNone || activation == Activation::kRelu;
    std::vector<int> data;
    int shift = 0;
    for (const int32_t output : node.outputs)
      shift = std::max(shift, NeededShift(editor_.tensor(output)));
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoTensor && is_int8(node.inputs[i]) && i != def.weights.bias)
        data.push_back(i);
    }
    const bool multiplies = def.flow == Flow::kProduct || def.flow == Flow::kDotProduct;
    if (integer && multiplies && data.size() == 2 &&
        (is_constant(data[0]) || is_constant(data[1]) || unclamped)) {
      // A constant takes up any difference. A computed operand is only made smaller.
      if (is_constant(data[0])) std::swap(data[0], data[1]);
      const int other = ShiftOf(node.inputs[data[0]]);
      if (!is_constant(data[1])) shift = std::max(shift, other + ShiftOf(node.inputs[data[1]]));
      Bring(id, data[1], shift - other);
      if (def.weights.bias >= 0 && node.input(def.weights.bias) != kNoTensor)
        Bring(id, def.weights.bias, shift);
      return shift;
    }
    constexpr Flow kHomogeneous[] = {Flow::kCopy,      Flow::kExtremum,   Flow::kAverage,
                                     Flow::kSum,       Flow::kDifference, Flow::kRectifier,
                                     Flow::kConversion};
    if (!integer || !unclamped || data.empty() || std::ranges::count(kHomogeneous, def.flow) == 0) {
      for (const int i : data) Bring(id, i, 0);
      return 0;
    }
    if (def.flow == Flow::kRectifier) data.resize(1);
    for (const int i : data) shift = std::max(shift, ShiftOf(node.inputs[i]));
    for (const int i : data) Bring(id, i, shift);
    return shift;
  }

  // Lets an operand have this shift.
  void Bring(int32_t id, int operand, int shift) {
    const int32_t source = editor_.node(id).inputs[operand];
    const int change = shift - ShiftOf(source);
    if (change == 0) return;
    feasible_ &= std::abs(change) <= kLargestShift;
    Tensor shifted = editor_.tensor(source);
    shifted.name = Cat(editor_.tensor(editor_.node(id).outputs[0]).name, "/shifted", operand);
    Shift(shifted, change);
    const int32_t made = AddTensor(editor_.graph(), shifted);
    editor_.SetInput(id, operand, made);
    if (shifted.is_constant()) return;
    Tensor factor = ConstantTensor<int8_t>(shifted.name + "_factor", DType::kInt8, {1}, {1});
    if (shifted.shape.empty()) factor.shape = {};
    factor.quant = QuantParams::Of({std::ldexp(1.0f, -change), 0});
    Node product = MakeNode(OpCode::kMul, {source, AddTensor(editor_.graph(), factor)});
    product.outputs = {made};
    editor_.InsertBefore(id, std::move(product));
  }

  GraphEditor editor_;
  // Of the tensors that the graph began with.
  std::vector<int> shifts_;
  bool feasible_ = true;
};

}  // namespace

const Tensor* FirstPastFloat16(const Subgraph& graph) {
  for (const Node& node : graph.nodes) {
    for (const int32_t t : node.inputs) {
      if (t != kNoTensor && !graph.tensors[t].is_constant() && NeededShift(graph.tensors[t]) > 0)
        return &graph.tensors[t];
    }
  }
  return nullptr;
}

void ShrinkToHalfPrecision(Subgraph& graph, const RepairOptions& options) {
  if (FirstPastFloat16(graph) == nullptr) return;
  Subgraph shrunk = graph;
  const bool feasible = Shrinker(shrunk).Run(options.runtime);
  // One overflow ruins the result as much as many do.
  if (feasible && FirstPastFloat16(shrunk) == nullptr) graph = std::move(shrunk);
}

}  // namespace tflq
