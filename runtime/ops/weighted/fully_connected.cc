#include <limits>

#include "runtime/ops/weighted/layer.h"
#include "runtime/ops/weighted/ops.h"
#include "runtime/ops/weighted/traits.h"

namespace tflq {
namespace {

constexpr char kQuantSpec[] = "its quant_spec asks for a special quantized kernel";

bool HasQuantSpec(const Node& node) { return !node.options.Ints("quant_spec").empty(); }

absl::StatusOr<Kernel> PrepareDense(PrepareContext& context) {
  const TensorView &input = context.input(0), &weights = context.input(1);
  if (context.options().Int("weights_format") != 0) {
    return Unsupported("shuffled weights are not supported; start from the float model");
  }
  if (HasQuantSpec(context.node()) && weights.type != DType::kFloat32)
    return Unsupported(kQuantSpec, "; start from the float model");
  TFLQ_ENSURE(weights.rank() == 2 && weights.dim(1) > 0, "needs weights of rank 2, not ",
              ShapeText(weights.shape));
  const int32_t units = weights.dim(0), depth = weights.dim(1);
  const bool keeps_rank = context.options().Bool("keep_num_dims");
  TFLQ_ENSURE(keeps_rank ? input.rank() > 0 && input.dim(-1) == depth : input.size() % depth == 0,
              "weights of shape ", ShapeText(weights.shape), " do not fit an input of shape ",
              ShapeText(input.shape));
  TFLQ_ENSURE(input.size() / depth <= std::numeric_limits<int32_t>::max(), "has too many rows");
  TFLQ_RETURN_IF_ERROR(CheckBiasTypeIsNamed(context));
  const auto rows = static_cast<int32_t>(input.size() / depth);
  Shape output = keeps_rank ? input.shape : Shape{rows, units};
  output.back() = units;

  const bool asymmetric = context.options().Bool(kAsymmetric) || weights.quant().blocks;
  const bool exact = context.runtime().rounding == Runtime::kLiteRt;
  return PrepareLayer(context, output,
                      {.shape = DenseShape(rows, depth, units),
                       .dynamic = {depth, asymmetric},
                       .rounds_scale_product = !exact && !weights.quant().per_channel(),
                       .rescales_exactly = exact,
                       .weights_have_zero_point = true,
                       .may_skip_rows = true});
}

std::string DenseObstacle(const Subgraph& graph, const Node& node, Support form, Runtime) {
  if (HasQuantSpec(node) && form != kFloat) return kQuantSpec;
  // Integer kernels take weights that are computed as int8 data.
  if (form == kInt8 || form == kInt16) return ComputedBias(graph, node);
  return ComputedOperand(graph, node);
}

void AdjustDenseOptions(const Subgraph& graph, Node& node) {
  if (node.options.table().empty()) node.options = Attributes("FullyConnectedOptions");
  NameBiasType(graph, node);
  node.options.Set(kAsymmetric, int64_t{FormOf(graph, node).dynamic});
}

int DenseVersion(const Subgraph& graph, const Node& node) {
  const LayerForm form = FormOf(graph, node);
  return HighestVersion({{form.dynamic, 3},
                         {form.int8, 4},
                         {node.options.Bool("keep_num_dims"), 5},
                         {node.inputs.size() == 2, 6},
                         {form.int16, 7},
                         {graph.tensors[node.inputs[1]].sparsity.has_value(), 8},
                         {form.dynamic && node.options.Bool(kAsymmetric), 9},
                         {form.int4, 10},
                         {form.names_bias_type, 11},
                         {form.dynamic && form.per_channel, 12},
                         {form.int16 && form.int4, 13},
                         {form.int2, 14}});
}

}  // namespace

void AddFullyConnected(OpList& ops) {
  ops.push_back({.code = OpCode::kFullyConnected,
                 .min_inputs = 2,
                 .max_inputs = 3,
                 .prepare = PrepareDense,
                 .obstacle = DenseObstacle,
                 .weights = {WeightLayout::kDense, 1, 0, 2},
                 .adjust_options = AdjustDenseOptions,
                 .flow = Flow::kDotProduct,
                 .version = DenseVersion});
}

}  // namespace tflq
