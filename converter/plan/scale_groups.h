#ifndef TFLQ_CONVERTER_PLAN_SCALE_GROUPS_H_
#define TFLQ_CONVERTER_PLAN_SCALE_GROUPS_H_

#include <optional>
#include <vector>

#include "base/disjoint_sets.h"
#include "converter/core/encoding.h"

namespace tflq {

// Edges that share one scale and zero point.
struct ScaleGroup {
  DType type = DType::kInt8;
  // What its members need, together.
  Range range;
  std::optional<Affine> pin;
  bool symmetric = false;
  // Something computes with its values or hands them out, so its resolution matters.
  bool is_read = false;
  // Values from several sources meet in it.
  bool merges = false;
  float least_scale = 0;
};

class ScaleGroups {
 public:
  int32_t Add(const ScaleGroup& group);
  ScaleGroup& operator[](int32_t id) { return groups_[sets_.Find(id)]; }

  // For edges that a kernel requires to be alike.
  void Join(int32_t a, int32_t b);
  // For a tensor and the edge that reads it. They are joined unless pins conflict or one side
  // would lose much of its resolution; then a requantize step will stand between them.
  void JoinIfHarmless(int32_t source, int32_t reader);

  Encoding Resolve(int32_t id);

 private:
  DisjointSets sets_;
  std::vector<ScaleGroup> groups_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_SCALE_GROUPS_H_
