#include "converter/search/input_grid.h"

#include <cmath>

#include "graph/query.h"

namespace tflq {
namespace {

constexpr int64_t kSamples = 16;
constexpr size_t kValuesPerSample = 1024;
constexpr size_t kMostLevels = 256;

// The spacing of sorted values that repeat and lie on one even grid, or 0.
double GridStep(std::vector<float> values) {
  const size_t count = values.size();
  values.erase(std::unique(values.begin(), values.end()), values.end());
  if (values.size() < 16 || values.size() > kMostLevels || count < 4 * values.size()) return 0;
  double least = kInfinity;
  for (size_t i = 1; i < values.size(); ++i)
    least = std::min<double>(least, values[i] - values[i - 1]);
  const double span = double{values.back()} - values.front();
  const double step = span / std::round(span / least);
  const auto on_grid = [&](float value) {
    return std::abs(std::remainder(value - double{values.front()}, step)) < step / 64;
  };
  return std::ranges::all_of(values, on_grid) ? step : 0;
}

double RoundingError(const std::vector<float>& values, Range range) {
  const Encoding encoding = EncodingFor(range, DType::kInt8);
  const Range held = RangeOf(encoding);
  double sum = 0;
  for (const float value : values) {
    sum += std::pow(
        std::round(held.Clamp(value) / encoding.params.scale) * encoding.params.scale - value, 2);
  }
  return sum;
}

std::optional<Range> GridRange(std::vector<float> values, Range observed) {
  std::ranges::sort(values);
  const double step = GridStep(values);
  observed = WithZero(observed);
  if (!(step > 0) || !(observed.width() < (kMostLevels - 0.5) * step)) return std::nullopt;
  std::optional<Range> best;
  for (const double stretch : {1.0, 255.0 / 254, 255.0 / 256}) {
    const double scale = step * stretch;
    // The steps that the data leaves unused are shared between the two ends.
    const double spare = observed.lo < 0 ? std::max(255 - observed.width() / scale, 0.0) / 2 : 0;
    const double below = std::round(spare - observed.lo / scale);
    const Range range = {static_cast<float>(-below * scale),
                         static_cast<float>((255 - below) * scale)};
    if (!best || RoundingError(values, range) < RoundingError(values, *best)) best = range;
  }
  return best;
}

// Where a tensor is only shifted or scaled by one number, as by a model's own normalization: does
// that to its values, and returns the result's tensor. Otherwise returns kNoTensor.
int32_t Normalize(const Subgraph& graph, const UseIndex& uses, int32_t tensor,
                  std::vector<float>& values) {
  if (uses.consumers[tensor].size() != 1) return kNoTensor;
  const Use use = uses.consumers[tensor][0];
  const Node& node = graph.nodes[use.node];
  const bool subtracts = node.code == OpCode::kSub && use.operand == 0;
  if ((node.code != OpCode::kAdd && node.code != OpCode::kMul && !subtracts) ||
      FusedActivation(node) != Activation::kNone)
    return kNoTensor;
  const Tensor& other = graph.tensors[node.inputs[1 - use.operand]];
  if (!other.is_constant() || other.type != DType::kFloat32 || other.size() != 1) return kNoTensor;
  const float number = other.data.As<float>()[0];
  for (float& value : values) {
    value = node.code == OpCode::kMul ? value * number : value + (subtracts ? -number : number);
    if (!std::isfinite(value)) return kNoTensor;
  }
  return node.outputs[0];
}

}  // namespace

absl::StatusOr<std::map<TensorId, Range>> FitInputGrids(const Workbench& bench) {
  std::map<TensorId, Range> ranges;
  for (const Feed& feed : bench.feeds) {
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(bench.model, feed.signature));
    std::vector<std::vector<float>> values(entry.inputs.size());
    Sample sample;
    for (const int64_t index : EvenSubset(feed.samples->size(), kSamples)) {
      TFLQ_RETURN_IF_ERROR(feed.samples->Read(index, sample));
      for (size_t i = 0; i < std::min(values.size(), sample.size()); ++i) {
        if (sample[i].type != DType::kFloat32) continue;
        const std::span<const float> all = sample[i].As<float>();
        for (const int64_t at : EvenSubset(std::ssize(all), kValuesPerSample)) {
          if (std::isfinite(all[at])) values[i].push_back(all[at]);
        }
      }
    }
    const Subgraph& graph = bench.model.subgraphs[entry.subgraph];
    const UseIndex uses(graph);
    for (size_t i = 0; i < values.size(); ++i) {
      for (int32_t t = entry.inputs[i].tensor; t != kNoTensor;
           t = Normalize(graph, uses, t, values[i])) {
        const Range observed = bench.statistics.tensors[entry.subgraph][t].range();
        const std::optional<Range> range = GridRange(values[i], observed);
        if (!range) break;
        ranges[{entry.subgraph, t}] = *range;
      }
    }
  }
  return ranges;
}

}  // namespace tflq
