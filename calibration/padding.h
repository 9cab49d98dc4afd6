#ifndef TFLQ_CALIBRATION_PADDING_H_
#define TFLQ_CALIBRATION_PADDING_H_

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "calibration/key_mask.h"
#include "runtime/session.h"

namespace tflq {

// Texts are padded to a fixed length, and an attention mask hides the padding from the real tokens.
// Where no output depends on what the model computes for the padding, that stays out of statistics
// and of fitting, of which it would often be the most.

class PaddingFinder;

// The padding of one sample.
class PaddedSample {
 public:
  // Without any.
  PaddedSample() = default;

  bool empty() const { return real_.empty(); }
  // For each text of the batch, for each token.
  const std::vector<bool>& real_tokens() const { return real_; }
  // The values of the real tokens, in their order. The result may point into `scratch`.
  std::span<const float> RealValues(int32_t tensor, std::span<const float> values,
                                    std::vector<float>& scratch) const;
  // Whether RealValues leaves the rows of this tensor whole.
  bool KeepsRows(int32_t tensor) const;
  // Of a tensor with `size` values, how many lie before those that are all padding.
  int64_t ValuesBeforePadding(int32_t tensor, int64_t size) const;
  // Makes the padding's values zero.
  void Clear(int32_t tensor, std::span<float> values) const;

 private:
  friend class PaddingFinder;

  // The distances from one token to the next, and from one text of the batch to the next.
  struct Layout {
    int64_t size = 0;
    int32_t width = 0;
    int64_t token_stride = 0;
    int64_t batch_stride = 0;
    // Scores have a token axis for the keys too, until they are masked. Otherwise as the first.
    int64_t key_stride = 0;

    // So many neighbouring elements are all real, or all padding.
    int64_t run() const { return std::min(key_stride, batch_stride); }
  };
  struct Layouts {
    int64_t batch = 1;
    int64_t tokens = 0;
    // A token stride of 0 for tensors that have no token axis.
    std::vector<Layout> tensors;
  };

  bool IsReal(int32_t tensor, int64_t element) const;
  // Null if the tensor has no padding, or another size than in the file.
  const Layout* LayoutOf(int32_t tensor, int64_t size) const;
  // Calls visit(first, count, real) for stretches of elements that cover a tensor with padding.
  template <typename Visit>
  void ForEachStretch(int32_t tensor, Visit visit) const;

  std::shared_ptr<const Layouts> layouts_;
  // [batch, tokens]
  std::vector<bool> real_;
};

// Tells the padding in the samples of one entry of a float model. A token is padding if the first
// attention's mask hides it from every query, however the inputs encode that.
class PaddingFinder {
 public:
  // Finds nothing without such a mask, or without RuntimeOptions::skips_padding.
  PaddingFinder(const Model& model, const Entry& entry, const RuntimeOptions& runtime);

  bool can_find() const { return mask_.has_value(); }
  // Any thread may call this.
  PaddedSample Of(const Sample& sample) const;

 private:
  std::shared_ptr<const PaddedSample::Layouts> layouts_;
  // From the entry's inputs to the mask.
  std::optional<Excerpt> mask_;
  KeyMask key_mask_;
};

// An observer of runs on samples that may have padding.
class PaddingObserver : public Observer {
 public:
  // Before each run.
  void Enter(int32_t subgraph, PaddedSample padding) {
    entered_ = subgraph;
    padding_ = std::move(padding);
  }

  int64_t ValuesBeforePadding(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    return subgraph == entered_ ? padding_.ValuesBeforePadding(tensor, view.size()) : view.size();
  }

 protected:
  int32_t entered_ = 0;
  PaddedSample padding_;
};

// One for each feed. A feed that names no entry gets one that finds nothing.
std::vector<PaddingFinder> PaddingFindersFor(const Model& model, std::span<const Feed> feeds,
                                             const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_PADDING_H_
