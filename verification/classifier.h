#ifndef TFLQ_VERIFICATION_CLASSIFIER_H_
#define TFLQ_VERIFICATION_CLASSIFIER_H_

#include <cstdint>

#include "graph/model.h"

namespace tflq {

// Whether an output holds one score for each class, judged by its shape and by the operator that
// made it. A lone sigmoid counts, as the probability of class 1 out of two.
bool IsClassifier(const Subgraph& graph, int32_t output);

enum class ScoreKind { kUnknown, kProbabilities, kLogits, kClassNumbers };

// What an output's values are, judged by the operator that made them.
ScoreKind KindOfScores(const Subgraph& graph, int32_t output);

// The length of the last axis, where all others but the batch are 1; else 0.
int64_t ScoresPerRow(const Tensor& tensor);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_CLASSIFIER_H_
