#ifndef TFLQ_RUNTIME_ARENA_PLANNER_H_
#define TFLQ_RUNTIME_ARENA_PLANNER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "graph/model.h"

namespace tflq {

// With one allocation for each tensor, the sanitizer sees a kernel that runs past an end.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool kSharesMemory = false;
#elif defined(__has_feature)
inline constexpr bool kSharesMemory = !__has_feature(address_sanitizer);
#else
inline constexpr bool kSharesMemory = true;
#endif

// For each tensor, the last node that needs it: -1 if none does, and the number of nodes for the
// subgraph's outputs.
std::vector<int32_t> LastUses(const Subgraph& graph);

struct ArenaPlan {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// Places the node outputs, of the given sizes, so that none overlap while they are alive. Low
// offsets are reused first, which keeps the working set in cache.
ArenaPlan PlanArena(const Subgraph& graph, std::span<const int64_t> sizes);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_ARENA_PLANNER_H_
