// Each stage is weighed alone, in several numbers of bands. Under a cap on the peak, the cheapest
// way through the graph is then a shortest path, whose edges are single nodes and whole stages.

#include "converter/arena/band_search.h"

#include <algorithm>

#include "converter/targets/kernel_memory.h"
#include "graph/pattern.h"
#include "runtime/arena_planner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Budgets of time. The best stages of the models in benchmarks/arena.py lie well within them.
constexpr int32_t kBandCounts[] = {2, 3, 4, 5, 6, 8, 11, 14, 18, 24, 32};
constexpr int32_t kLongestStage = 24;
// Each cap is lower than the last peak by this share.
constexpr int64_t kCapSteps = 64;

class StageWeigher {
 public:
  StageWeigher(const Subgraph& graph, std::span<const std::optional<RowAccess>> accesses,
               const RuntimeOptions& runtime)
      : graph_(graph), accesses_(accesses), last_use_(LastUses(graph)) {
    std::vector<int32_t> alive = graph.inputs;
    for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
      const Node& node = graph.nodes[n];
      std::erase_if(alive, [&](int32_t t) { return last_use_[t] < n; });
      NodeFacts facts = {.alive_before = alive,
                         .memory = MemoryOf(graph, node, runtime, /*with_cmsis=*/true),
                         .multiply_adds = MultiplyAdds(graph, node, runtime)};
      const bool may_alias = IsReshape(node.code) || IsElementwise(node, *FindOp(node, runtime));
      facts.in_place =
          may_alias && std::ranges::any_of(node.inputs, [&](int32_t t) {
            return t != kNoTensor && last_use_[t] == n && Bytes(t) == Bytes(node.outputs[0]);
          });
      alive.insert(alive.end(), node.outputs.begin(), node.outputs.end());
      facts.peak = facts.memory.scratch - (facts.in_place ? Bytes(node.outputs[0]) : 0);
      for (const int32_t t : alive) facts.peak += Bytes(t);
      nodes_.push_back(std::move(facts));
    }
  }

  int64_t PlainPeak(int32_t n) const { return nodes_[n].peak; }

  // The ways to band the nodes from `first` to each later one, if they lower the peak there.
  std::vector<Banding> StagesFrom(int32_t first, int64_t floor) const {
    std::vector<Banding> found;
    int64_t plain_peak = 0;
    int32_t needed_until = 0;
    const int32_t end = std::min<int32_t>(first + kLongestStage, nodes_.size());
    for (int32_t last = first; last < end && CanExtend(first, last); ++last) {
      const int32_t output = graph_.nodes[last].outputs[0];
      plain_peak = std::max(plain_peak, PlainPeak(last));
      const bool closes = needed_until <= last;
      needed_until = std::max(needed_until, last_use_[output]);
      if (!closes || plain_peak <= floor) continue;
      for (const bool keeps_overlap : {true, false}) {
        int64_t best = plain_peak;
        for (const int32_t bands : kBandCounts) {
          std::optional<Banding> way = Weigh({first, last, bands, keeps_overlap});
          if (!way) continue;
          // More bands save less and less, and at some point less than their records take.
          if (way->peak + way->lasting >= best && best < plain_peak) break;
          if (way->peak + way->lasting >= best) continue;
          best = way->peak + way->lasting;
          found.push_back(*std::move(way));
          if (found.back().peak <= floor) break;
        }
      }
    }
    return found;
  }

 private:
  struct NodeFacts {
    std::vector<int32_t> alive_before;
    KernelMemory memory;
    int64_t multiply_adds = 0;
    bool in_place = false;
    int64_t peak = 0;
  };

  int64_t Bytes(int32_t t) const { return SharedBytes(graph_.tensors[t]); }

  // An operand that every band needs whole must come from before the stage.
  bool CanExtend(int32_t first, int32_t n) const {
    if (!accesses_[n] || last_use_[graph_.nodes[n].outputs[0]] == n) return false;
    const std::vector<int32_t>& inputs = graph_.nodes[n].inputs;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i] != kNoTensor && !graph_.tensors[inputs[i]].is_constant() &&
          std::ranges::count(accesses_[n]->operands, i) == 0 &&
          std::ranges::count(nodes_[first].alive_before, inputs[i]) == 0) {
        return false;
      }
    }
    return true;
  }

  // Counts the rows that are alive at each step. With a memory plan, slices and joins add none.
  std::optional<Banding> Weigh(const Stage& stage) const {
    const std::optional<BandSchedule> schedule = BandSchedule::Of(graph_, accesses_, stage);
    if (!schedule) return std::nullopt;
    const size_t length = schedule->sources.size();
    Banding way = {{stage}};
    const auto add_copy = [&](OpCode code, int64_t bytes) {
      way.lasting += RecordBytes(code) + kTensorRecordBytes;
      way.work += bytes;
    };
    std::vector<int64_t> row_bytes;
    for (const int32_t t : schedule->tensors) row_bytes.push_back(RowBytes(graph_.tensors[t]));
    std::vector<int64_t> held(row_bytes.size());
    int64_t live = 0;
    for (const int32_t t : nodes_[stage.first].alive_before) live += Bytes(t);
    const auto hold = [&](size_t slot, int64_t rows) {
      live += rows * row_bytes[slot] - std::exchange(held[slot], rows * row_bytes[slot]);
    };
    for (size_t slot = length; slot < held.size(); ++slot)
      held[slot] = Bytes(schedule->tensors[slot]);

    for (int32_t band = 0; band < stage.bands; ++band) {
      for (size_t i = 0; i < length; ++i) {
        const int32_t n = stage.first + i;
        const BandSchedule::Entry& entry = schedule->at(band, i);
        const int64_t made = entry.made.count() * row_bytes[i];
        const bool is_result = i + 1 == length;
        hold(i, is_result ? entry.made.end : entry.kept.count() + entry.made.count());
        if (entry.kept.count() > 0) {
          add_copy(OpCode::kSlice, entry.kept.count() * row_bytes[i]);
          add_copy(OpCode::kConcatenation, held[i]);
        }
        if (is_result) way.work += made;
        int64_t extra = nodes_[n].memory.scratch - (nodes_[n].in_place ? made : 0);
        for (const size_t slot : schedule->sources[i]) {
          const int64_t read = accesses_[n]->Behind(entry.made).count() * row_bytes[slot];
          if (made > 0 && read < held[slot]) add_copy(OpCode::kSlice, read);
          if (made == 0 || accesses_[n]->paddings.empty()) continue;
          add_copy(OpCode::kPad, read);
          extra += read - std::min(made, slot < length ? read : made);
        }
        way.peak = std::max(way.peak, live + extra);
        if (made > 0) way.lasting += nodes_[n].memory.lasting + kTensorRecordBytes;
        way.work += nodes_[n].multiply_adds * entry.made.count() /
                    RowCount(graph_.tensors[schedule->tensors[i]]);
        for (const size_t slot : schedule->sources[i]) {
          const Tensor& source = graph_.tensors[schedule->tensors[slot]];
          if (last_use_[schedule->tensors[slot]] != n || source.is_constant()) continue;
          const BandSchedule::Entry& next = schedule->at(band + 1, slot);
          hold(slot, slot < length            ? next.kept.count()
                     : next.read.count() == 0 ? 0
                                              : RowCount(source) - next.read.first);
        }
      }
    }
    for (int32_t n = stage.first; n <= stage.last; ++n) {
      way.lasting -= nodes_[n].memory.lasting + kTensorRecordBytes;
      way.work -= nodes_[n].multiply_adds;
    }
    return way;
  }

  const Subgraph& graph_;
  std::span<const std::optional<RowAccess>> accesses_;
  std::vector<int32_t> last_use_;
  std::vector<NodeFacts> nodes_;
};

// `edges` has those that start at each node. A single node is an edge without stages.
std::optional<Banding> CheapestPath(const std::vector<std::vector<Banding>>& edges, int64_t cap,
                                    int64_t Banding::*cost) {
  const auto end_of = [](const Banding& edge, size_t start) {
    return edge.stages.empty() ? start + 1 : edge.stages[0].last + 1;
  };
  std::vector<int64_t> to_end(edges.size() + 1, INT64_MAX);
  std::vector<const Banding*> taken(edges.size());
  to_end.back() = 0;
  for (size_t n = edges.size(); n-- > 0;) {
    for (const Banding& edge : edges[n]) {
      const int64_t rest = to_end[end_of(edge, n)];
      if (edge.peak > cap || rest == INT64_MAX || edge.*cost + rest >= to_end[n]) continue;
      to_end[n] = edge.*cost + rest;
      taken[n] = &edge;
    }
  }
  if (to_end[0] == INT64_MAX) return std::nullopt;
  Banding path;
  for (size_t n = 0; n < edges.size(); n = end_of(*taken[n], n)) {
    path.stages.insert(path.stages.end(), taken[n]->stages.begin(), taken[n]->stages.end());
    path.peak = std::max(path.peak, taken[n]->peak);
    path.lasting += taken[n]->lasting;
    path.work += taken[n]->work;
  }
  return path;
}

}  // namespace

std::vector<Banding> FindBandings(const Subgraph& graph,
                                  std::span<const std::optional<RowAccess>> accesses,
                                  const RuntimeOptions& runtime) {
  const StageWeigher weigher(graph, accesses, runtime);
  // No stage brings the peak below that of the inputs, or of a node that cannot be banded.
  int64_t floor = 0;
  for (const int32_t t : graph.inputs) floor += SharedBytes(graph.tensors[t]);
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n)
    floor = std::max(floor, accesses[n] ? 0 : weigher.PlainPeak(n));
  std::vector<std::vector<Banding>> edges;
  for (int32_t n = 0; n < std::ssize(graph.nodes); ++n) {
    edges.push_back(weigher.StagesFrom(n, floor));
    edges.back().insert(edges.back().begin(), {.peak = weigher.PlainPeak(n)});
  }
  std::vector<Banding> found;
  for (const auto cost : {&Banding::work, &Banding::lasting}) {
    for (int64_t cap = INT64_MAX; cap >= 0;) {
      const std::optional<Banding> path = CheapestPath(edges, cap, cost);
      if (!path) break;
      cap = path->peak - path->peak / kCapSteps - 1;
      if (!path->stages.empty() && std::ranges::count(found, path->stages, &Banding::stages) == 0)
        found.push_back(*path);
    }
  }
  std::ranges::stable_sort(found, {}, &Banding::work);
  return found;
}

}  // namespace tflq
