// Random operators draw the numbers that LiteRT draws from the same seeds. Where both seeds are 0
// it picks its own, while here the results stay repeatable.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "kernels/random_bits.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

// One node's Philox sequence, which goes on from run to run.
class RandomStream {
 public:
  explicit RandomStream(const PrepareContext& context)
      : key_(Seed(context, "seed")), stream_(Seed(context, "seed2")) {
    const std::vector<Subgraph>& graphs = context.model().subgraphs;
    const auto graph = std::ranges::find(graphs, &context.graph(), [](auto& g) { return &g; });
    name_ = Cat("random stream ", graph - graphs.begin(), ":", context.node().outputs[0]);
    // Two unseeded nodes must not draw the same numbers.
    if (key_ == 0 && stream_ == 0) {
      key_ = graph - graphs.begin();
      stream_ = context.node().outputs[0];
    }
  }

  // Claims the next `blocks` blocks, and gives the number of the first.
  absl::StatusOr<uint64_t> Claim(Host& host, uint64_t blocks) const {
    Array* state = host.State(host.StateHandle(name_));
    TFLQ_ENSURE(state != nullptr, "it cannot run outside a session");
    uint64_t first = 0;
    if (state->bytes.size() == sizeof(first)) first = state->As<uint64_t>()[0];
    state->Reset(DType::kUint64, {});
    state->As<uint64_t>()[0] = first + blocks;
    return first;
  }
  std::array<uint32_t, 4> Block(uint64_t number) const { return Philox(key_, number, stream_); }

 private:
  // LiteRT keeps 32 bits of each.
  static uint64_t Seed(const PrepareContext& context, std::string_view name) {
    return static_cast<int32_t>(context.options().Int(name));
  }

  uint64_t key_, stream_;
  std::string name_;
};

float UnitFloat(uint32_t bits) { return static_cast<float>(bits & 0x7FFFFF) * 0x1p-23f; }

// By the Box-Muller transform, each pair of words gives a sine and a cosine.
float NormalFloat(const std::array<uint32_t, 4>& block, size_t i) {
  const float radius = std::sqrt(-2 * std::log(std::max(UnitFloat(block[i & 2]), 1e-7f)));
  const auto angle = static_cast<float>(2 * std::numbers::pi * UnitFloat(block[i | 1]));
  return radius * (i % 2 == 0 ? std::sin(angle) : std::cos(angle));
}

absl::StatusOr<Kernel> PrepareRandomFloats(PrepareContext& context) {
  TFLQ_ASSIGN_OR_RETURN(Shape shape, ShapeOperand(context, 0));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kFloat32, std::move(shape)));
  const bool uniform = context.node().code == OpCode::kRandomUniform;
  return Kernel([uniform, stream = RandomStream(context)](const RunContext& run) -> absl::Status {
    const std::span<float> output = run.output().Span<float>();
    TFLQ_ASSIGN_OR_RETURN(const uint64_t first, stream.Claim(run.host(), (output.size() + 3) / 4));
    std::array<uint32_t, 4> block{};
    for (size_t i = 0; i < output.size(); ++i) {
      if (i % 4 == 0) block = stream.Block(first + i / 4);
      output[i] = uniform ? UnitFloat(block[i % 4]) : NormalFloat(block, i % 4);
    }
    return absl::OkStatus();
  });
}

// Running sums of the classes' weights. A logit that is not finite has none.
void Accumulate(std::span<const float> logits, double* sums) {
  float largest = std::numeric_limits<float>::lowest();
  for (const float logit : logits) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  double sum = 0;
  for (const float logit : logits) {
    if (std::isfinite(logit)) sum += std::exp(double{logit} - largest);
    *sums++ = sum;
  }
}

absl::Status DrawClasses(const RunContext& context, const RandomStream& stream) {
  const TensorView &logits = context.input(0), &output = context.output();
  const uint64_t rows = logits.dim(0), classes = logits.dim(1), draws = output.dim(1);
  // LiteRT skips far more blocks than it uses.
  TFLQ_ASSIGN_OR_RETURN(const uint64_t first,
                        stream.Claim(context.host(), rows * ((draws + 3) / 4 * 4) * 512));
  auto* sums = context.Scratch<double>(rows == 0 ? 0 : classes);
  for (uint64_t row = 0, i = 0; row < rows; ++row) {
    Accumulate({logits.As<float>() + row * classes, classes}, sums);
    for (; i < (row + 1) * draws; ++i) {
      const std::array<uint32_t, 4> block = stream.Block(first + i / 2);
      const uint64_t bits = uint64_t{block[i % 2 * 2] & 0xFFFFF} << 32 | block[i % 2 * 2 + 1];
      const double target = static_cast<double>(bits) * 0x1p-52 * sums[classes - 1];
      const int64_t drawn = std::upper_bound(sums, sums + classes, target) - sums;
      if (output.type == DType::kInt64) {
        output.As<int64_t>()[i] = drawn;
      } else {
        output.As<int32_t>()[i] = static_cast<int32_t>(drawn);
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareMultinomial(PrepareContext& context) {
  const TensorView& logits = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckRank(logits, "the logits", DType::kFloat32, 2));
  TFLQ_ENSURE(logits.dim(1) > 0, "it has no classes");
  TFLQ_RETURN_IF_ERROR(CheckScalar(context.input(1), "the number of draws", DType::kInt32));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> draws, context.Ints(1));
  const DType type = context.output().type == DType::kInt32 ? DType::kInt32 : DType::kInt64;
  TFLQ_RETURN_IF_ERROR(
      SetOutput(context, 0, type, {logits.dim(0), static_cast<int32_t>(draws[0])}));
  return Kernel(
      [stream = RandomStream(context)](const RunContext& run) { return DrawClasses(run, stream); });
}

// The state is a key, a counter and, for Philox, perhaps the counter's upper half. It is an
// operand, so the operator itself has none.
absl::StatusOr<Kernel> PrepareBitGenerator(PrepareContext& context) {
  const int64_t algorithm = context.options().Int("algorithm");
  TFLQ_ENSURE(algorithm >= 0 && algorithm <= 2, "there is no algorithm with the number ",
              algorithm);
  const bool threefry = algorithm == 2;
  const Shape words = {!threefry && context.input(0).size() == 3 ? 3 : 2};
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(0), "the state", DType::kUint64, words));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kUint64, words));
  const DType type = context.output(1).type;
  if (type != DType::kInt32 && type != DType::kInt64 && type != DType::kUint32) {
    TFLQ_RETURN_IF_ERROR(CheckType(context.output(1), "the output", DType::kUint64));
  }
  return Kernel([threefry](const RunContext& run) {
    const std::span<uint64_t> state = run.output(0).Span<uint64_t>();
    std::ranges::copy(run.input(0).Span<uint64_t>(), state.begin());
    const int64_t bytes = run.output(1).bytes();
    const auto emit = [&](int64_t at, const auto& block) {
      const int64_t count = std::min<int64_t>(sizeof(block), bytes - at);
      std::memcpy(run.output(1).As<uint8_t>() + at, block.data(), count);
      return count;
    };
    for (int64_t at = 0; at < bytes; ++state[1]) {
      at += threefry ? emit(at, Threefry(state[0], state[1]))
                     : emit(at, Philox(state[0], state[1], state[state.size() == 3 ? 2 : 0]));
    }
    return absl::OkStatus();
  });
}

}  // namespace

void AddRandomOps(OpList& ops) {
  for (const OpCode code : {OpCode::kRandomUniform, OpCode::kRandomStandardNormal}) {
    ops.push_back(
        {.code = code, .prepare = PrepareRandomFloats, .stateful = true, .data_inputs = 0});
  }
  ops.push_back({.code = OpCode::kMultinomial,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .prepare = PrepareMultinomial,
                 .stateful = true});
  ops.push_back({.code = OpCode::kStablehloRngBitGenerator,
                 .min_outputs = 2,
                 .max_outputs = 2,
                 .prepare = PrepareBitGenerator,
                 .data_inputs = 0});
}

}  // namespace tflq::special
