#include "runtime/arena_planner.h"

#include <algorithm>
#include <map>

namespace tflq {
namespace {

constexpr int64_t kAlignment = 64;

int64_t Aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

class FreeList {
 public:
  int64_t Take(int64_t bytes) {
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      const auto [offset, size] = *gap;
      const bool at_end = offset + size == end_;
      if (size < bytes && !at_end) continue;
      gaps_.erase(gap);
      if (size > bytes) gaps_[offset + bytes] = size - bytes;
      end_ = std::max(end_, offset + bytes);
      return offset;
    }
    end_ += bytes;
    return end_ - bytes;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      gaps_.erase(next);
    }
    if (auto previous = gaps_.lower_bound(offset); previous != gaps_.begin()) {
      --previous;
      if (previous->first + previous->second == offset) {
        previous->second += bytes;
        return;
      }
    }
    gaps_[offset] = bytes;
  }

  int64_t end() const { return end_; }

 private:
  std::map<int64_t, int64_t> gaps_;
  int64_t end_ = 0;
};

}  // namespace

std::vector<int32_t> LastUses(const Subgraph& graph) {
  std::vector<int32_t> last(graph.tensors.size(), -1);
  const auto count = static_cast<int32_t>(graph.nodes.size());
  for (int32_t n = 0; n < count; ++n) {
    for (const int32_t input : graph.nodes[n].inputs) {
      if (input != kNoTensor) last[input] = n;
    }
    for (const int32_t output : graph.nodes[n].outputs) last[output] = n;
  }
  for (const int32_t output : graph.outputs) last[output] = count;
  return last;
}

ArenaPlan PlanArena(const Subgraph& graph, std::span<const int64_t> sizes) {
  const std::vector<int32_t> last = LastUses(graph);
  ArenaPlan plan{std::vector<int64_t>(graph.tensors.size())};
  std::vector<std::vector<int32_t>> dying(graph.nodes.size() + 1);
  FreeList memory;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    for (const int32_t output : graph.nodes[n].outputs) {
      if (sizes[output] == 0) continue;
      plan.offsets[output] = memory.Take(Aligned(sizes[output]));
      dying[last[output]].push_back(output);
    }
    for (const int32_t tensor : dying[n]) memory.Give(plan.offsets[tensor], Aligned(sizes[tensor]));
  }
  plan.bytes = memory.end();
  return plan;
}

}  // namespace tflq
