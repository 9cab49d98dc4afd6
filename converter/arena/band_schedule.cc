#include <algorithm>
#include <numeric>

#include "converter/arena/bands.h"
#include "converter/targets/kernel_memory.h"
#include "graph/pattern.h"
#include "runtime/ops/weighted/window.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// CMSIS-NN pads no more axes.
constexpr size_t kHighestBandedRank = 4;

bool HasRows(const Tensor& tensor) {
  const bool can_be_copied =
      tensor.type == DType::kFloat32 || tensor.type == DType::kInt8 || tensor.type == DType::kInt16;
  return can_be_copied && tensor.size() > 1 && tensor.shape.size() <= kHighestBandedRank &&
         RowAxis(tensor.shape) + 1 < tensor.shape.size() && !tensor.quant.per_channel() &&
         !tensor.is_variable;
}

std::optional<RowAccess> WindowAccess(const Subgraph& graph, const Node& node, size_t axis) {
  const bool pools = node.inputs.size() == 1;
  const Shape filter = pools ? Shape{1, static_cast<int32_t>(node.options.Int("filter_height")),
                                     static_cast<int32_t>(node.options.Int("filter_width")), 1}
                             : graph.tensors[node.inputs[1]].shape;
  if (axis == 0 || filter.size() != 4) return std::nullopt;
  const absl::StatusOr<WindowGeometry> w =
      WindowOf(node.options, graph.tensors[node.inputs[0]].shape, filter[1], filter[2]);
  if (!w.ok()) return std::nullopt;
  const int32_t high = (w->filter_h - 1) * w->dilation_h + 1;
  const int32_t wide = (w->filter_w - 1) * w->dilation_w + 1;
  const int32_t bottom = std::max((w->out_h - 1) * w->stride_h + high - w->in_h - w->pad_top, 0);
  const int32_t right = std::max((w->out_w - 1) * w->stride_w + wide - w->in_w - w->pad_left, 0);
  RowAccess access = {{0}, axis == 1 ? high : wide, axis == 1 ? w->stride_h : w->stride_w};
  if (bottom + right == 0) return access;
  // An average leaves its padding out of the count, which no stored value can stand for.
  if (node.code == OpCode::kAveragePool2D) return std::nullopt;
  access.paddings = {0, 0, w->pad_top, bottom, w->pad_left, right, 0, 0};
  access.rows_before = access.paddings[2 * axis];
  return access;
}

// Each operand has the output's rows, or is broadcast along them.
std::optional<RowAccess> RowByRow(const Subgraph& graph, const Node& node, const OpDef& def) {
  const Shape& output = graph.tensors[node.outputs[0]].shape;
  const size_t from_back = output.size() - RowAxis(output);
  RowAccess access;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Tensor& input = graph.tensors[node.inputs[i]];
    if (input.shape.size() < from_back || input.shape[input.shape.size() - from_back] == 1)
      continue;
    if (!HasRows(input) || RowCount(input) != output[RowAxis(output)] ||
        RowAxis(input.shape) + from_back != input.shape.size() || def.weights.input == i) {
      return std::nullopt;
    }
    access.operands.push_back(i);
  }
  return access;
}

Rows Hull(Rows a, Rows b) {
  return a.count() == 0 ? b : Rows{std::min(a.first, b.first), std::max(a.end, b.end)};
}

}  // namespace

size_t RowAxis(const Shape& shape) {
  return std::ranges::find_if(shape, [](int32_t extent) { return extent > 1; }) - shape.begin();
}

int32_t AlignedRowStep(const Tensor& tensor) {
  return static_cast<int32_t>(kArenaAlignment / std::gcd(kArenaAlignment, RowBytes(tensor)));
}

std::optional<RowAccess> RowAccessOf(const Subgraph& graph, const Node& node,
                                     const RuntimeOptions& runtime) {
  using enum OpCode;
  if (node.outputs.size() != 1 || node.input(0) == kNoTensor) return std::nullopt;
  const Tensor& input = graph.tensors[node.inputs[0]];
  const Tensor& output = graph.tensors[node.outputs[0]];
  const OpDef& def = *FindOp(node, runtime);
  if (!HasRows(output)) return std::nullopt;
  // A concatenation along the rows has operands with other rows than its own.
  if (IsElementwise(node, def) || node.code == kConcatenation) {
    std::optional<RowAccess> access = RowByRow(graph, node, def);
    const bool joins = node.code == kConcatenation;
    return access && (!joins || access->operands.size() == node.inputs.size()) ? access
                                                                               : std::nullopt;
  }
  if (!HasRows(input)) return std::nullopt;
  const size_t axis = RowAxis(output.shape);
  if (IsReshape(node.code) || node.code == kFullyConnected || def.flow == Flow::kSoftmax)
    return RowCount(input) == RowCount(output) ? std::optional(RowAccess{{0}}) : std::nullopt;
  if (RowAxis(input.shape) != axis || input.shape.size() != output.shape.size())
    return std::nullopt;
  if (node.code == kConv2D || node.code == kDepthwiseConv2D || node.code == kMaxPool2D ||
      node.code == kAveragePool2D) {
    return WindowAccess(graph, node, axis);
  }
  if (node.code != kPad) return std::nullopt;
  const Tensor& amounts = graph.tensors[node.inputs[1]];
  if (!amounts.is_constant() || amounts.type != DType::kInt32 ||
      amounts.size() != 2 * std::ssize(input.shape)) {
    return std::nullopt;
  }
  const std::span<const int32_t> values = amounts.data.As<int32_t>();
  return RowAccess{{0}, 1, 1, {values.begin(), values.end()}, values[2 * axis]};
}

std::optional<BandSchedule> BandSchedule::Of(const Subgraph& graph,
                                             std::span<const std::optional<RowAccess>> accesses,
                                             const Stage& stage) {
  BandSchedule schedule;
  const int32_t length = stage.last - stage.first + 1;
  for (int32_t n = stage.first; n <= stage.last; ++n)
    schedule.tensors.push_back(graph.nodes[n].outputs[0]);
  for (int32_t n = stage.first; n <= stage.last; ++n) {
    std::vector<size_t>& sources = schedule.sources.emplace_back();
    for (const int operand : accesses[n]->operands) {
      const int32_t t = graph.nodes[n].inputs[operand];
      sources.push_back(schedule.SlotOf(t));
      if (sources.back() == schedule.tensors.size()) schedule.tensors.push_back(t);
    }
  }
  std::vector<int32_t> heights;
  for (const int32_t t : schedule.tensors) heights.push_back(RowCount(graph.tensors[t]));
  schedule.entries.resize((stage.bands + 1) * schedule.tensors.size());

  // Bands that start at aligned bytes can be written straight into the stage's output.
  const int32_t height = heights[length - 1];
  int32_t step = AlignedRowStep(graph.tensors[schedule.tensors[length - 1]]);
  if (step * stage.bands > height) step = 1;
  const auto edge = [&](int32_t band) {
    const auto even = static_cast<int32_t>(int64_t{height} * band / stage.bands);
    return band == stage.bands ? height : even / step * step;
  };
  std::vector<int32_t> done(length);
  for (int32_t band = 0; band < stage.bands; ++band) {
    schedule.at(band, length - 1).read = {edge(band), edge(band + 1)};
    if (edge(band) == edge(band + 1)) return std::nullopt;
    for (int32_t i = length - 1; i >= 0; --i) {
      Entry& entry = schedule.at(band, i);
      entry.kept = {done[i], done[i]};
      entry.made =
          stage.keeps_overlap ? Rows{done[i], std::max(entry.read.end, done[i])} : entry.read;
      if (stage.keeps_overlap) done[i] = entry.made.end;
      if (entry.made.count() == 0) continue;
      const Rows behind = accesses[stage.first + i]->Behind(entry.made);
      for (const size_t slot : schedule.sources[i]) {
        const Rows real = {std::max(behind.first, 0), std::min(behind.end, heights[slot])};
        if (real.count() == 0) return std::nullopt;
        schedule.at(band, slot).read = Hull(schedule.at(band, slot).read, real);
      }
    }
  }
  for (int32_t i = 0; i < length && stage.keeps_overlap; ++i) {
    int32_t needed = INT32_MAX;
    for (int32_t band = stage.bands - 1; band >= 0; --band) {
      Entry& entry = schedule.at(band, i);
      if (entry.read.count() > 0) needed = std::min(needed, entry.read.first);
      entry.kept.first = std::min(needed, entry.kept.end);
    }
  }
  return schedule;
}

}  // namespace tflq
