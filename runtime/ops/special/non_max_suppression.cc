// NON_MAX_SUPPRESSION_V4 and V5. The second can also lower the scores of overlapping boxes.

#include "kernels/non_max_suppression.h"

#include <algorithm>
#include <cmath>
#include <queue>

#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

enum NmsInput { kBoxes, kScoresInput, kMostKept, kOverlapLimit, kScoreLimit, kSigma };

struct Candidate {
  ScoredBox box;
  // How many of the kept boxes its score already accounts for.
  size_t compared = 0;

  bool operator<(const Candidate& other) const { return box.score < other.box.score; }
};

// The two corners may be given in any order.
Box BoxAt(const TensorView& boxes, int64_t index) {
  const float* c = boxes.As<float>() + 4 * index;
  return {std::min(c[0], c[2]), std::min(c[1], c[3]), std::max(c[0], c[2]), std::max(c[1], c[3])};
}

std::vector<ScoredBox> Select(const RunContext& context, float overlap_limit, float sigma) {
  const TensorView& boxes = context.input(kBoxes);
  const float score_limit = *context.input(kScoreLimit).As<float>();
  std::priority_queue<Candidate> queue;
  for (int32_t i = 0; i < boxes.dim(0); ++i) {
    const float score = context.input(kScoresInput).As<float>()[i];
    if (score > score_limit) queue.push({{i, score}});
  }
  std::vector<ScoredBox> kept;
  while (!queue.empty() && std::ssize(kept) < context.output().size()) {
    ScoredBox box = queue.top().box;
    const Candidate before = queue.top();
    queue.pop();
    for (size_t i = kept.size(); i > before.compared && box.score > score_limit; --i) {
      const float overlap =
          IntersectionOverUnion(BoxAt(boxes, box.index), BoxAt(boxes, kept[i - 1].index));
      if (sigma > 0) box.score *= std::exp(-0.5f / sigma * overlap * overlap);
      if (overlap >= overlap_limit) box.score = -kInfinity;
    }
    if (box.score == before.box.score) {
      kept.push_back(box);
    } else if (box.score > score_limit) {
      queue.push({box, kept.size()});
    }
  }
  return kept;
}

absl::Status RunNms(const RunContext& context) {
  const bool soft = context.has_input(kSigma);
  const float overlap_limit = *context.input(kOverlapLimit).As<float>();
  const float sigma = soft ? *context.input(kSigma).As<float>() : 0;
  TFLQ_ENSURE(sigma >= 0, "its sigma must not be negative");
  std::vector<ScoredBox> kept = Select(context, overlap_limit, sigma);
  *context.output(soft ? 2 : 1).As<int32_t>() = static_cast<int32_t>(kept.size());
  for (int64_t i = 0; i < context.output().size(); ++i) {
    const ScoredBox box = i < std::ssize(kept) ? kept[i] : ScoredBox{};
    context.output(0).As<int32_t>()[i] = box.index;
    if (soft) context.output(1).As<float>()[i] = box.score;
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareNms(PrepareContext& context) {
  constexpr DType kReal = DType::kFloat32;
  const TensorView& scores = context.input(kScoresInput);
  TFLQ_RETURN_IF_ERROR(CheckRank(scores, "the scores", kReal, 1));
  TFLQ_RETURN_IF_ERROR(CheckOperand(context.input(kBoxes), "the boxes", kReal, {scores.dim(0), 4}));
  for (int i = kOverlapLimit; i < context.num_inputs(); ++i) {
    TFLQ_RETURN_IF_ERROR(CheckScalar(context.input(i), "the threshold", kReal));
  }
  TFLQ_RETURN_IF_ERROR(CheckScalar(context.input(kMostKept), "the output size", DType::kInt32));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> most, context.Ints(kMostKept));
  const Shape shape = {static_cast<int32_t>(most[0])};
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kInt32, shape));
  if (context.has_input(kSigma)) TFLQ_RETURN_IF_ERROR(SetOutput(context, 1, kReal, shape));
  TFLQ_RETURN_IF_ERROR(SetOutput(context, context.num_outputs() - 1, DType::kInt32, {}));
  return Kernel(RunNms);
}

}  // namespace

void AddNonMaxSuppressionOps(OpList& ops) {
  for (const int soft : {0, 1}) {
    ops.push_back({.code = soft ? OpCode::kNonMaxSuppressionV5 : OpCode::kNonMaxSuppressionV4,
                   .min_inputs = 5 + soft,
                   .max_inputs = 5 + soft,
                   .min_outputs = 2 + soft,
                   .max_outputs = 2 + soft,
                   .prepare = PrepareNms,
                   .data_inputs = Inputs(kBoxes, kScoresInput),
                   .selects = true});
  }
}

}  // namespace tflq::special
