#include <cstring>

#include "graph/constants.h"
#include "runtime/ops/weighted/operands.h"
#include "runtime/ops/weighted/ops.h"
#include "runtime/ops/weighted/traits.h"

namespace tflq {
namespace {

// LiteRT reads each row of a narrow table from the start of a byte, though none is padded.
constexpr char kOddRows[] = "an int4 table needs rows of even length";

bool HasOddRows(const Shape& table) {
  return !table.empty() && NumElements(std::span(table).subspan(1)) % 2 != 0;
}

// Copies rows from `expanded`, or else from the table, whose values it dequantizes where it must.
absl::Status LookUp(const RunContext& run, const Bytes& expanded, const Bytes& block_scales) {
  const TensorView &table = run.input(1), &output = run.output();
  const int64_t width = NumElements(std::span(table.shape).subspan(1));
  const int64_t row_bytes = ByteSize(output.type, width);
  const uint8_t* rows = expanded.empty() ? table.As<const uint8_t>() : expanded.data();
  auto* to = output.As<uint8_t>();
  for (const int32_t row : run.input(0).Span<const int32_t>()) {
    TFLQ_ENSURE(row >= 0 && row < table.dim(0), "index ", row, " is outside a table of ",
                table.dim(0), " rows");
    if (width == 0) continue;
    if (table.type == output.type || !expanded.empty()) {
      std::memcpy(to, rows + row * row_bytes, row_bytes);
    } else {
      DequantizeWeights(table, block_scales.As<uint16_t>(), row * width,
                        {reinterpret_cast<float*>(to), static_cast<size_t>(width)});
    }
    to += row_bytes;
  }
  return absl::OkStatus();
}

// The real values of a table in a rare form; nothing for one that LookUp reads in place.
absl::StatusOr<Bytes> ExpandTable(const PrepareContext& context) {
  const TensorView& table = context.input(1);
  const DType output = context.output().type;
  if (!table.tensor->sparsity && !table.quant().blocks) {
    if (table.type == output && TypeBits(output) >= 8) return Bytes();
    if (output == DType::kFloat32 &&
        (table.type == DType::kInt8 || table.type == DType::kInt4 || table.type == DType::kInt2)) {
      TFLQ_RETURN_IF_ERROR(CheckWeightScales(table, 0));
      return Bytes();
    }
  }
  if (output != DType::kFloat32 || !table.tensor->is_constant()) {
    return Unsupported("a table of ", TypeName(table.type), " cannot give ", TypeName(output));
  }
  TFLQ_ASSIGN_OR_RETURN(std::vector<float> values, RealValues(context.graph(), *table.tensor));
  return Bytes::Of(std::move(values));
}

absl::StatusOr<Kernel> PrepareLookup(PrepareContext& context) {
  const TensorView &indices = context.input(0), &table = context.input(1);
  TFLQ_ENSURE(indices.type == DType::kInt32 && indices.rank() == 1,
              "needs a list of int32 indices, not ", TypeName(indices.type), " ",
              ShapeText(indices.shape));
  TFLQ_ENSURE(table.rank() >= 2, "needs a table of rank 2 or more, not ", ShapeText(table.shape));
  TFLQ_ENSURE(table.type != DType::kInt4 || !HasOddRows(table.shape), kOddRows);
  TFLQ_ENSURE(context.runtime().rounding != Runtime::kMicro || !table.quant().per_channel(),
              "TFLite Micro has one scale for a whole table");
  Shape output = table.shape;
  output[0] = indices.dim(0);
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, std::move(output)));
  Bytes expanded, block_scales;
  if (context.output().type == DType::kFloat32 && HasPlainBlocks(context.graph(), *table.tensor)) {
    block_scales = context.graph().tensors[table.quant().blocks->scales].data;
  } else {
    TFLQ_ASSIGN_OR_RETURN(expanded, ExpandTable(context));
  }
  return [=](const RunContext& run) { return LookUp(run, expanded, block_scales); };
}

std::string LookupObstacle(const Subgraph& graph, const Node& node, Support form, Runtime) {
  if (HasInt4Beside(form, kInt8)) return "an int4 table can only give float values";
  if ((form & kInt4) != 0 && HasOddRows(graph.tensors[node.inputs[1]].shape)) return kOddRows;
  return (form & kInt8) == 0 ? ComputedOperand(graph, node) : "";
}

int LookupVersion(const Subgraph& graph, const Node& node) {
  const LayerForm form = FormOf(graph, node);
  return HighestVersion({{form.int4 || form.per_channel, 4}, {form.int2, 5}});
}

}  // namespace

void AddEmbeddingLookup(OpList& ops) {
  // With an integer output the table is data, whose rows are copied.
  ops.push_back({.code = OpCode::kEmbeddingLookup,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .prepare = PrepareLookup,
                 .obstacle = LookupObstacle,
                 .data_inputs = Inputs(1),
                 .weights = {WeightLayout::kTable, 1, 0},
                 .scale_rule = ScaleRule::kSame,
                 .flow = Flow::kCopy,
                 .version = LookupVersion});
}

}  // namespace tflq
