#include "converter/targets/kernel_faults.h"

#include <numeric>

#include "converter/core/encoding.h"
#include "converter/core/roles.h"
#include "graph/edit.h"
#include "graph/pattern.h"
#include "graph/replacement.h"

namespace tflq {
namespace {

// The optimized ADD, SUB and MUL narrow their result to 16 bits before they saturate it to 8. An
// operand is up to 255 steps from zero, and the zero point is added afterwards.
constexpr float kLargestSteps = INT16_MAX - 128;
float LeastSumScale(std::span<const float> inputs) {
  return 255 * std::accumulate(inputs.begin(), inputs.end(), 0.0f) / kLargestSteps;
}
float LeastProductScale(std::span<const float> inputs) {
  return inputs.size() < 2 ? 0 : 255 * 255 * inputs[0] * inputs[1] / kLargestSteps;
}

int32_t AddStored(GraphEditor& editor, int32_t like, std::string_view step,
                  const Encoding& encoding) {
  const Tensor& tensor = editor.tensor(like);
  return AddTensor(editor.graph(), TensorLike(tensor, Cat(tensor.name, "/", step), encoding.type,
                                              QuantParams::Of(encoding.params)));
}

// Lets a node write another encoding, from which a node of type `code` makes its old output.
void WriteByWayOf(GraphEditor& editor, int32_t id, std::string_view step, const Encoding& encoding,
                  OpCode code) {
  const int32_t output = editor.node(id).outputs[0];
  const int32_t between = AddStored(editor, output, step, encoding);
  editor.SetOutput(id, 0, between);
  editor.InsertAfter(id, {.code = code, .inputs = {between}, .outputs = {output}});
}

void SumInUint8(GraphEditor& editor, int32_t id, const RepairOptions&) {
  const int32_t input = editor.node(id).inputs[0];
  if (editor.tensor(input).type != DType::kInt8 || !editor.tensor(input).quant.quantized()) return;
  const auto as_uint8 = [&](int32_t t) {
    return AsUint8({DType::kInt8, editor.tensor(t).quant.affine()});
  };
  const int32_t terms = AddStored(editor, input, "uint8", as_uint8(input));
  // The sum's range is that of the file's number of terms.
  editor.InsertBefore(id, {.code = OpCode::kQuantize,
                           .inputs = {input},
                           .outputs = {terms},
                           .assumed_axes = ReducedAxes(editor.graph(), editor.node(id))});
  editor.SetInput(id, 0, terms);
  WriteByWayOf(editor, id, "uint8", as_uint8(editor.node(id).outputs[0]), OpCode::kQuantize);
}

void ComputeInFloat(GraphEditor& editor, int32_t id) {
  const auto in_float = [&](int32_t t) {
    return AddTensor(editor.graph(), TensorLike(editor.tensor(t), editor.tensor(t).name + "/float",
                                                DType::kFloat32));
  };
  const int32_t input = editor.node(id).inputs[0];
  const int32_t output = editor.node(id).outputs[0];
  editor.SetInput(id, 0, in_float(input));
  editor.SetOutput(id, 0, in_float(output));
  editor.InsertBefore(
      id, {.code = OpCode::kDequantize, .inputs = {input}, .outputs = {editor.node(id).inputs[0]}});
  editor.InsertAfter(
      id, {.code = OpCode::kQuantize, .inputs = {editor.node(id).outputs[0]}, .outputs = {output}});
}

// The kernel shifts by 23 bits more than the logarithm of a row's sum of exponentials, which for
// equal values is the row's length, and aborts past 31. With an int16 output it shifts by 8 less.
// LOG_SOFTMAX does not shift so, but rounds each share by up to 3%. In LiteRT, float is
// 40 times as fast as int16.
void AvoidFlatSoftmax(GraphEditor& editor, int32_t id, const RepairOptions& options) {
  constexpr int32_t kShortestFatalRow = 512;
  // From here on, the int16 kernel costs a tenth of a millisecond. A classifier stays in integers.
  constexpr int64_t kNoticeableSize = 16'000;
  const Tensor& output = editor.tensor(editor.node(id).outputs[0]);
  if (output.type != DType::kInt8 || output.shape.empty() ||
      (output.shape.back() < kShortestFatalRow && output.open_shape().back() >= 0))
    return;
  const bool has_exp =
      options.runtime.rounding == Runtime::kLiteRt &&
      options.release.value_or(Release::kLiteRt2_3) >= FirstWithVersion(OpCode::kExp, 2);
  if (options.may_add_floats && options.runtime.rounding == Runtime::kLiteRt &&
      output.size() >= kNoticeableSize)
    return ComputeInFloat(editor, id);
  if (!options.integer_only || !has_exp || editor.node(id).options.Float("beta") != 1)
    return WriteByWayOf(editor, id, "int16", {DType::kInt16, {0x1p-16f, INT16_MIN}},
                        OpCode::kQuantize);
  editor.Edit(id, [](Node& node) {
    node.code = OpCode::kLogSoftmax;
    node.options = {};
  });
  WriteByWayOf(editor, id, "log", {DType::kInt8, {1.0f / 16, 127}}, OpCode::kExp);
}

constexpr OpCode kWritingInPlace[] = {OpCode::kAdd, OpCode::kSub,     OpCode::kMul,
                                      OpCode::kDiv, OpCode::kSoftmax, OpCode::kDynamicUpdateSlice};

bool IsView(OpCode code) { return IsReshape(code) || code == OpCode::kBitcast; }

// Whether a tensor's memory may be that of an earlier one which has a single reader.
bool BorrowsMemory(const GraphEditor& editor, int32_t tensor) {
  if (editor.producer(tensor) < 0 || editor.is_output(tensor)) return false;
  const Node& node = editor.node(editor.producer(tensor));
  if (!IsView(node.code) && std::ranges::count(kWritingInPlace, node.code) == 0) return false;
  return std::any_of(
      node.inputs.begin(),
      node.inputs.begin() + (IsView(node.code) || node.inputs.size() < 2 ? 1 : 2),
      [&](int32_t lender) {
        return editor.producer(lender) >= 0 &&
               editor.tensor(lender).size() == editor.tensor(tensor).size() &&
               (editor.HasOneUse(lender) || (IsView(node.code) && BorrowsMemory(editor, lender)));
      });
}

// LiteRT lets a reshape share its input's memory, and lets these operators overwrite an input. It
// counts the readers of that input and of the first tensor in the shared memory, but not those of
// the tensors in between. So the operator gets a copy of its own.
void CopyBeforeOverwriting(GraphEditor& editor, int32_t id, const RepairOptions&) {
  const Node& node = editor.node(id);
  for (int i = 0; i < std::min<int>(2, static_cast<int>(node.inputs.size())); ++i) {
    const int32_t input = node.inputs[i];
    if (editor.is_output(node.outputs[0]) ||
        editor.tensor(input).size() != editor.tensor(node.outputs[0]).size())
      continue;
    int32_t alias = input;
    while (editor.HasOneUse(alias) && editor.producer(alias) >= 0 &&
           IsView(editor.node(editor.producer(alias)).code))
      alias = editor.node(editor.producer(alias)).inputs[0];
    if (alias == input || editor.HasOneUse(alias) || !BorrowsMemory(editor, alias)) continue;
    CopyOperand(editor, id, i);
  }
}

// Files for microcontrollers are tried in LiteRT too, so they avoid what costs them nothing.
std::vector<KernelFault> CommonFaults() {
  return {
      {.name = "product with a zero point",
       .codes = {OpCode::kBatchMatmul},
       .symmetric_inputs = Inputs(1)},
      {.name = "sum that wraps",
       .codes = {OpCode::kAdd, OpCode::kSub},
       .least_output_scale = LeastSumScale},
      {.name = "product that wraps",
       .codes = {OpCode::kMul},
       .least_output_scale = LeastProductScale},
      {.name = "flat softmax", .codes = {OpCode::kSoftmax}, .repair = AvoidFlatSoftmax},
  };
}

}  // namespace

void CopyOperand(GraphEditor& editor, int32_t id, int operand) {
  const int32_t input = editor.node(id).inputs[operand];
  const Tensor shared = editor.tensor(input);
  if (shared.shape.empty()) return;
  std::vector<int32_t> order(shared.shape.size());
  std::iota(order.begin(), order.end(), 0);
  const Shape rank = {static_cast<int32_t>(order.size())};
  const int32_t axes =
      AddTensor(editor.graph(), ConstantTensor(shared.name + "/order", DType::kInt32, rank, order));
  const int32_t copy = AddTensor(
      editor.graph(), TensorLike(shared, shared.name + "/copy", shared.type, shared.quant));
  editor.InsertBefore(id, {.code = OpCode::kTranspose,
                           .version = order.size() > 5   ? 6
                                      : order.size() > 4 ? 4
                                                         : 1,
                           .inputs = {input, axes},
                           .outputs = {copy}});
  editor.SetInput(id, operand, copy);
}

KernelFaults MicroFaults() {
  static const std::vector<KernelFault> faults = CommonFaults();
  return faults;
}

KernelFaults LiteRtFaults() {
  static const std::vector<KernelFault> faults = [] {
    std::vector<KernelFault> all = CommonFaults();
    all.push_back({.name = "SUM read as uint8",
                   .codes = {OpCode::kSum},
                   .rules_out_int16 = true,
                   .repair = SumInUint8});
    all.push_back({.name = "overwritten alias",
                   .codes = {std::begin(kWritingInPlace), std::end(kWritingInPlace)},
                   .repair = CopyBeforeOverwriting});
    return all;
  }();
  return faults;
}

void RepairKernelFaults(KernelFaults faults, const RepairOptions& options, Model& quantized) {
  for (Subgraph& graph : quantized.subgraphs) {
    for (const KernelFault& fault : faults) {
      if (fault.repair_graph != nullptr) fault.repair_graph(graph, options);
    }
    GraphEditor editor(graph);
    for (const int32_t id : editor.Nodes()) {
      for (const KernelFault& fault : faults) {
        if (fault.repair != nullptr && !editor.erased(id) && fault.Concerns(editor.node(id)))
          fault.repair(editor, id, options);
      }
    }
  }
}

}  // namespace tflq
