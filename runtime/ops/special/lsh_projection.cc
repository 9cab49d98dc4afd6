#include <algorithm>
#include <cstring>

#ifdef TFLQ_HAVE_FARMHASH
#include <farmhash.h>
#endif

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/indexing.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

enum LshInput { kSeeds, kItems, kItemWeights };
constexpr int64_t kSparse = 1, kDense = 2;

#ifdef TFLQ_HAVE_FARMHASH
constexpr bool kHaveFarmHash = true;
uint64_t Fingerprint(const char* key, size_t bytes) { return util::Fingerprint64(key, bytes); }
#else
constexpr bool kHaveFarmHash = false;
uint64_t Fingerprint(const char*, size_t) { return 0; }
#endif

// The sign of the weighted sum of the items' hashes, each hashed after the seed.
bool ProjectedBit(const RunContext& context, float seed) {
  const TensorView& items = context.input(kItems);
  const size_t item_bytes = items.bytes() / items.dim(0);
  char* key = context.Scratch<char>(sizeof(seed) + item_bytes);
  std::memcpy(key, &seed, sizeof(seed));
  double sum = 0;
  for (int64_t i = 0; i < items.dim(0); ++i) {
    std::copy_n(items.As<char>() + i * item_bytes, item_bytes, key + sizeof(seed));
    const auto hash = static_cast<int64_t>(Fingerprint(key, sizeof(seed) + item_bytes));
    const bool weighted = context.has_input(kItemWeights);
    sum += static_cast<double>(hash) * (weighted ? context.input(kItemWeights).As<float>()[i] : 1);
  }
  return sum > 0;
}

absl::StatusOr<Kernel> PrepareLshProjection(PrepareContext& context) {
  if (!kHaveFarmHash) return Unsupported("this build lacks FarmHash; install it and build again");
  const TensorView &seeds = context.input(kSeeds), &items = context.input(kItems);
  TFLQ_RETURN_IF_ERROR(CheckRank(seeds, "the seeds", DType::kFloat32, 2));
  TFLQ_ENSURE(seeds.size() > 0 && seeds.dim(1) <= 32, "it must have 1 to 32 seeds for each hash");
  TFLQ_RETURN_IF_ERROR(ElementBytes(items.type).status());
  TFLQ_ENSURE(items.rank() > 0 && items.size() > 0, "it has no items");
  if (context.has_input(kItemWeights)) {
    TFLQ_RETURN_IF_ERROR(
        CheckOperand(context.input(kItemWeights), "the weights", DType::kFloat32, {items.dim(0)}));
  }
  const int64_t type = context.options().Int("type");
  TFLQ_ENSURE(type == kSparse || type == kDense, "its type must be SPARSE or DENSE");
  const int64_t bits = type == kSparse ? seeds.dim(1) : 1;
  TFLQ_RETURN_IF_ERROR(
      SetOutput(context, 0, DType::kInt32, {static_cast<int32_t>(seeds.size() / bits)}));
  return Kernel([=](const RunContext& run) {
    const float* seed = run.input(kSeeds).As<float>();
    for (int64_t i = 0; i < run.output().size(); ++i) {
      // A sparse result is an index, in a range of its own for each hash.
      uint32_t word = type == kSparse ? static_cast<uint32_t>(i) : 0;
      for (int64_t bit = 0; bit < bits; ++bit) {
        word = word << 1 | ProjectedBit(run, *seed++);
      }
      run.output().As<int32_t>()[i] = static_cast<int32_t>(word);
    }
    return absl::OkStatus();
  });
}

}  // namespace

void AddLshProjection(OpList& ops) {
  ops.push_back({.code = OpCode::kLshProjection,
                 .min_inputs = 2,
                 .max_inputs = 3,
                 .prepare = PrepareLshProjection,
                 // The seeds are hashed, so they must not be narrowed as weights are.
                 .data_inputs = kAllInputs});
}

}  // namespace tflq::special
