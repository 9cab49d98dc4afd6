#include "converter/ranges/token_ranges.h"

#include <algorithm>
#include <cmath>

#include "converter/reshape/passes.h"
#include "converter/transformer/parts.h"
#include "kernels/statistics.h"

namespace tflq {
namespace {

// A stage of a norm gets rows that are up to a third off in their mean square.
constexpr float kRoomForRowValues = 1.5f;
constexpr float kMaskingTerm = -1000;

class RangeAdjuster {
 public:
  RangeAdjuster(const Subgraph& graph, const GraphStatistics& statistics, bool wide,
                GraphRanges& ranges)
      : graph_(graph), uses_(graph), statistics_(statistics), wide_(wide), ranges_(ranges) {}

  void Run() {
    for (int32_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      if (node.region < 0 || node.outputs.empty() || statistics_[node.outputs[0]].finite.empty())
        continue;
      const std::string_view kind = RegionKind(graph_, node);
      const bool per_row = WidthOf(graph_.tensors[node.outputs[0]]) == 1;
      if (kind == kNormRegion && per_row) GiveRoom(node.outputs[0]);
      if (kind == kResidualRegion && per_row) AdjustGain(node);
      if (kind == kResidualRegion && !per_row && node.code == OpCode::kMul) KeepGridOfRows(node);
      if (kind == kAttentionRegion && node.code == OpCode::kAdd) KeepGridOfScores(n);
      // The samples may lack the shortest texts.
      if (kind == kPoolingRegion && node.code == OpCode::kGather)
        Fix(node.outputs[0], FindExtent(graph_.tensors[node.inputs[0]].data.As<float>()).finite);
    }
  }

 private:
  void Fix(int32_t tensor, Range range) {
    ranges_.tensors[tensor] = range;
    ranges_.estimated[tensor] = false;
  }

  void GiveRoom(int32_t tensor) {
    const Range seen = WithZero(statistics_[tensor].finite);
    Fix(tensor, {kRoomForRowValues * seen.lo, kRoomForRowValues * seen.hi});
  }

  // With 1 as the last value of the grid, a gain of 1 is exact.
  void AdjustGain(const Node& node) {
    const bool squares = node.code == OpCode::kMul && node.inputs[0] == node.inputs[1];
    if (squares || node.code == OpCode::kMean || node.code == OpCode::kBatchMatmul ||
        IsReshape(node.code) || node.code == OpCode::kAdd || node.code == OpCode::kFullyConnected) {
      return GiveRoom(node.outputs[0]);
    }
    Fix(node.outputs[0], {0, 1});
  }

  void KeepGridOfRows(const Node& product) {
    const Range rows = ranges_.tensors[product.inputs[0]];
    const int32_t output = product.outputs[0];
    // On a much finer grid, rounding again costs little.
    if (WidthOf(graph_.tensors[product.inputs[1]]) == 1 && !rows.empty() &&
        2 * ranges_.tensors[output].width() > rows.width()) {
      Fix(output, rows);
    }
  }

  // Whether each value is zero or hides a key.
  bool IsMask(int32_t tensor) const {
    if (graph_.tensors[tensor].is_constant()) {
      return std::ranges::all_of(graph_.tensors[tensor].data.As<float>(),
                                 [](float term) { return term == 0 || term < kMaskingTerm; });
    }
    if (uses_.producer[tensor] < 0) return false;
    const Node& node = graph_.nodes[uses_.producer[tensor]];
    const auto is_constant_mask = [&](int32_t t) {
      return graph_.tensors[t].is_constant() && IsMask(t);
    };
    if (node.code == OpCode::kMinimum)
      return is_constant_mask(node.inputs[1]) && IsMask(node.inputs[0]);
    if (node.code == OpCode::kSelectV2)
      return is_constant_mask(node.inputs[1]) && is_constant_mask(node.inputs[2]);
    return node.code == OpCode::kGather && is_constant_mask(node.inputs[0]);
  }

  void KeepGridOfScores(int32_t n) {
    const Node& sum = graph_.nodes[n];
    const int operand = IsMask(sum.inputs[1]) ? 1 : 0;
    const int32_t mask = sum.inputs[operand];
    const Range masked = ranges_.tensors[sum.outputs[0]];
    if (!IsMask(mask) || masked.empty() || !(masked.lo > kMaskingTerm)) return;
    // The mask has to take the largest score below the smallest.
    const Range hiding = {-WithZero(masked).width(), 0};
    ranges_.windows[n][operand] = Hull(ranges_.windows[n][operand], hiding);
    if (!graph_.tensors[mask].is_constant()) Fix(mask, Hull(ranges_.tensors[mask], hiding));
    Range range = masked;
    for (int32_t scores = sum.inputs[1 - operand]; !wide_;) {
      Fix(scores, range);
      if (uses_.producer[scores] < 0) break;
      const Node& node = graph_.nodes[uses_.producer[scores]];
      const std::optional<float> factor =
          node.code == OpCode::kMul ? UniformValue(graph_.tensors[node.inputs[1]]) : std::nullopt;
      if (!IsReshape(node.code) && !(factor > 0)) break;
      range = {range.lo / factor.value_or(1), range.hi / factor.value_or(1)};
      scores = node.inputs[0];
    }
  }

  const Subgraph& graph_;
  UseIndex uses_;
  const GraphStatistics& statistics_;
  bool wide_;
  GraphRanges& ranges_;
};

}  // namespace

void AdjustTransformerRanges(const Subgraph& graph, const GraphStatistics& statistics, bool wide,
                             GraphRanges& ranges) {
  if (!graph.regions.empty()) RangeAdjuster(graph, statistics, wide, ranges).Run();
}

}  // namespace tflq
