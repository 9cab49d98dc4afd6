#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "converter/normalize/passes.h"
#include "converter/normalize/rewrite.h"
#include "graph/query.h"

namespace tflq {
namespace {

Range RangeOf(const TrainedParams& grid) {
  const auto [scale, zero] = grid.quant.affine();
  const auto [lo, hi] = BoundsOf(grid.type);
  return {scale * static_cast<float>(lo - zero), scale * static_cast<float>(hi - zero)};
}

bool SameGrid(const TrainedParams& a, const TrainedParams& b) {
  return a.type == b.type && !a.quant.per_channel() && a.quant.affine() == b.quant.affine();
}

// One grid that clips as the two do together. There is none where they share only zero.
std::optional<TrainedParams> Merge(const std::optional<TrainedParams>& first,
                                   const TrainedParams& second) {
  if (!first) return second;
  const Range both = ClampTo(RangeOf(*first), RangeOf(second));
  if (both == RangeOf(second)) return second;
  if (both == RangeOf(*first)) return first;
  const float scale = both.width() / 255;
  if (!std::isnormal(scale)) return std::nullopt;
  const auto zero = static_cast<int32_t>(std::lround(-128 - both.lo / scale));
  return TrainedParams{DType::kInt8, QuantParams::Of({scale, std::clamp(zero, -128, 127)})};
}

class Resolver {
 public:
  explicit Resolver(Subgraph& graph)
      : graph_(graph), uses_(graph), stand_in_(graph.tensors.size()) {
    std::iota(stand_in_.begin(), stand_in_.end(), 0);
    for (const std::vector<Use>& readers : uses_.consumers) readers_.push_back(readers.size());
  }

  absl::Status Run() {
    ShareEqualRoundings();
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (!IsIdentity(graph_, node)) {
        graph_.nodes.push_back(std::move(node));
        continue;
      }
      const int32_t from = Find(node.inputs[0]);
      const int32_t to = node.outputs[0];
      if (tensor(to).trained && tensor(to).trained->quant.per_channel()) {
        return Unsupported("tensor '", tensor(to).name, "' was trained with a scale for each ",
                           "channel, which runtimes allow only for constants");
      }
      if (!MoveGrid(from, to) || !Join(from, to)) KeepApart(from, to);
    }
    for (Node& node : graph_.nodes) {
      for (std::vector<int32_t>* side : {&node.inputs, &node.outputs}) {
        for (int32_t& index : *side) index = Find(index);
      }
    }
    return absl::OkStatus();
  }

 private:
  Tensor& tensor(int32_t index) { return graph_.tensors[index]; }

  int32_t Find(int32_t index) const {
    while (index != kNoTensor && index < stand_in_.size() && stand_in_[index] != index) {
      index = stand_in_[index];
    }
    return index;
  }

  // Exporters often give each reader of a tensor its own pair.
  void ShareEqualRoundings() {
    std::map<std::tuple<int32_t, DType, float, int32_t>, int32_t> first;
    for (Node& node : graph_.nodes) {
      if (!IsIdentity(graph_, node)) continue;
      std::optional<TrainedParams>& grid = tensor(node.outputs[0]).trained;
      if (!grid || grid->quant.per_channel()) continue;
      const auto [scale, zero] = grid->quant.affine();
      const auto [place, added] =
          first.try_emplace({node.inputs[0], grid->type, scale, zero}, node.outputs[0]);
      if (added) continue;
      grid.reset();
      --readers_[node.inputs[0]];
      node.inputs[0] = place->second;
      ++readers_[node.inputs[0]];
    }
  }

  // Returns whether `from` has the values of `to` afterwards.
  bool MoveGrid(int32_t from, int32_t to) {
    Tensor& source = tensor(from);
    // State changes in place, so a copy of it must stay one.
    if (source.is_variable) return false;
    const std::optional<TrainedParams>& grid = tensor(to).trained;
    if (!grid || (source.trained && SameGrid(*source.trained, *grid))) return true;
    if (readers_[from] != 1 || uses_.is_output[from] || source.is_constant()) return false;
    std::optional<TrainedParams> merged = Merge(source.trained, *grid);
    if (!merged) return false;
    source.trained = tensor(to).trained = std::move(merged);
    return true;
  }

  // Makes one tensor of the two, unless each has a role at the graph's ends.
  bool Join(int32_t from, int32_t to) {
    if (uses_.is_output[to]) {
      if (uses_.is_output[from] || uses_.producer[from] < 0) return false;
      tensor(to).trained = tensor(from).trained;
      std::swap(from, to);
    }
    stand_in_[to] = from;
    readers_[from] += readers_[to] - 1;
    return true;
  }

  void KeepApart(int32_t from, int32_t to) {
    const Tensor& output = tensor(to);
    Shape shape = output.shape_signature.empty() ? output.shape : output.shape_signature;
    const bool constant = !shape.empty() && output.size() > 0 && std::ranges::count(shape, -1) <= 1;
    const int32_t new_shape = constant ? AddInts(graph_, to, "shape", std::move(shape))
                                       : AddShapeOf(graph_, from, to, graph_.nodes);
    graph_.nodes.push_back(
        {.code = OpCode::kReshape, .inputs = {from, new_shape}, .outputs = {to}});
  }

  Subgraph& graph_;
  UseIndex uses_;
  std::vector<size_t> readers_;
  std::vector<int32_t> stand_in_;
};

}  // namespace

absl::Status ResolveIdentities(Subgraph& graph) { return Resolver(graph).Run(); }

}  // namespace tflq
