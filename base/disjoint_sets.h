#ifndef TFLQ_BASE_DISJOINT_SETS_H_
#define TFLQ_BASE_DISJOINT_SETS_H_

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace tflq {

// Union-find. A set is named by its least member, whatever the order of joining.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size = 0) : parent_(size) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  int32_t size() const { return static_cast<int32_t>(parent_.size()); }
  int32_t Add() { return parent_.emplace_back(size()); }

  int32_t Find(int32_t member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }

  int32_t Join(int32_t a, int32_t b) {
    a = Find(a);
    b = Find(b);
    return a < b ? parent_[b] = a : parent_[a] = b;
  }

 private:
  std::vector<int32_t> parent_;
};

}  // namespace tflq

#endif  // TFLQ_BASE_DISJOINT_SETS_H_
