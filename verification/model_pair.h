#ifndef TFLQ_VERIFICATION_MODEL_PAIR_H_
#define TFLQ_VERIFICATION_MODEL_PAIR_H_

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "base/range.h"
#include "calibration/sample_loop.h"

namespace tflq {

// Places in ModelPair::programs, and so in a SampleStep.
inline constexpr size_t kReference = 0;
inline constexpr size_t kCandidate = 1;

// The same way to call two models.
struct EntryPair {
  Entry reference;
  Entry candidate;
  // For each of the reference's inputs and outputs, its place in the candidate's entry.
  std::vector<size_t> input_of;
  std::vector<size_t> output_of;
};

struct ModelPair {
  // The candidate has taken on the reference's signature keys and names.
  std::array<std::shared_ptr<const Program>, 2> programs;
  // One for each feed.
  std::vector<EntryPair> entries;

  const Model& reference() const { return programs[kReference]->model(); }
  const Model& candidate() const { return programs[kCandidate]->model(); }
};

// Matches inputs and outputs by their names in the signature, else by their tensors' names, else
// by position. Fails where the two models do not take and give the same things.
absl::StatusOr<ModelPair> PairModels(const Model& reference, const Model& candidate,
                                     std::span<const Feed> feeds, const RuntimeOptions& options,
                                     bool loads_reference = true);

// Integers with one scale and zero point.
bool IsAffine(const Tensor& tensor);
// A float or affine tensor, as opposed to indices, flags and handles.
bool HoldsReals(const Tensor& tensor);
// The real values that an affine tensor can hold.
Range RepresentableRange(const Tensor& tensor);
// How many values lie further outside that range than rounding would move them.
int64_t CountClipped(const Tensor& tensor, std::span<const float> values);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_MODEL_PAIR_H_
