#ifndef TFLQ_RUNTIME_SPARE_BUFFERS_H_
#define TFLQ_RUNTIME_SPARE_BUFFERS_H_

#include <iterator>
#include <map>
#include <utility>

#include "runtime/kernel.h"

namespace tflq {

// Buffers that no tensor needs at the moment. Fresh pages cost more than many a layer does.
class SpareBuffers {
 public:
  bool empty() const { return buffers_.empty(); }
  size_t bytes() const { return bytes_; }

  void Give(Storage buffer) {
    const size_t capacity = buffer.capacity();
    bytes_ += capacity;
    buffers_.emplace(capacity, std::move(buffer));
  }

  // The smallest that is large enough, else the largest, which then has the least to grow.
  Storage TakeNearest(size_t wanted) {
    if (buffers_.empty()) return {};
    const auto enough = buffers_.lower_bound(wanted);
    auto taken = buffers_.extract(enough == buffers_.end() ? std::prev(enough) : enough);
    bytes_ -= taken.key();
    return std::move(taken.mapped());
  }

 private:
  std::multimap<size_t, Storage> buffers_;
  size_t bytes_ = 0;
};

}  // namespace tflq

#endif  // TFLQ_RUNTIME_SPARE_BUFFERS_H_
