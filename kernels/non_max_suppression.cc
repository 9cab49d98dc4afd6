#include "kernels/non_max_suppression.h"

#include <algorithm>

namespace tflq {

float IntersectionOverUnion(const Box& a, const Box& b) {
  const float area_a = (a.bottom - a.top) * (a.right - a.left);
  const float area_b = (b.bottom - b.top) * (b.right - b.left);
  if (area_a <= 0 || area_b <= 0) return 0;
  const float height = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0f);
  const float width = std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0f);
  return height * width / (area_a + area_b - height * width);
}

void SortByScore(std::vector<ScoredBox>& candidates) {
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const ScoredBox& a, const ScoredBox& b) { return a.score > b.score; });
}

std::vector<ScoredBox> SuppressOverlaps(std::span<const Box> boxes,
                                        std::vector<ScoredBox> candidates, float most_overlap,
                                        int64_t most_kept) {
  SortByScore(candidates);
  std::vector<ScoredBox> kept;
  for (const ScoredBox& candidate : candidates) {
    if (std::ssize(kept) >= most_kept) break;
    const auto overlaps = [&](const ScoredBox& better) {
      return IntersectionOverUnion(boxes[better.index], boxes[candidate.index]) > most_overlap;
    };
    if (std::ranges::none_of(kept, overlaps)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace tflq
