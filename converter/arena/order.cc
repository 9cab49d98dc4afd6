// What is alive after some nodes have run depends on which they are, and not on their order. So of
// all the ways to run one set of nodes, only that with the lowest peak matters (Liberis and Lane,
// "Neural networks on microcontrollers: saving memory at inference via operator reordering", 2019).
// The sets grow by one node at a time. Where they become too many, the best ones are followed.

#include "converter/arena/order.h"

#include <algorithm>
#include <random>
#include <unordered_set>

#include "converter/targets/kernel_memory.h"
#include "graph/query.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// A budget of time: the number of sets that are followed, summed over all sizes.
constexpr int64_t kMostSets = 20'000;

class OrderSearch {
 public:
  OrderSearch(const Subgraph& graph, const RuntimeOptions& runtime)
      : graph_(graph), uses_(graph), before_(graph.nodes.size()), after_(graph.nodes.size()) {
    std::mt19937_64 random;
    int32_t last_effect = -1;
    for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
      keys_.push_back(random());
      const Node& node = graph.nodes[n];
      std::vector<int32_t>& before = before_[n];
      for (const int32_t t : node.inputs) before.push_back(t == kNoTensor ? -1 : uses_.producer[t]);
      // Nodes that may touch state keep their order.
      const OpDef& def = *FindOp(node, runtime);
      const auto is_state = [&](int32_t t) {
        return t != kNoTensor && graph.tensors[t].is_variable;
      };
      if (def.stateful || def.flow == Flow::kCall || std::ranges::any_of(node.inputs, is_state))
        before.push_back(std::exchange(last_effect, n));
      std::erase(before, -1);
      std::ranges::sort(before);
      before.erase(std::unique(before.begin(), before.end()), before.end());
      for (const int32_t earlier : before) after_[earlier].push_back(n);
    }
  }

  // Empty if none is better than the graph's own.
  std::vector<int32_t> Run() const {
    const auto count = static_cast<int32_t>(graph_.nodes.size());
    Prefix start = {.done = std::vector<bool>(count)};
    for (const int32_t t : graph_.inputs) start.live += SharedBytes(graph_.tensors[t]);
    for (int32_t n = 0; n < count; ++n) {
      if (before_[n].empty()) start.ready.push_back(n);
    }
    Prefix own = start;
    for (int32_t n = 0; n < count; ++n) own = Extended(own, MoveOf(own, n));

    std::vector<Prefix> beam = {start};
    std::vector<std::vector<Move>> taken;
    for (int32_t size = 0; size < count; ++size) {
      std::vector<Move> moves;
      for (int32_t p = 0; p < std::ssize(beam); ++p) {
        for (const int32_t n : beam[p].ready) {
          Move move = MoveOf(beam[p], n);
          move.prefix = p;
          if (move.peak < own.peak) moves.push_back(move);
        }
      }
      if (moves.empty()) return {};
      std::ranges::sort(moves, {},
                        [](const Move& m) { return std::tuple(m.peak, m.live, m.prefix, m.node); });
      std::unordered_set<uint64_t> seen;
      std::vector<Prefix> next;
      taken.emplace_back();
      for (const Move& move : moves) {
        if (!seen.insert(beam[move.prefix].key ^ keys_[move.node]).second) continue;
        next.push_back(Extended(beam[move.prefix], move));
        taken.back().push_back(move);
        if (std::ssize(next) > kMostSets / count) break;
      }
      beam = std::move(next);
    }
    std::vector<int32_t> order(count);
    for (int32_t size = count - 1, p = 0; size >= 0; p = taken[size--][p].prefix)
      order[size] = taken[size][p].node;
    return order;
  }

 private:
  struct Prefix {
    std::vector<bool> done;
    std::vector<int32_t> ready;
    // Equal for equal sets.
    uint64_t key = 0;
    int64_t peak = 0;
    int64_t live = 0;
  };
  struct Move {
    int64_t peak = 0;
    int64_t live = 0;
    int32_t node = 0;
    int32_t prefix = 0;
  };

  Move MoveOf(const Prefix& prefix, int32_t n) const {
    const Node& node = graph_.nodes[n];
    int64_t live = prefix.live;
    for (const int32_t t : node.outputs) live += SharedBytes(graph_.tensors[t]);
    const int64_t peak = std::max(prefix.peak, live);
    const auto is_done = [&](Use use) { return use.node == n || prefix.done[use.node]; };
    for (const std::vector<int32_t>* side : {&node.inputs, &node.outputs}) {
      for (auto t = side->begin(); t != side->end(); ++t) {
        if (*t == kNoTensor || uses_.is_output[*t] || std::find(side->begin(), t, *t) != t)
          continue;
        const int64_t bytes = SharedBytes(graph_.tensors[*t]);
        if (bytes > 0 && std::ranges::all_of(uses_.consumers[*t], is_done)) live -= bytes;
      }
    }
    return {peak, live, n};
  }

  Prefix Extended(Prefix prefix, const Move& move) const {
    prefix.done[move.node] = true;
    std::erase(prefix.ready, move.node);
    for (const int32_t later : after_[move.node]) {
      if (std::ranges::all_of(before_[later], [&](int32_t n) { return prefix.done[n]; }))
        prefix.ready.push_back(later);
    }
    prefix.key ^= keys_[move.node];
    prefix.peak = move.peak;
    prefix.live = move.live;
    return prefix;
  }

  const Subgraph& graph_;
  UseIndex uses_;
  std::vector<std::vector<int32_t>> before_;
  std::vector<std::vector<int32_t>> after_;
  std::vector<uint64_t> keys_;
};

}  // namespace

bool OrderForMemory(Subgraph& graph, const RuntimeOptions& runtime) {
  std::vector<Node> nodes;
  for (const int32_t n : OrderSearch(graph, runtime).Run()) nodes.push_back(graph.nodes[n]);
  if (nodes.empty()) return false;
  graph.nodes = std::move(nodes);
  return true;
}

}  // namespace tflq
