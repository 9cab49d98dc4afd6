#ifndef TFLQ_KERNELS_NON_MAX_SUPPRESSION_H_
#define TFLQ_KERNELS_NON_MAX_SUPPRESSION_H_

#include <cstdint>
#include <span>
#include <vector>

namespace tflq {

struct Box {
  float top = 0, left = 0, bottom = 0, right = 0;
};

struct ScoredBox {
  int32_t index = 0;
  float score = 0;
};

// Zero where either box has no area.
float IntersectionOverUnion(const Box& a, const Box& b);

// Best first; the earlier one first among equals. No score may be NaN.
void SortByScore(std::vector<ScoredBox>& candidates);

// The best candidates, without those that overlap a better one by more than `most_overlap`.
std::vector<ScoredBox> SuppressOverlaps(std::span<const Box> boxes,
                                        std::vector<ScoredBox> candidates, float most_overlap,
                                        int64_t most_kept);

}  // namespace tflq

#endif  // TFLQ_KERNELS_NON_MAX_SUPPRESSION_H_
