// Micro gives every tensor a space of its own while it is alive. An offline plan can do better:
//
//   - A reshape, or a slice of whole rows, lies inside its input, and a concatenation of whole rows
//     around its inputs. Their kernels then copy each byte onto itself.
//   - An elementwise operator writes over an operand that nothing else needs.
//
// Tensors that are tied in these ways form a group, which moves as one. Groups are placed one after
// another, each as low as it fits. Then the one that ends highest is moved forward in the order,
// again and again (Joslin and Clements, "Squeaky Wheel Optimization", 1999).
//
// No layer's output overlaps its input: that would depend on the order in which a vendor's kernel
// reads and writes.

#include "converter/arena/memory_plan.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "converter/targets/footprint.h"
#include "converter/targets/kernel_memory.h"
#include "graph/pattern.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Budgets of time. Each round of each first order compares all pairs of buffers.
constexpr int64_t kMostRounds = 400;
constexpr int64_t kMostComparisons = 40'000'000;

using Group = std::vector<int32_t>;

// Where a SLICE's output starts in its input, in bytes, if it is one stretch of it.
std::optional<int64_t> StartOfStretch(const Subgraph& graph, const Node& slice) {
  const Tensor& whole = graph.tensors[slice.inputs[0]];
  const Tensor& begin = graph.tensors[slice.inputs[1]];
  const Shape& part = graph.tensors[slice.outputs[0]].shape;
  if (!begin.is_constant() || begin.type != DType::kInt32 || part.size() != whole.shape.size() ||
      begin.size() != std::ssize(part)) {
    return std::nullopt;
  }
  int64_t start = 0;
  bool is_inner = false;
  for (size_t axis = 0; axis < part.size(); ++axis) {
    if (is_inner && part[axis] != whole.shape[axis]) return std::nullopt;
    is_inner |= part[axis] > 1;
    start = start * whole.shape[axis] + begin.data.As<int32_t>()[axis];
  }
  return ByteSize(whole.type, start);
}

// Ties the tensors that can share bytes. Offsets count from any point of their group. Two members
// that are alive together hold the same values where they overlap, except at the one step at which
// a node writes over its operand.
class Aliases {
 public:
  Aliases(const Model& model, Footprint& footprint, const RuntimeOptions& runtime)
      : buffers_(footprint.buffers), group_of_(buffers_.size()), callers_(model.subgraphs.size()) {
    for (int32_t b = 0; b < std::ssize(buffers_); ++b) {
      buffers_[b].offset = 0;
      group_of_[b] = b;
      groups_.push_back({b});
    }
    for (const auto& [id, step] : footprint.steps) {
      for (const int32_t s : CalledSubgraphs(model.subgraphs[id.subgraph].nodes[id.node]))
        ++callers_[s];
    }
    for (const auto& [id, step] : footprint.steps) {
      const Subgraph& graph = model.subgraphs[id.subgraph];
      const Node& node = graph.nodes[id.node];
      if (node.outputs.empty() || node.input(0) == kNoTensor) continue;
      const int32_t base = footprint.first_buffer[id.subgraph];
      const int32_t output = base + node.outputs[0];
      if (IsReshape(node.code)) {
        PlaceInside(output, base + node.inputs[0], 0);
      } else if (node.code == OpCode::kSlice) {
        if (const auto start = StartOfStretch(graph, node))
          PlaceInside(output, base + node.inputs[0], *start);
      } else if (node.code == OpCode::kConcatenation) {
        Surround(graph, node, base);
      } else if (node.code == OpCode::kWhile) {
        ShareInvariants(model, node, base, footprint);
      } else if (node.code == OpCode::kDynamicUpdateSlice) {
        if (group_of_[base + node.inputs[0]] != group_of_[base + node.inputs[1]])
          WriteOver(output, base + node.inputs[0], step);
      } else if (IsElementwise(node, *FindOp(node, runtime))) {
        const Tensor& result = graph.tensors[node.outputs[0]];
        for (const int32_t t : node.inputs) {
          const Tensor& operand = graph.tensors[t];
          if (operand.shape == result.shape && operand.type == result.type)
            WriteOver(output, base + t, step);
        }
      }
    }
  }

  std::vector<Group> TakeGroups() && {
    std::erase_if(groups_, [&](const Group& g) { return g.empty() || buffers_[g[0]].bytes == 0; });
    return std::move(groups_);
  }

 private:
  const Group& GroupOf(int32_t b) const { return groups_[group_of_[b]]; }

  // Moves the whole group of `part`. Vendors' kernels count on Micro's alignment.
  void Tie(int32_t part, int32_t whole, int64_t start) {
    if (buffers_[part].bytes == 0 || buffers_[whole].bytes == 0 || start % kArenaAlignment != 0 ||
        group_of_[part] == group_of_[whole]) {
      return;
    }
    const int64_t shift = buffers_[whole].offset + start - buffers_[part].offset;
    for (const int32_t member : std::exchange(groups_[group_of_[part]], {})) {
      buffers_[member].offset += shift;
      groups_[group_of_[member] = group_of_[whole]].push_back(member);
    }
  }

  // For a tensor that has just come alive.
  void PlaceInside(int32_t part, int32_t whole, int64_t start) {
    if (GroupOf(part).size() == 1 && start + buffers_[part].bytes <= buffers_[whole].bytes)
      Tie(part, whole, start);
  }

  void WriteOver(int32_t output, int32_t operand, int32_t step) {
    const auto objects = [&](int32_t member) {
      const Buffer& other = buffers_[member];
      return other.last > step || (other.last == step && other.bytes != buffers_[operand].bytes);
    };
    if (HoldsItsGroup(operand) && std::ranges::none_of(GroupOf(operand), objects))
      PlaceInside(output, operand, 0);
  }

  void Surround(const Subgraph& graph, const Node& join, int32_t base) {
    const Shape& shape = graph.tensors[join.outputs[0]].shape;
    const int64_t stated = join.options.Int("axis");
    const size_t axis = stated < 0 ? stated + shape.size() : stated;
    if (axis >= shape.size() || NumElements(std::span(shape).first(axis)) != 1) return;
    int64_t start = 0;
    for (const int32_t t : join.inputs) {
      const Tensor& part = graph.tensors[t];
      const int64_t bytes = ByteSize(part.type, part.size());
      if (bytes == ArenaBytes(part) && HoldsItsGroup(base + t))
        Tie(base + t, base + join.outputs[0], start);
      start += bytes;
    }
  }

  // All that is tied to it lies within it. A group never grows beyond its largest member.
  bool HoldsItsGroup(int32_t b) const {
    const Buffer& own = buffers_[b];
    return std::ranges::all_of(GroupOf(b), [&](int32_t member) {
      const Buffer& other = buffers_[member];
      return other.offset >= own.offset && other.offset + other.bytes <= own.offset + own.bytes;
    });
  }

  // An operand that the body hands on unchanged, as a recurrent layer does with its sequence.
  void ShareInvariants(const Model& model, const Node& loop, int32_t base,
                       const Footprint& footprint) {
    const std::vector<int32_t> callees = CalledSubgraphs(loop);
    const Subgraph& body = model.subgraphs[callees[1]];
    const auto is_own = [&](int32_t s) {
      return callers_[s] == 1 && model.subgraphs[s].inputs.size() == loop.inputs.size();
    };
    if (!std::ranges::all_of(callees, is_own)) return;
    for (size_t i = 0; i < std::min({loop.inputs.size(), loop.outputs.size(), body.outputs.size()});
         ++i) {
      if (body.outputs[i] != body.inputs[i]) continue;
      const int32_t output = base + loop.outputs[i];
      PlaceInside(output, base + loop.inputs[i], 0);
      for (const int32_t s : callees)
        PlaceInside(footprint.BufferOf({s, model.subgraphs[s].inputs[i]}), output, 0);
    }
  }

  std::vector<Buffer>& buffers_;
  std::vector<int32_t> group_of_;
  std::vector<Group> groups_;
  // For each subgraph.
  std::vector<int> callers_;
};

int64_t EndOf(const Group& group, const std::vector<Buffer>& buffers) {
  int64_t end = 0;
  for (const int32_t b : group) end = std::max(end, buffers[b].offset + buffers[b].bytes);
  return end;
}

struct Placement {
  std::vector<Group> order;
  std::vector<Buffer> buffers;
  int64_t reach = 0;
  // The position in the order of the first group that ends there.
  size_t highest = 0;
};

// Moves each group in turn to the lowest place at which it meets none of the earlier ones.
Placement PlaceInOrder(std::vector<Group> order, std::vector<Buffer> buffers) {
  std::vector<Buffer> placed;
  std::vector<std::pair<int64_t, int64_t>> barred;
  std::pair<int64_t, size_t> highest = {0, 0};
  for (size_t g = 0; g < order.size(); ++g) {
    int64_t shift = INT64_MIN;
    barred.clear();
    for (const int32_t b : order[g]) {
      const Buffer& own = buffers[b];
      shift = std::max(shift, -own.offset);
      for (const Buffer& other : placed) {
        if (!other.AliveWith(own)) continue;
        const int64_t distance = other.offset - own.offset;
        barred.emplace_back(distance - own.bytes, distance + other.bytes);
      }
    }
    std::ranges::sort(barred);
    for (const auto& [from, to] : barred) {
      if (from < shift) shift = std::max(shift, to);
    }
    for (const int32_t b : order[g]) {
      buffers[b].offset += shift;
      placed.push_back(buffers[b]);
    }
    if (const int64_t end = EndOf(order[g], buffers); end > highest.first) highest = {end, g};
  }
  return {std::move(order), std::move(buffers), highest.first, highest.second};
}

// The orders to start from: by size, by size times lifetime, and by size with the later groups
// first. The last lets a stage's output grow into the space that its input gives up.
std::vector<std::vector<Group>> FirstOrders(const std::vector<Group>& groups,
                                            const std::vector<Buffer>& buffers) {
  const auto size = [&](const Group& group) { return EndOf(group, buffers); };
  const auto area = [&](const Group& group) {
    int64_t sum = 0;
    for (const int32_t b : group)
      sum += buffers[b].bytes * (buffers[b].last - buffers[b].first + 1);
    return sum;
  };
  const int64_t largest = size(std::ranges::max(groups, {}, size));
  const auto late = [&](const Group& group) {
    return std::pair(4 * size(group) >= largest ? buffers[group[0]].first : -1, size(group));
  };
  std::vector<std::vector<Group>> orders(3, groups);
  std::ranges::stable_sort(orders[0], std::greater(), size);
  std::ranges::stable_sort(orders[1], std::greater(), area);
  std::ranges::stable_sort(orders[2], std::greater(), late);
  return orders;
}

}  // namespace

void PlanMemory(Model& model, int64_t goal, const RuntimeOptions& runtime) {
  // Micro looks up the state of any subgraph among the offsets of the first.
  for (const Subgraph& graph : std::span(model.subgraphs).subspan(1)) {
    if (std::ranges::any_of(graph.tensors, &Tensor::is_variable)) return;
  }
  // Scratch buffers are planned too, which leaves the gaps in which Micro will put them.
  Footprint footprint(model, runtime, /*with_cmsis=*/true);
  const std::vector<Group> groups = Aliases(model, footprint, runtime).TakeGroups();
  if (groups.empty()) return;
  const int64_t count =
      std::ranges::count_if(footprint.buffers, [](const Buffer& b) { return b.bytes > 0; });
  const int64_t rounds = std::min(kMostRounds, 2 * kMostComparisons / (count * count));
  std::minstd_rand random;
  Placement best = {.reach = INT32_MAX};
  for (std::vector<Group>& first : FirstOrders(groups, footprint.buffers)) {
    Placement now = PlaceInOrder(std::move(first), footprint.buffers);
    for (int64_t round = 1; round <= rounds && footprint.Arena(now.reach) > goal; ++round) {
      std::vector<Group> order = now.order;
      // Now and then another group moves, since it may be what holds the highest one up.
      const size_t from = now.highest > 0 && round % 4 != 0 ? now.highest : random() % order.size();
      std::rotate(order.begin() + random() % (from + 1), order.begin() + from,
                  order.begin() + from + 1);
      Placement next = PlaceInOrder(std::move(order), now.buffers);
      if (next.reach <= now.reach) now = std::move(next);
    }
    if (now.reach < best.reach) best = std::move(now);
    if (footprint.Arena(best.reach) <= goal) break;
  }
  std::vector<Buffer>& buffers = best.buffers;
  if (buffers.empty()) return;
  for (Buffer& buffer : buffers) buffer.offset = buffer.bytes > 0 ? buffer.offset : -1;
  StoreMemoryPlan(std::span(buffers).first(footprint.first_buffer.back()), model);
}

}  // namespace tflq
