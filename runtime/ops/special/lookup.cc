// BUCKETIZE, HASHTABLE_LOOKUP and EMBEDDING_LOOKUP_SPARSE.

#include <algorithm>
#include <cmath>

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/indexing.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

template <typename T>
Kernel BucketizeKernel(std::vector<float> boundaries) {
  return [boundaries = std::move(boundaries)](const RunContext& context) {
    std::ranges::transform(
        context.input(0).Span<T>(), context.output().As<int32_t>(), [&](T value) {
          return static_cast<int32_t>(
              std::upper_bound(boundaries.begin(), boundaries.end(), value) - boundaries.begin());
        });
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareBucketize(PrepareContext& context) {
  std::vector<float> boundaries = context.options().Floats("boundaries");
  TFLQ_ENSURE(std::ranges::is_sorted(boundaries), "its boundaries must be sorted");
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kInt32, input.shape));
  switch (input.type) {
    case DType::kFloat32:
      return BucketizeKernel<float>(std::move(boundaries));
    case DType::kFloat64:
      return BucketizeKernel<double>(std::move(boundaries));
    case DType::kInt32:
      return BucketizeKernel<int32_t>(std::move(boundaries));
    case DType::kInt64:
      return BucketizeKernel<int64_t>(std::move(boundaries));
    default:
      return Unsupported("it has no kernel for ", TypeName(input.type));
  }
}

// Inputs: the keys to find, the sorted keys of the table, its rows. Outputs: rows, and 1 for each
// hit.
absl::StatusOr<Kernel> PrepareHashtableLookup(PrepareContext& context) {
  const TensorView &wanted = context.input(0), &rows = context.input(2);
  TFLQ_RETURN_IF_ERROR(CheckRank(wanted, "the lookup", DType::kInt32, 1));
  TFLQ_ENSURE(rows.rank() > 0, "its table must not be a scalar");
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(1), "the keys", DType::kInt32, {rows.dim(0)}));
  TFLQ_RETURN_IF_ERROR(ElementBytes(rows.type).status());
  Shape shape = rows.shape;
  shape[0] = wanted.dim(0);
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, rows.type, std::move(shape)));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 1, DType::kUint8, wanted.shape));
  const int64_t row_bytes = ByteSize(rows.type, NumElements(Inner(rows.shape, 1)));
  return Kernel([row_bytes](const RunContext& run) {
    const std::span<const int32_t> keys = run.input(1).Span<int32_t>();
    uint8_t *row = run.output(0).As<uint8_t>(), *hit = run.output(1).As<uint8_t>();
    for (const int32_t key : run.input(0).Span<int32_t>()) {
      const auto found = std::ranges::lower_bound(keys, key);
      *hit = found != keys.end() && *found == key;
      const uint8_t* table = run.input(2).As<uint8_t>();
      row = *hit++ ? std::copy_n(table + (found - keys.begin()) * row_bytes, row_bytes, row)
                   : std::fill_n(row, row_bytes, 0);
    }
    return absl::OkStatus();
  });
}

enum SparseInput { kIds, kIndices, kDenseShape, kWeights, kTable };
enum class SparseCombiner { kSum, kMean, kRootOfSquares };

// Each entry adds one weighted row of the table to the bucket that its index, less its last
// coordinate, names. A bucket's entries follow one another.
absl::Status LookUpSparse(const RunContext& context, const Shape& buckets,
                          SparseCombiner combiner) {
  const TensorView& table = context.input(kTable);
  const int64_t depth = NumElements(Inner(table.shape, 1)), entries = context.input(kIds).size();
  const auto bucket_of = [&](int64_t entry) {
    const int32_t* index = context.input(kIndices).As<int32_t>() + entry * (buckets.size() + 1);
    return FlatPosition(buckets, Index(index, index + buckets.size()));
  };
  std::ranges::fill(context.output().Span<float>(), 0.0f);
  for (int64_t entry = 0; entry < entries;) {
    const int64_t bucket = bucket_of(entry);
    TFLQ_ENSURE(bucket >= 0, "the index of its entry ", entry, " is outside its dense shape");
    const std::span sums(context.output().As<float>() + bucket * depth, depth);
    float total = 0, squares = 0;
    for (; entry < entries && bucket_of(entry) == bucket; ++entry) {
      const int32_t id = context.input(kIds).As<int32_t>()[entry];
      TFLQ_ENSURE(id >= 0 && id < table.dim(0), "its table has no row ", id);
      const float weight = context.input(kWeights).As<float>()[entry];
      for (int64_t i = 0; i < depth; ++i) sums[i] += table.As<float>()[id * depth + i] * weight;
      total += weight;
      squares += weight * weight;
    }
    if (combiner == SparseCombiner::kSum) continue;
    const float divisor = combiner == SparseCombiner::kMean ? total : std::sqrt(squares);
    for (float& sum : sums) sum /= divisor;
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareEmbeddingLookupSparse(PrepareContext& context) {
  const TensorView &ids = context.input(kIds), &table = context.input(kTable);
  TFLQ_RETURN_IF_ERROR(CheckRank(ids, "the ids", DType::kInt32, 1));
  TFLQ_RETURN_IF_ERROR(
      CheckOperand(context.input(kWeights), "the weights", DType::kFloat32, ids.shape));
  TFLQ_RETURN_IF_ERROR(CheckRank(table, "the table", DType::kFloat32, std::max(table.rank(), 2)));
  const int64_t combiner = context.options().Int("combiner");
  TFLQ_ENSURE(combiner >= 0 && combiner <= 2, "there is no combiner with the number ", combiner);
  TFLQ_ASSIGN_OR_RETURN(Shape buckets, ShapeOperand(context, kDenseShape));
  TFLQ_ENSURE(!buckets.empty(), "its dense shape is empty");
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(kIndices), "the indices", DType::kInt32,
                                    {ids.dim(0), static_cast<int32_t>(buckets.size())}));
  buckets.pop_back();
  TFLQ_RETURN_IF_ERROR(CheckShape(DType::kFloat32, buckets, context.runtime().limits));
  Shape shape = buckets;
  shape.insert(shape.end(), table.shape.begin() + 1, table.shape.end());
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kFloat32, std::move(shape)));
  return Kernel([=](const RunContext& run) {
    return LookUpSparse(run, buckets, static_cast<SparseCombiner>(combiner));
  });
}

}  // namespace

void AddLookupOps(OpList& ops) {
  ops.push_back({.code = OpCode::kBucketize, .prepare = PrepareBucketize});
  ops.push_back({.code = OpCode::kHashtableLookup,
                 .min_inputs = 3,
                 .max_inputs = 3,
                 .min_outputs = 2,
                 .max_outputs = 2,
                 .prepare = PrepareHashtableLookup,
                 .data_inputs = Inputs(2)});
  ops.push_back({.code = OpCode::kEmbeddingLookupSparse,
                 .min_inputs = 5,
                 .max_inputs = 5,
                 .prepare = PrepareEmbeddingLookupSparse,
                 .data_inputs = Inputs(kWeights, kTable)});
}

}  // namespace tflq::special
