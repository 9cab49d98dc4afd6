#include <algorithm>
#include <cstring>

#include "runtime/ops/movement/movement.h"

namespace tflq::movement {
namespace {

// Turns each tuple of `depth` indices into the number of the slice that it names, where the
// indices run along `extents`.
absl::StatusOr<std::span<int64_t>> SliceNumbers(const RunContext& context,
                                                const TensorView& indices,
                                                std::span<const int32_t> extents) {
  const std::span<int64_t> values = Widen(context, indices);
  const size_t count = values.size() / extents.size();
  const int64_t* index = values.data();
  for (size_t i = 0; i < count; ++i) {
    int64_t number = 0;
    for (const int32_t extent : extents) {
      TFLQ_ENSURE(*index >= 0 && *index < extent, "index ", *index, " in '", indices.tensor->name,
                  "' is outside an axis of ", extent, " entries");
      // Wraps only among the extents of an empty tensor, which nothing reads.
      number = static_cast<int64_t>(static_cast<uint64_t>(number) * extent + *index++);
    }
    values[i] = number;
  }
  return values.first(count);
}

absl::Status Gather(const RunContext& context, int batch_axes, int axis) {
  const TensorView& input = context.input(0);
  if (context.output().size() == 0) return absl::OkStatus();
  TFLQ_ASSIGN_OR_RETURN(
      const std::span<int64_t> indices,
      SliceNumbers(context, context.input(1), std::span(input.shape).subspan(axis, 1)));
  const int64_t batches = Product(input.shape, 0, batch_axes);
  const int64_t tables = Product(input.shape, batch_axes, axis);
  const int64_t count = std::ssize(indices) / batches;
  const int64_t block = ByteSize(input.type, Product(input.shape, axis + 1, input.rank()));
  const uint8_t* from = input.As<uint8_t>();
  uint8_t* to = context.output().As<uint8_t>();
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t i = 0; i < tables; ++i, from += input.dim(axis) * block, to += count * block) {
      GatherBlocks(from, indices.subspan(batch * count, count), to, block);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareGather(PrepareContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& indices = context.input(1);
  TFLQ_RETURN_IF_ERROR(ElementWidth(context).status());
  TFLQ_RETURN_IF_ERROR(CheckIndexType(indices));
  TFLQ_ASSIGN_OR_RETURN(const int axis, ResolveAxis(context.options().Int("axis"), input.rank()));
  int64_t batch_axes = context.options().Int("batch_dims");
  if (batch_axes < 0) batch_axes += indices.rank();
  TFLQ_ENSURE(
      batch_axes >= 0 && batch_axes <= std::min(axis, indices.rank()) &&
          std::equal(input.shape.begin(), input.shape.begin() + batch_axes, indices.shape.begin()),
      ShapeText(input.shape), " and ", ShapeText(indices.shape), " do not share ", batch_axes,
      " batch axes before axis ", axis);
  Shape shape = input.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin() + batch_axes,
               indices.shape.end());
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, std::move(shape)));
  return [=](const RunContext& run) { return Gather(run, static_cast<int>(batch_axes), axis); };
}

// The shape of the slices of `whole` that a tensor of index tuples names.
absl::StatusOr<Shape> SlicesShape(const TensorView& indices, const Shape& whole) {
  TFLQ_RETURN_IF_ERROR(CheckIndexType(indices));
  TFLQ_ENSURE(indices.rank() >= 1 && indices.dim(-1) >= 1 && indices.dim(-1) <= std::ssize(whole),
              "indices of ", ShapeText(indices.shape), " do not suit ", ShapeText(whole));
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), whole.begin() + indices.dim(-1), whole.end());
  return shape;
}

absl::Status GatherNd(const RunContext& context) {
  const TensorView& input = context.input(0);
  if (context.output().size() == 0) return absl::OkStatus();
  const int depth = context.input(1).dim(-1);
  TFLQ_ASSIGN_OR_RETURN(
      const std::span<int64_t> slices,
      SliceNumbers(context, context.input(1), std::span(input.shape).first(depth)));
  GatherBlocks(input.As<uint8_t>(), slices, context.output().As<uint8_t>(),
               ByteSize(input.type, Product(input.shape, depth, input.rank())));
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareGatherNd(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(ElementWidth(context).status());
  TFLQ_ASSIGN_OR_RETURN(Shape shape, SlicesShape(context.input(1), context.input(0).shape));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, std::move(shape)));
  return GatherNd;
}

// Integers are added as unsigned ones, which wrap as the runtime's do.
template <typename T, typename Combine = std::plus<T>>
absl::Status ScatterNd(const RunContext& context) {
  const TensorView& output = context.output();
  std::ranges::fill(output.Span<T>(), T{0});
  if (context.input(1).size() == 0) return absl::OkStatus();
  const int depth = context.input(0).dim(-1);
  TFLQ_ASSIGN_OR_RETURN(
      const std::span<int64_t> slices,
      SliceNumbers(context, context.input(0), std::span(output.shape).first(depth)));
  const int64_t size = Product(output.shape, depth, output.rank());
  const T* update = context.input(1).As<T>();
  for (const int64_t slice : slices) {
    T* target = output.As<T>() + slice * size;
    std::transform(target, target + size, update, target, Combine());
    update += size;
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareScatterNd(PrepareContext& context) {
  TFLQ_RETURN_IF_ERROR(ElementWidth(context, Inputs(1)).status());
  TFLQ_ASSIGN_OR_RETURN(const Shape shape, Int32s(context, 2, "shape"));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  TFLQ_ASSIGN_OR_RETURN(const Shape updates, SlicesShape(context.input(0), shape));
  TFLQ_ENSURE(context.input(1).shape == updates, "the updates must be ", ShapeText(updates));
  switch (context.output().type) {
    case DType::kFloat32:
      return ScatterNd<float>;
    case DType::kBool:
      return ScatterNd<uint8_t, std::bit_or<uint8_t>>;
    case DType::kInt8:
    case DType::kUint8:
      return ScatterNd<uint8_t>;
    case DType::kInt32:
      return ScatterNd<uint32_t>;
    case DType::kInt64:
      return ScatterNd<uint64_t>;
    default:
      return Unsupported("the runtime cannot run it on ", TypeName(context.output().type),
                         " tensors");
  }
}

std::string ScatterNdObstacle(const Subgraph& graph, const Node& node, Support form, Runtime) {
  const Tensor& indices = graph.tensors[node.inputs[0]];
  if (form == kFloat || indices.shape.empty() || indices.shape.back() < 1) return "";
  const size_t tuple = ByteSize(indices.type, indices.shape.back());
  std::vector<std::string_view> tuples;
  for (size_t at = 0; tuple > 0 && at + tuple <= indices.data.size(); at += tuple) {
    tuples.emplace_back(reinterpret_cast<const char*>(indices.data.data()) + at, tuple);
  }
  std::ranges::sort(tuples);
  if (std::ranges::adjacent_find(tuples) == tuples.end()) return "";
  return "its indices repeat, and the runtime's int8 sums wrap around";
}

absl::StatusOr<Kernel> PrepareSparseToDense(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, Inputs(2, 3)));
  const TensorView& indices = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckIndexType(indices));
  TFLQ_RETURN_IF_ERROR(CheckSingleValue(context.input(3), "default value"));
  TFLQ_ENSURE(indices.rank() <= 2, "the indices must have rank 2 at most");
  const int depth = indices.rank() == 2 ? indices.dim(1) : 1;
  TFLQ_ENSURE(depth >= 1, "the output must not be a scalar");
  TFLQ_ASSIGN_OR_RETURN(const Shape shape, Int32s(context, 1, "shape", depth));
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  const int step = context.input(2).rank() == 0 ? 0 : width;
  TFLQ_ENSURE(step == 0 || context.input(2).size() == indices.size() / depth,
              "it needs one value, or one for each index");
  return [width, step,
          background = Moves(width).FillAll(3, shape)](const RunContext& run) -> absl::Status {
    TFLQ_RETURN_IF_ERROR(background(run));
    TFLQ_ASSIGN_OR_RETURN(const std::span<int64_t> places,
                          SliceNumbers(run, run.input(0), run.output().shape));
    for (size_t i = 0; i < places.size(); ++i) {
      std::memcpy(run.output().As<uint8_t>() + places[i] * width,
                  run.input(2).As<uint8_t>() + i * step, width);
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareOneHot(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const int width, ElementWidth(context, Inputs(2, 3)));
  const TensorView& indices = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckIndexType(indices));
  TFLQ_RETURN_IF_ERROR(CheckSingleValue(context.input(2), "on value"));
  TFLQ_RETURN_IF_ERROR(CheckSingleValue(context.input(3), "off value"));
  TFLQ_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(context.options().Int("axis"), indices.rank() + 1));
  TFLQ_ASSIGN_OR_RETURN(const Shape depth, Int32s(context, 1, "depth", 1));
  Shape shape = indices.shape;
  shape.insert(shape.begin() + axis, depth[0]);
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, shape));
  return [width, classes = depth[0], inner = Product(indices.shape, axis, indices.rank()),
          background = Moves(width).FillAll(3, shape)](const RunContext& run) {
    TFLQ_RETURN_IF_ERROR(background(run));
    const std::span<const int64_t> hot = Widen(run, run.input(0));
    for (int64_t i = 0; i < std::ssize(hot); ++i) {
      if (hot[i] < 0 || hot[i] >= classes) continue;
      const int64_t place = (i / inner * classes + hot[i]) * inner + i % inner;
      std::memcpy(run.output().As<uint8_t>() + place * width, run.input(2).data, width);
    }
    return absl::OkStatus();
  };
}

}  // namespace

void AddIndexOps(OpList& ops) {
  AddCopying(ops, {.code = OpCode::kGather,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareGather,
                   .versions = {2, 4}});
  AddCopying(ops, {.code = OpCode::kGatherNd,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .prepare = PrepareGatherNd,
                   .versions = {1, 3}});
  // The runtime starts from a stored 0 and adds stored values.
  ops.push_back({.code = OpCode::kScatterNd,
                 .min_inputs = 3,
                 .max_inputs = 3,
                 .prepare = PrepareScatterNd,
                 .obstacle = ScatterNdObstacle,
                 .data_inputs = Inputs(1),
                 .scale_rule = ScaleRule::kSame,
                 .symmetric = true});
  AddCopying(ops, {.code = OpCode::kSparseToDense,
                   .min_inputs = 4,
                   .max_inputs = 4,
                   .prepare = PrepareSparseToDense,
                   .data_inputs = Inputs(2, 3),
                   .versions = {3, 1}});
  AddCopying(ops, {.code = OpCode::kOneHot,
                   .min_inputs = 4,
                   .max_inputs = 4,
                   .prepare = PrepareOneHot,
                   .data_inputs = Inputs(2, 3)});
}

}  // namespace tflq::movement
