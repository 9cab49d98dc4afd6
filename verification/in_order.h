#ifndef TFLQ_VERIFICATION_IN_ORDER_H_
#define TFLQ_VERIFICATION_IN_ORDER_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

namespace tflq {

// Merges results that arrive from any thread in the order of their indices, 0, 1, 2 and so on,
// because floating-point sums depend on their order. Only those that came early are held.
template <typename Tally>
class InOrder {
 public:
  void Add(int64_t index, Tally tally) {
    const std::lock_guard lock(mutex_);
    early_.emplace(index, std::move(tally));
    while (auto next = early_.extract(merged_)) {
      if (merged_++ == 0) {
        total_ = std::move(next.mapped());
      } else {
        total_.Merge(next.mapped());
      }
    }
  }

  // Once all have been added.
  const Tally& total() const { return total_; }
  Tally& total() { return total_; }

 private:
  std::mutex mutex_;
  std::map<int64_t, Tally> early_;
  int64_t merged_ = 0;
  Tally total_;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_IN_ORDER_H_
