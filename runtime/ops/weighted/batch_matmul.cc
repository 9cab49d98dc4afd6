#include <algorithm>
#include <limits>

#include "runtime/ops/weighted/layer.h"
#include "runtime/ops/weighted/operands.h"
#include "runtime/ops/weighted/ops.h"
#include "runtime/ops/weighted/traits.h"

namespace tflq {
namespace {

// Products of [rows, depth] and [depth, units] matrices. The batch shapes have the same rank.
struct Products {
  Shape left_batch;
  Shape right_batch;
  Shape batch;
  int32_t rows = 0;
  int32_t depth = 0;
  int32_t units = 0;
  bool left_transposed = false;
};

Shape BatchShape(const TensorView& matrices, int rank) {
  Shape batch(rank - matrices.rank(), 1);
  batch.insert(batch.end(), matrices.shape.begin(), matrices.shape.end() - 2);
  return batch;
}

absl::StatusOr<Products> MatchShapes(const TensorView& left, const TensorView& right, bool adj_x,
                                     bool adj_y) {
  const auto mismatch = [&] {
    return Invalid("cannot multiply shapes ", ShapeText(left.shape), " and ",
                   ShapeText(right.shape));
  };
  if (left.rank() < 2 || right.rank() < 2) return mismatch();
  const int rank = std::max(left.rank(), right.rank());
  Products products = {.left_batch = BatchShape(left, rank),
                       .right_batch = BatchShape(right, rank),
                       .rows = left.dim(adj_x ? -1 : -2),
                       .depth = left.dim(adj_x ? -2 : -1),
                       .units = right.dim(adj_y ? -2 : -1),
                       .left_transposed = adj_x};
  if (right.dim(adj_y ? -1 : -2) != products.depth) return mismatch();
  for (int axis = 0; axis < rank - 2; ++axis) {
    const int32_t a = products.left_batch[axis], b = products.right_batch[axis];
    if (a != b && a != 1 && b != 1) return mismatch();
    products.batch.push_back(a == 1 ? b : a);
  }
  return products;
}

// Which of an operand's matrices goes into a product.
int64_t SourceMatrix(const Shape& operand, const Shape& batch, int64_t product) {
  int64_t matrix = 0, stride = 1;
  for (size_t axis = batch.size(); axis-- > 0;) {
    if (operand[axis] > 1) matrix += product % batch[axis] * stride;
    product /= batch[axis];
    stride *= operand[axis];
  }
  return matrix;
}

// The left operand, as [rows, depth] matrices.
const uint8_t* LeftMatrices(const RunContext& run, const Products& products) {
  const TensorView& left = run.input(0);
  if (!products.left_transposed) return left.As<const uint8_t>();
  auto* transposed = run.Scratch<uint8_t>(left.bytes(), 2);
  const auto transpose = [&]<typename T>(const T* from) {
    const int64_t rows = products.rows, depth = products.depth;
    T* to = reinterpret_cast<T*>(transposed);
    for (const T* end = from + left.size(); from != end; from += rows * depth) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t k = 0; k < depth; ++k) *to++ = from[k * rows + row];
      }
    }
  };
  if (left.type == DType::kFloat32) transpose(left.As<const float>());
  if (left.type == DType::kInt16) transpose(left.As<const int16_t>());
  if (TypeBits(left.type) == 8) transpose(left.As<const uint8_t>());
  return transposed;
}

void MultiplyEach(const RunContext& run, const PreparedLayer& layer, const Products& products) {
  const uint8_t* left = LeftMatrices(run, products);
  const PreparedLayer::Instance instance = layer.Instantiate(run);
  const int64_t count = NumElements(products.batch);
  const int64_t left_bytes = run.input(0).bytes() / NumElements(products.left_batch);
  const int64_t right_bytes = int64_t{products.depth} * products.units * layer.weight_bytes();
  const int64_t output_bytes = run.output().bytes() / count;
  int64_t packed = -1;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t right = SourceMatrix(products.right_batch, products.batch, i);
    if (right != packed) {
      instance.convolution->SetWeights(instance.weights.data() + right * right_bytes);
      packed = right;
    }
    layer.Apply(run, *instance.convolution,
                left + SourceMatrix(products.left_batch, products.batch, i) * left_bytes,
                run.output().As<uint8_t>() + i * output_bytes);
  }
}

absl::StatusOr<Kernel> PrepareBatchMatmul(PrepareContext& context) {
  const bool adj_y = context.options().Bool("adj_y");
  TFLQ_ASSIGN_OR_RETURN(
      const Products products,
      MatchShapes(context.input(0), context.input(1), context.options().Bool("adj_x"), adj_y));
  Shape output = products.batch;
  output.insert(output.end(), {products.rows, products.units});
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, output));
  if (NumElements(output) == 0) return NothingToCompute();

  // With one matrix on the right, all those on the left make one product.
  const int64_t all_rows = NumElements(output) / products.units;
  const bool single =
      NumElements(products.right_batch) == 1 && all_rows <= std::numeric_limits<int32_t>::max();
  const int32_t rows = single ? static_cast<int32_t>(all_rows) : products.rows;
  LayerRules rules = {.shape = DenseShape(rows, products.depth, products.units),
                      .channel_axis = -1,
                      .dynamic = {products.depth, context.options().Bool(kAsymmetric)},
                      .rounds_scale_product = true,
                      .weights_have_zero_point = context.input(0).type == DType::kInt8,
                      .weights_may_be_int16 = true};
  if (!adj_y) rules.shape.strides = {.out = 1, .in = products.units};
  TFLQ_ASSIGN_OR_RETURN(auto layer,
                        PreparedLayer::Prepare(context, Attributes(), std::move(rules)));
  return [layer, products, single](const RunContext& run) {
    if (single) {
      layer->Run(run, LeftMatrices(run, products), run.output().data);
    } else {
      MultiplyEach(run, *layer, products);
    }
    return absl::OkStatus();
  };
}

std::string BatchMatmulObstacle(const Subgraph& graph, const Node& node, Support form, Runtime) {
  if (graph.tensors[node.outputs[0]].shape.size() > 5) return "its operands have more than 5 axes";
  return (form & kDynamic) != 0 ? ComputedOperand(graph, node) : "";
}

void AdjustBatchMatmulOptions(const Subgraph& graph, Node& node) {
  if (node.options.table().empty()) node.options = Attributes("BatchMatMulOptions");
  node.options.Set(kAsymmetric, int64_t{FormOf(graph, node).dynamic});
}

int BatchMatmulVersion(const Subgraph& graph, const Node& node) {
  const LayerForm form = FormOf(graph, node);
  return HighestVersion(
      {{form.int8, 2}, {form.int16, 3}, {form.dynamic && node.options.Bool(kAsymmetric), 4}});
}

}  // namespace

void AddBatchMatmul(OpList& ops) {
  ops.push_back({.code = OpCode::kBatchMatmul,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .prepare = PrepareBatchMatmul,
                 .obstacle = BatchMatmulObstacle,
                 .weights = {WeightLayout::kMatrix, 1},
                 .adjust_options = AdjustBatchMatmulOptions,
                 .flow = Flow::kDotProduct,
                 .version = BatchMatmulVersion});
}

}  // namespace tflq
