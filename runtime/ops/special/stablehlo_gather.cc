// STABLEHLO_GATHER and STABLEHLO_SCATTER. Both pair each element of a tensor of slices (the result,
// or the updates) with one element of the operand.

#include <algorithm>
#include <cstring>

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/combine.h"
#include "runtime/ops/special/indexing.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

struct SliceAxes {
  // The slices' axes that run within one slice, and the operand's axes that they run along.
  Index window, operand_window;
  // The slices' other axes, and the indices' axes that they run along.
  Index batch, indices_batch;
  // The indices' axis that holds a start, and the operand's axis for each of its coordinates.
  int64_t vector_axis = 0;
  Index start;
  size_t slices_rank() const { return window.size() + batch.size(); }
};

// The axes under `rank` that are not listed.
absl::StatusOr<Index> OtherAxes(const Index& listed, int64_t rank) {
  Index others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::find(listed, axis) == listed.end()) others.push_back(axis);
  }
  TFLQ_ENSURE(std::ssize(others) + std::ssize(listed) == rank,
              "its dimension numbers repeat an axis or name one that is not there");
  return others;
}

absl::StatusOr<SliceAxes> AxesOf(const PrepareContext& context, std::string_view window,
                                 std::string_view collapsed, std::string_view start) {
  const Attributes& options = context.options();
  const TensorView &operand = context.input(0), &indices = context.input(1);
  if (indices.type != DType::kInt64) {
    TFLQ_RETURN_IF_ERROR(CheckType(indices, "the indices", DType::kInt32));
  }
  SliceAxes axes{.window = options.Ints(window),
                 .vector_axis = options.Int("index_vector_dim"),
                 .start = options.Ints(start)};
  // One past the last axis stands for vectors of one coordinate.
  const bool implicit = axes.vector_axis == indices.rank();
  TFLQ_ASSIGN_OR_RETURN(axes.indices_batch,
                        OtherAxes(implicit ? Index{} : Index{axes.vector_axis}, indices.rank()));
  TFLQ_ASSIGN_OR_RETURN(axes.operand_window, OtherAxes(options.Ints(collapsed), operand.rank()));
  TFLQ_RETURN_IF_ERROR(OtherAxes(axes.start, operand.rank()).status());
  TFLQ_ENSURE(axes.window.size() == axes.operand_window.size() &&
                  std::ssize(axes.start) == (implicit ? 1 : indices.shape[axes.vector_axis]),
              "its dimension numbers do not fit its operands");
  TFLQ_ASSIGN_OR_RETURN(axes.batch,
                        OtherAxes(axes.window, axes.window.size() + axes.indices_batch.size()));
  return axes;
}

// Calls link(position in the slices, position in the operand) for each pair that lies inside the
// operand. With `sizes`, each slice is first moved until all of it does.
template <typename Link>
void ForEachPair(const RunContext& context, const SliceAxes& axes, const Shape& slices,
                 const Index* sizes, const Link& link) {
  const TensorView &operand = context.input(0), &indices = context.input(1);
  Index place(operand.rank()), entry(indices.rank());
  ForEachIndex(slices, [&](int64_t position, const Index& index) {
    std::ranges::fill(place, 0);
    for (size_t i = 0; i < axes.batch.size(); ++i)
      entry[axes.indices_batch[i]] = index[axes.batch[i]];
    for (int64_t i = 0; i < std::ssize(axes.start); ++i) {
      if (axes.vector_axis < indices.rank()) entry[axes.vector_axis] = i;
      const int64_t at = FlatPosition(indices.shape, entry), axis = axes.start[i];
      const int64_t start =
          indices.type == DType::kInt64 ? indices.As<int64_t>()[at] : indices.As<int32_t>()[at];
      const int64_t extent = operand.shape[axis];
      place[axis] =
          sizes ? std::clamp<int64_t>(start, 0, extent - (*sizes)[axis]) : std::min(start, extent);
    }
    for (size_t i = 0; i < axes.window.size(); ++i) {
      place[axes.operand_window[i]] += index[axes.window[i]];
    }
    if (const int64_t at = FlatPosition(operand.shape, place); at >= 0) link(position, at);
  });
}

absl::StatusOr<Kernel> PrepareGather(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const SliceAxes axes,
                        AxesOf(context, "offset_dims", "collapsed_slice_dims", "start_index_map"));
  const TensorView& operand = context.input(0);
  TFLQ_ASSIGN_OR_RETURN(const int64_t bytes, ElementBytes(operand.type));
  const Index sizes = context.options().Ints("slice_sizes");
  TFLQ_ENSURE(std::ssize(sizes) == operand.rank(), "it must have a slice size for each axis");
  for (int axis = 0; axis < operand.rank(); ++axis) {
    const bool kept = std::ranges::count(axes.operand_window, axis) > 0;
    TFLQ_ENSURE(sizes[axis] <= operand.dim(axis) && (kept ? sizes[axis] >= 0 : sizes[axis] == 1),
                "its slice size ", sizes[axis], " does not fit axis ", axis);
  }
  Shape shape(axes.slices_rank());
  for (size_t i = 0; i < axes.window.size(); ++i) {
    shape[axes.window[i]] = static_cast<int32_t>(sizes[axes.operand_window[i]]);
  }
  for (size_t i = 0; i < axes.batch.size(); ++i) {
    shape[axes.batch[i]] = context.input(1).shape[axes.indices_batch[i]];
  }
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, operand.type, std::move(shape)));
  return Kernel([=](const RunContext& run) {
    ForEachPair(run, axes, run.output().shape, &sizes, [&](int64_t to, int64_t from) {
      std::memcpy(run.output().As<char>() + to * bytes, run.input(0).As<char>() + from * bytes,
                  bytes);
    });
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareScatter(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(const SliceAxes axes,
                        AxesOf(context, "update_window_dims", "inserted_window_dims",
                               "scatter_dims_to_operand_dims"));
  const TensorView &operand = context.input(0), &updates = context.input(2);
  TFLQ_RETURN_IF_ERROR(
      CheckRank(updates, "the updates", operand.type, static_cast<int>(axes.slices_rank())));
  for (size_t i = 0; i < axes.batch.size(); ++i) {
    TFLQ_ENSURE(updates.shape[axes.batch[i]] == context.input(1).shape[axes.indices_batch[i]],
                "its updates ", ShapeText(updates.shape), " do not fit its indices");
  }
  TFLQ_ASSIGN_OR_RETURN(
      const Combination combination,
      CombinationOf(context.model(), context.options().Int("update_computation_subgraph_index")));
  TFLQ_ASSIGN_OR_RETURN(const Combiner combine, CombinerOf(combination, operand.type));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, operand.type, operand.shape));
  const int64_t bytes = ByteSize(operand.type, 1);
  return Kernel([=](const RunContext& run) {
    char* output = run.output().As<char>();
    std::copy_n(run.input(0).As<char>(), run.input(0).bytes(), output);
    ForEachPair(run, axes, run.input(2).shape, nullptr, [&](int64_t from, int64_t to) {
      combine(output + to * bytes, run.input(2).As<char>() + from * bytes, 1);
    });
    return absl::OkStatus();
  });
}

}  // namespace

void AddStablehloGatherOps(OpList& ops) {
  ops.push_back({.code = OpCode::kStablehloGather,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .prepare = PrepareGather});
  ops.push_back({.code = OpCode::kStablehloScatter,
                 .min_inputs = 3,
                 .max_inputs = 3,
                 .prepare = PrepareScatter,
                 .data_inputs = Inputs(0, 2)});
}

}  // namespace tflq::special
