#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "converter/core/layer.h"
#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

// A few neurons of a feed-forward block reach values up to a thousand times those of the rest, and
// set the step for all. The block is a sum over its neurons, so those few get a block of their own,
// with its own scales. The cut is where the predicted noise, the sum over the neurons of the
// squared step times the squared length of the neuron's column in the last layer, is least.

namespace tflq {
namespace {

constexpr size_t kMostGroups = 3;
// A cut has to leave at most this share of the block's rounding noise.
constexpr double kWorthwhileNoise = 0.6;
// Kernels work on this many channels at a time.
constexpr size_t kGroupMultiple = 4;
// New data takes the ordinary neurons further than the samples did.
constexpr double kOrdinaryHeadroom = 1.25;

using Neurons = std::vector<int32_t>;

// The rounding noise that a group adds to the block's output, in units of 1/(12 * 255^2).
class NoiseModel {
 public:
  NoiseModel(const RowSurvey& hidden, const RowSurvey& output, const DenseWeights& down)
      : column_powers_(down.depth) {
    for (int32_t unit = 0; unit < down.units; ++unit) {
      const std::span<const float> row = down.Row(unit);
      for (int32_t n = 0; n < down.depth; ++n) column_powers_[n] += row[n] * row[n];
    }
    for (int32_t n = 0; n < down.depth; ++n)
      ranges_.push_back(WithZero({hidden.channel_lo[n], hidden.channel_hi[n]}));
    // Rotated rows reach about four times their root mean square, either way.
    const double length = output.lengths.empty() ? 0 : Median(output.lengths);
    noise_of_sum_ = 64 * length * length;
  }

  // Widest first.
  Neurons Sorted() const {
    Neurons neurons(ranges_.size());
    std::iota(neurons.begin(), neurons.end(), 0);
    std::ranges::stable_sort(neurons, std::greater(),
                             [&](int32_t n) { return ranges_[n].width(); });
    return neurons;
  }

  // How many of the sorted neurons should have a group of their own; 0 for none.
  size_t BestCut(const Neurons& sorted) const {
    // The widest neurons keep their step whatever the cut is, so their own noise is left out.
    const auto power_at = [&](size_t i) {
      return i < kGroupMultiple ? 0 : column_powers_[sorted[i]];
    };
    double power = 0;
    for (size_t i = 0; i < sorted.size(); ++i) power += power_at(i);
    const double widest = std::pow(ranges_[sorted[0]].width(), 2);
    // The input of the activation is rounded too, which about doubles the noise.
    double least = kWorthwhileNoise * (2 * power * widest + noise_of_sum_);
    size_t best = 0;
    double large_power = 0;
    for (size_t count = 1; count <= sorted.size() / 2; ++count) {
      large_power += power_at(count - 1);
      const double ordinary = std::pow(kOrdinaryHeadroom * ranges_[sorted[count]].width(), 2);
      const double noise =
          2 * (large_power * widest + (power - large_power) * ordinary) + 2 * noise_of_sum_;
      if (count % kGroupMultiple != 0 || noise >= least) continue;
      least = noise;
      best = count;
    }
    return best;
  }

 private:
  std::vector<double> column_powers_;
  std::vector<Range> ranges_;
  double noise_of_sum_ = 0;
};

// The ordinary group comes last.
std::vector<Neurons> ChooseGroups(const NoiseModel& noise) {
  std::vector<Neurons> groups = {noise.Sorted()};
  while (groups.size() < kMostGroups) {
    const auto cut = static_cast<int64_t>(noise.BestCut(groups.back()));
    if (cut == 0) break;
    Neurons rest(groups.back().begin() + cut, groups.back().end());
    groups.back().resize(cut);
    groups.push_back(std::move(rest));
  }
  for (Neurons& group : groups) std::ranges::sort(group);
  return groups;
}

std::vector<float> Picked(std::span<const float> values, const Neurons& neurons) {
  std::vector<float> picked;
  for (size_t i = 0; i < neurons.size() && !values.empty(); ++i)
    picked.push_back(values[neurons[i]]);
  return picked;
}

// Builds a copy of the block for some of its neurons, and returns that copy's output.
class GroupBuilder {
 public:
  GroupBuilder(GraphEditor& editor, const Neurons& neurons, std::string step)
      : editor_(editor),
        neurons_(neurons),
        count_(static_cast<int32_t>(neurons.size())),
        step_(std::move(step)) {}

  int32_t Build(const FeedForward& block, bool with_bias) {
    for (const int32_t id : block.ups) {
      const DenseWeights whole = *DenseAt(editor_, id);
      std::vector<float> rows;
      rows.reserve(neurons_.size() * whole.depth);
      for (const int32_t n : neurons_)
        rows.insert(rows.end(), whole.Row(n).begin(), whole.Row(n).end());
      AddLayer(id, {count_, whole.depth, Bytes::Of(std::move(rows)), Picked(whole.bias, neurons_)});
    }
    for (const int32_t id : block.activation) AddActivationNode(id);
    const DenseWeights whole = *DenseAt(editor_, block.down);
    std::vector<float> columns;
    columns.reserve(neurons_.size() * whole.units);
    for (int32_t unit = 0; unit < whole.units; ++unit)
      std::ranges::copy(Picked(whole.Row(unit), neurons_), std::back_inserter(columns));
    return AddLayer(block.down, {whole.units, count_, Bytes::Of(std::move(columns)),
                                 with_bias ? whole.bias : std::vector<float>()});
  }

 private:
  int32_t AddLayer(int32_t id, const DenseWeights& weights) {
    const Node& whole = editor_.node(id);
    Replacement with(editor_, id);
    Node node = DenseNode(editor_, with, step_, CopyOf(whole.inputs[0]), weights);
    node.options = whole.options;
    node.version = std::max(whole.version, 1);
    return Add(with, std::move(node), weights.units);
  }

  void AddActivationNode(int32_t id) {
    Node node = editor_.node(id);
    Replacement with(editor_, id);
    if (node.code == OpCode::kReshape) {
      const Shape shape = WithWidth(editor_.tensor(node.outputs[0]).open_shape(), count_);
      Add(with, ReshapeNode(with, step_ + "_shape", CopyOf(node.inputs[0]), shape), count_);
      return;
    }
    for (int32_t& input : node.inputs) {
      const Tensor& tensor = editor_.tensor(input);
      const bool per_neuron = tensor.is_constant() && tensor.size() > 1;
      input = per_neuron ? with.Floats(step_ + "_constant", {count_},
                                       Picked(tensor.data.As<float>(), neurons_))
                         : CopyOf(input);
    }
    Add(with, std::move(node), count_);
  }

  int32_t Add(Replacement& with, Node node, int32_t width) {
    const Shape shape = WithWidth(editor_.tensor(with.output()).open_shape(), width);
    node.absorbed.clear();
    return copies_[with.output()] = with.Add(step_, std::move(node), shape);
  }

  int32_t CopyOf(int32_t tensor) const {
    return copies_.contains(tensor) ? copies_.at(tensor) : tensor;
  }

  GraphEditor& editor_;
  const Neurons& neurons_;
  int32_t count_;
  std::string step_;
  std::map<int32_t, int32_t> copies_;
};

void SplitBlock(GraphEditor& editor, const FeedForward& block, const std::vector<Neurons>& groups) {
  std::vector<int32_t> outputs;
  for (size_t g = 0; g < groups.size(); ++g)
    outputs.push_back(
        GroupBuilder(editor, groups[g], Cat("group", g)).Build(block, g + 1 == groups.size()));
  Replacement with(editor, block.down);
  int32_t sum = outputs[0];
  for (size_t g = 1; g + 1 < outputs.size(); ++g)
    sum = with.Add(Cat("groups_to", g), MakeNode(OpCode::kAdd, {sum, outputs[g]}));
  with.Finish(MakeNode(OpCode::kAdd, {sum, outputs.back()}), "groups");
}

}  // namespace

int64_t GroupNeurons(Model& model, const TransformerContext& context) {
  const std::set<const uint8_t*> shared = SharedConstants(model);
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    const auto is_shared = [&](int32_t id) {
      return shared.contains(editor.tensor(editor.node(id).inputs[1]).data.data());
    };
    return std::ranges::count_if(
        FindFeedForwards(editor, context.runtime), [&](const FeedForward& block) {
          const Node& down = editor.node(block.down);
          const RowSurvey& hidden = context.survey[{subgraph, down.inputs[0]}];
          if (hidden.channel_hi.empty() || is_shared(block.down) ||
              std::ranges::any_of(block.ups, is_shared))
            return false;
          const std::vector<Neurons> groups = ChooseGroups(NoiseModel(
              hidden, context.survey[{subgraph, down.outputs[0]}], *DenseAt(editor, block.down)));
          if (groups.size() > 1) SplitBlock(editor, block, groups);
          return groups.size() > 1;
        });
  });
}

}  // namespace tflq
