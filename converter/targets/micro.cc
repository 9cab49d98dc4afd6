#include "converter/targets/micro.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "converter/core/roles.h"
#include "converter/targets/kernel_support.h"
#include "runtime/registry.h"
#include "runtime/session.h"

namespace tflq {
namespace {

using enum OpCode;

// The input whose type selects the kernel.
const Tensor* MainInput(const Subgraph& graph, const Node& node, const OpDef& def) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (HasInput(def.data_inputs, i) && node.inputs[i] != kNoTensor) {
      return &graph.tensors[node.inputs[i]];
    }
  }
  const int32_t other = node.input(std::max(def.weights.input, 0));
  return other == kNoTensor ? nullptr : &graph.tensors[other];
}

std::string OutputProblem(const Node& node, DType from, DType to) {
  bool runs = true;
  if (node.code == kCast) runs = (TypeBit(to) & kMicroKernels.OtherTypesOf(kCast)) != 0;
  if (node.code == kShape || node.code == kArgMax || node.code == kArgMin)
    runs = to == DType::kInt32;
  if (node.code == kQuantize && (from == DType::kUint8 || to == DType::kUint8)) {
    runs = from == DType::kInt8 || to == DType::kInt8;
  }
  return runs ? ""
              : Cat("TFLite Micro has no ", OpName(node), " from ", TypeName(from), " to ",
                    TypeName(to));
}

// Finds the first tensor whose shape is not the file's.
class ShapeWatcher : public Observer {
 public:
  void OnTensor(int32_t, int32_t, const TensorView& view) override {
    if (!problem_.empty() || view.size() == view.tensor->size()) return;
    problem_ = Cat("tensor '", view.tensor->name, "' is ", ShapeText(view.tensor->shape),
                   " in the file but ", ShapeText(view.shape), " when the model runs");
  }
  const std::string& problem() const { return problem_; }

 private:
  std::string problem_;
};

// TFLite Micro plans its memory from the shapes in the file, so those must be the real ones.
absl::Status CheckStaticShapes(const Model& model, const RuntimeOptions& options) {
  constexpr std::string_view kWayOut =
      ", and TFLite Micro needs fixed shapes; export the model with them, or use " TFLQ_OPTION(
          target) " litert";
  const Entry entry = Entries(model).front();
  std::vector<Array> zeros;
  for (const NamedTensor& input : entry.inputs) {
    const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[input.tensor];
    TFLQ_RETURN_IF_ERROR(CheckShape(tensor.type, tensor.shape, options.limits));
    zeros.emplace_back().Reset(tensor.type, tensor.shape);
  }
  TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(model, options));
  Session session(program);
  ShapeWatcher watcher;
  session.SetObserver(&watcher);
  // Zeros are not valid for every model, and the shapes up to a failure still count.
  session.Run(entry, zeros).IgnoreError();
  return watcher.problem().empty() ? absl::OkStatus() : Unsupported(watcher.problem(), kWayOut);
}

// In a mode that the target lacks, every operator falls back to float.
bool QuantizesNothing(const Model& model, const RuntimeOptions& options) {
  bool has_weights = false;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      if (tensor.quant.quantized()) return false;
    }
    for (const Node& node : graph.nodes) {
      has_weights |= WeightsOf(graph, node, *FindOp(node, options)) != nullptr;
    }
  }
  return has_weights;
}

}  // namespace

std::string MicroProblem(const Subgraph& graph, const Node& node, const OpDef& def) {
  const uint32_t forms = kMicroKernels.FormsOf(def);
  const uint32_t other_types = kMicroKernels.OtherTypesOf(node.code);
  if (forms == kNone && other_types == 0) return Cat("TFLite Micro has no ", OpName(node));
  const Tensor* input = MainInput(graph, node, def);
  if (input == nullptr || node.outputs.empty() || IsPlumbing(def)) return "";
  const Support form = input->type == DType::kFloat32 ? kFloat
                       : input->type == DType::kInt8  ? kInt8
                       : input->type == DType::kInt16 ? kInt16
                                                      : kNone;
  if ((forms & form) == 0 && (other_types & TypeBit(input->type)) == 0) {
    return Cat("TFLite Micro has no ", OpName(node), " for ", TypeName(input->type));
  }
  if (node.code == kDequantize && (input->quant.per_channel() || input->quant.blocks)) {
    return "TFLite Micro dequantizes with one scale for the whole tensor";
  }
  // Quantized nodes were asked about while they were float; weights only stand in the way of those.
  if (!input->quant.quantized() && def.weights.input < 0) {
    std::string obstacle = BrokenLimit(Runtime::kMicro, graph, node, def, kFloat);
    if (!obstacle.empty()) return obstacle;
  }
  return OutputProblem(node, input->type, graph.tensors[node.outputs[0]].type);
}

absl::Status CheckForMicro(const Model& quantized, const RuntimeOptions& options,
                           bool (*runs_on_cpu)(const Subgraph&, const Node&)) {
  TFLQ_RETURN_IF_ERROR(CheckOps(quantized, options));
  const std::vector<Entry> entries = Entries(quantized);
  if (entries.size() != 1 || entries[0].subgraph != 0) {
    return Unsupported(
        "TFLite Micro runs only a model's first subgraph; export each signature as a model of its "
        "own, or use " TFLQ_OPTION(target) " litert");
  }
  for (const Subgraph& graph : quantized.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (!runs_on_cpu(graph, node)) continue;
      const std::string problem = MicroProblem(graph, node, *FindOp(node, options));
      if (problem.empty()) continue;
      return Unsupported(
          Describe(graph, node), ": ", problem,
          "; change that operator in the source model, or use " TFLQ_OPTION(target) " litert");
    }
  }
  if (QuantizesNothing(quantized, options)) {
    return Unsupported(
        "no operator was quantized: TFLite Micro has no float16 or dynamic-range kernels, and "
        "dequantizes with one scale; use " TFLQ_OPTION(mode) " int8, or " TFLQ_OPTION(
            mode) " weight-only with " TFLQ_OPTION(per_tensor));
  }
  return CheckStaticShapes(quantized, options);
}

std::string ResolverCall(const Node& node) {
  if (node.custom_name == "TFLite_Detection_PostProcess") return "AddDetectionPostprocess";
  if (node.code == kCustom) return Cat("AddCustom(\"", node.custom_name, "\")");
  if (node.code == kBatchMatmul) return "AddBatchMatMul";
  if (node.code == kCumsum) return "AddCumSum";
  if (node.code == kPadV2) return "AddPadV2";
  std::string call = "Add";
  const std::vector<std::string> words = absl::StrSplit(OpCodeName(node.code), '_');
  for (const std::string& word : words) {
    call += word == "2D" || word == "LSTM" ? word : word[0] + absl::AsciiStrToLower(word.substr(1));
  }
  return call;
}

}  // namespace tflq
