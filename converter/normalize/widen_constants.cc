#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/constants.h"
#include "graph/edit.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

bool IsNarrow(const Tensor& tensor) { return IsQuantized(tensor) || IsNarrowFloat(tensor.type); }

// Gives the float32 values of stored constants. Tensors that shared a buffer go on sharing one.
class FloatCopies {
 public:
  FloatCopies(const Model& model, const Limits& limits)
      : bytes_left_(16 * ConstantBytes(model) + limits.tensor_bytes) {}

  int64_t count() const { return count_; }

  absl::Status Spend(int64_t bytes) {
    if (bytes > bytes_left_) return OverLimit("its constants are too large once they are expanded");
    bytes_left_ -= bytes;
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Of(const Subgraph& graph, const Tensor& stored) {
    const QuantParams& quant = stored.quant;
    const Key key(stored.data.data(), stored.type, stored.shape, quant.scale, quant.zero_point,
                  quant.axis);
    Tensor wide = TensorLike(stored, stored.name, DType::kFloat32);
    const bool shareable = !stored.sparsity && !quant.blocks && !quant.custom;
    if (const auto found = known_.find(key); shareable && found != known_.end()) {
      wide.data = found->second.wide;
    } else {
      TFLQ_RETURN_IF_ERROR(Spend(ByteSize(DType::kFloat32, stored.size())));
      TFLQ_ASSIGN_OR_RETURN(std::vector<float> values, RealValues(graph, stored));
      wide.data = Bytes::Of(std::move(values));
      if (shareable) known_[key] = {stored.data, wide.data};
      ++count_;
    }
    if (stored.type == DType::kInt8 && !quant.scale.empty() && !quant.blocks &&
        std::ranges::min(quant.scale) > 0) {
      wide.trained = {DType::kInt8, {quant.scale, quant.zero_point, quant.axis}};
    }
    return wide;
  }

 private:
  using Key =
      std::tuple<const uint8_t*, DType, Shape, std::vector<float>, std::vector<int64_t>, int32_t>;
  struct Copy {
    // Held so that no other constant takes its address.
    Bytes stored;
    Bytes wide;
  };

  std::map<Key, Copy> known_;
  int64_t bytes_left_;
  int64_t count_ = 0;
};

// What is left of a node's version once its weights are float.
int32_t FloatVersion(const Subgraph& graph, const Node& node) {
  const Attributes& options = node.options;
  switch (node.code) {
    case OpCode::kConv2D: {
      const Shape& data = graph.tensors[node.inputs[0]].shape;
      const Shape& weights = graph.tensors[node.inputs[1]].shape;
      return !data.empty() && !weights.empty() && data.back() != weights.back() ? 6 : 1;
    }
    case OpCode::kDepthwiseConv2D:
      return options.Int("dilation_w_factor", 1) != 1 || options.Int("dilation_h_factor", 1) != 1
                 ? 2
                 : 1;
    case OpCode::kFullyConnected:
      if (node.inputs.size() == 2) return 6;
      return options.Bool("keep_num_dims") ? 5 : 1;
    case OpCode::kTransposeConv:
      if (FusedActivation(node) != Activation::kNone) return 4;
      return node.input(3) != kNoTensor ? 3 : 1;
    case OpCode::kGather:
      return options.Int("batch_dims") != 0 ? 5 : 1;
    default:
      return options.Bool("diagonal_recurrent_tensors") ? 4 : 1;
  }
}

class Widener {
 public:
  Widener(Subgraph& graph, FloatCopies& copies, const RuntimeOptions& options)
      : graph_(graph),
        copies_(copies),
        options_(options),
        editor_(graph),
        retyped_(graph.tensors.size()) {}

  absl::Status Run() {
    for (const int32_t id : editor_.Nodes()) {
      absl::Status status;
      editor_.Edit(id, [&](Node& node) { status = Visit(node); });
      if (!status.ok()) return Annotate(status, Describe(graph_, editor_.node(id)));
    }
    return absl::OkStatus();
  }

 private:
  Tensor& tensor(int32_t index) { return graph_.tensors[index]; }
  bool retyped(int32_t index) const { return index < retyped_.size() && retyped_[index]; }

  absl::Status Visit(Node& node) {
    const OpDef& def = *FindOp(node, options_);
    if (node.code == OpCode::kCustom || node.outputs.empty() || def.flow == Flow::kCall) {
      return absl::OkStatus();
    }
    if (node.code == OpCode::kDensify) return Expand(node);
    const bool float_output = tensor(node.outputs[0]).type == DType::kFloat32;
    if (node.code == OpCode::kDequantize || node.code == OpCode::kCast) {
      return float_output ? WidenConversion(node) : absl::OkStatus();
    }
    if (float_output) return WidenWeights(node);
    return def.flow == Flow::kCopy ? WidenCopy(node, def) : absl::OkStatus();
  }

  // Points `index` to a float32 twin of the constant. A dynamic-range kernel reads bytes as signed
  // and takes no zero point, whatever the tensor says.
  absl::Status Widen(int32_t& index, bool dynamic_range = false) {
    const auto [place, added] = twins_.try_emplace({index, dynamic_range});
    if (added) {
      Tensor stored = tensor(index);
      if (dynamic_range) {
        if (stored.type == DType::kUint8) stored.type = DType::kInt8;
        std::ranges::fill(stored.quant.zero_point, 0);
      }
      TFLQ_ASSIGN_OR_RETURN(Tensor wide, copies_.Of(graph_, stored));
      place->second = AddTensor(graph_, std::move(wide));
    }
    index = place->second;
    return absl::OkStatus();
  }

  // The node stays behind as an identity that nothing reads, unless its output is the graph's.
  absl::Status Expand(Node& node) {
    Tensor dense = tensor(node.inputs[0]);
    const int32_t output = node.outputs[0];
    TFLQ_ENSURE(dense.is_constant() && dense.sparsity && dense.type == tensor(output).type,
                "its input must be a sparse constant of its output's type");
    TFLQ_RETURN_IF_ERROR(copies_.Spend(ByteSize(dense.type, dense.size())));
    TFLQ_ASSIGN_OR_RETURN(dense.data, Densify(dense));
    dense.sparsity.reset();
    if (tensor(output).quant.quantized()) dense.quant = tensor(output).quant;
    TFLQ_ENSURE(dense.shape == tensor(output).shape, "its output must have its input's shape");
    const int32_t constant = AddTensor(graph_, std::move(dense));
    editor_.ReplaceUses(output, constant);
    MakeIdentity(node, constant);
    return absl::OkStatus();
  }

  static void MakeIdentity(Node& node, int32_t input) {
    node.code = OpCode::kCast;
    node.version = 1;
    node.inputs = {input};
    node.options = {};
  }

  absl::Status WidenConversion(Node& node) {
    int32_t input = node.inputs[0];
    const Tensor& from = tensor(input);
    // CAST takes integers as they are.
    const bool real =
        IsNarrowFloat(from.type) || (node.code == OpCode::kDequantize && from.quant.quantized());
    if (from.is_constant() && real) {
      TFLQ_RETURN_IF_ERROR(Widen(input));
    } else if (!retyped(input)) {
      return absl::OkStatus();
    }
    MakeIdentity(node, input);
    return absl::OkStatus();
  }

  absl::Status WidenWeights(Node& node) {
    bool changed = false;
    for (int32_t& input : node.inputs) {
      if (input == kNoTensor || !tensor(input).is_constant()) continue;
      const Tensor& stored = tensor(input);
      if (!IsNarrow(stored) && !(stored.sparsity && stored.type == DType::kFloat32)) continue;
      TFLQ_RETURN_IF_ERROR(Widen(input, IsQuantized(stored)));
      changed = true;
    }
    if (!changed) return absl::OkStatus();
    node.version = FloatVersion(graph_, node);
    if (node.options.Has("asymmetric_quantize_inputs")) {
      node.options.Set("asymmetric_quantize_inputs", int64_t{0});
    }
    return absl::OkStatus();
  }

  // Whether every reader of a computed tensor would do as well with its real values.
  bool OnlyConvertedOrCopied(int32_t index) {
    return !editor_.is_output(index) && std::ranges::all_of(editor_.uses(index), [&](Use use) {
      const Node& reader = editor_.node(use.node);
      if (reader.code == OpCode::kCast) {
        return IsNarrowFloat(tensor(index).type) &&
               tensor(reader.outputs[0]).type == DType::kFloat32;
      }
      return reader.code == OpCode::kDequantize || FindOp(reader, options_)->flow == Flow::kCopy;
    });
  }

  // A lookup in a narrow table, with the DEQUANTIZE after it.
  absl::Status WidenCopy(Node& node, const OpDef& def) {
    const std::vector<int32_t> data = DataInputs(node, def);
    const auto is_stored = [&](int32_t t) {
      return retyped(t) || (tensor(t).is_constant() && IsNarrow(tensor(t)));
    };
    if (std::ranges::none_of(data, is_stored)) return absl::OkStatus();
    if (!std::ranges::all_of(data, is_stored) ||
        !std::ranges::all_of(node.outputs, [&](int32_t t) { return OnlyConvertedOrCopied(t); })) {
      return Unsupported("it computes in ", TypeName(tensor(node.outputs[0]).type),
                         "; start from the float32 model");
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoTensor || !HasInput(def.data_inputs, i)) continue;
      if (!retyped(node.inputs[i])) TFLQ_RETURN_IF_ERROR(Widen(node.inputs[i]));
    }
    for (const int32_t output : node.outputs) {
      tensor(output).type = DType::kFloat32;
      tensor(output).quant = {};
      retyped_[output] = true;
    }
    if (node.code == OpCode::kGather) node.version = FloatVersion(graph_, node);
    return absl::OkStatus();
  }

  Subgraph& graph_;
  FloatCopies& copies_;
  const RuntimeOptions& options_;
  GraphEditor editor_;
  // Computed tensors that were narrow and are float32 now.
  std::vector<bool> retyped_;
  std::map<std::pair<int32_t, bool>, int32_t> twins_;
};

}  // namespace

RewriteCount WidenConstants(Model& model, RewriteContext& context) {
  const RuntimeOptions& options = context.runtime;
  TFLQ_RETURN_IF_ERROR(RefuseIntegerModel(model, options));
  FloatCopies copies(model, options.limits);
  for (Subgraph& graph : model.subgraphs) {
    TFLQ_RETURN_IF_ERROR(Widener(graph, copies, options).Run());
    // The runtime ignores parameters on float tensors, and later passes must too.
    for (Tensor& tensor : graph.tensors) {
      if (tensor.type == DType::kFloat32) tensor.quant = {};
    }
  }
  TFLQ_RETURN_IF_ERROR(RefuseMistypedLayers(model, options));
  return copies.count();
}

}  // namespace tflq
