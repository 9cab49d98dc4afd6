#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/core/layer.h"
#include "converter/transformer/rewrites.h"

// What all keys have in common adds the same amount to a whole row of scores, which the softmax
// ignores. It can still be most of the scores' range: up to 300 in DINOv2, where the rest is 30. So
// the mean key is taken off the layer's bias (SageAttention, Zhang et al. 2024).
//
// The shares of a row add up to 1, so the mean value can move to the bias of the next layer too. It
// is then safe from shares that no longer add up once they are rounded. Large channels of the
// values are scaled down, and the next layer's weights for them up.

namespace tflq {
namespace {

// Channels of the values above this quantile are scaled down, by a little less than their excess,
// since the next layer's weights for them grow.
constexpr float kOrdinaryValues = 0.75f;
constexpr float kValueBalance = 0.75f;

// Each element of a result is factor * (one channel of a layer's output) + term.
struct ChannelTrace {
  std::vector<int32_t> channels;
  std::vector<float> factors;
  bool has_terms = false;
};

// Runs the nodes after a layer on the numbers of its channels. `other` is a second input.
std::optional<ChannelTrace> TraceChannels(const GraphEditor& editor, int32_t dense,
                                          const std::vector<int32_t>& nodes, int32_t result,
                                          std::optional<std::pair<int32_t, float>> other,
                                          const RuntimeOptions& runtime) {
  const int32_t output = editor.node(dense).outputs[0];
  std::vector<int32_t> inputs = {output};
  if (other) inputs.push_back(other->first);
  const std::optional<Excerpt> excerpt = ExcerptOf(editor, nodes, inputs, {result}, runtime);
  if (!excerpt) return std::nullopt;
  std::vector<float> numbers(WidthOf(editor.tensor(output)));
  std::iota(numbers.begin(), numbers.end(), 0.0f);
  std::vector<std::vector<float>> results;
  for (const std::vector<float>& values : {std::vector{0.0f}, std::vector{1.0f}, numbers}) {
    std::vector<Array> arrays = {ArrayFor(editor.tensor(output), values)};
    if (other) arrays.push_back(ArrayFor(editor.tensor(other->first), std::array{other->second}));
    auto outputs = excerpt->Run(arrays);
    if (!outputs.ok()) return std::nullopt;
    results.push_back(std::move((*outputs)[0]));
  }
  ChannelTrace trace;
  for (size_t i = 0; i < results[0].size(); ++i) {
    const float factor = results[1][i] - results[0][i];
    const float number = (results[2][i] - results[0][i]) / factor;
    if (!(number > -0.5f && number < static_cast<float>(numbers.size()) - 0.5f))
      return std::nullopt;
    trace.channels.push_back(static_cast<int32_t>(std::lround(number)));
    trace.factors.push_back(factor);
    trace.has_terms |= results[0][i] != 0;
  }
  return trace;
}

void MarkProjectionChanged(GraphEditor& editor, const Projection& projection,
                           std::string_view step) {
  for (const int32_t id : projection.nodes) {
    for (const int32_t output : editor.node(id).outputs) MarkChanged(editor.tensor(output), step);
  }
}

// Whether only the attention sees what the layer computes.
bool IsPrivateLayer(const GraphEditor& editor, const Attention& attention, const Projection& way) {
  const auto is_private = [&](int32_t id) {
    return std::ranges::all_of(editor.node(id).outputs, [&](int32_t output) {
      return IsReadOnlyBy(editor, output, attention.nodes);
    });
  };
  return way.dense >= 0 && is_private(way.dense) && std::ranges::all_of(way.nodes, is_private);
}

bool CentreKeysOf(GraphEditor& editor, const Attention& attention, const RowSurvey& seen,
                  const RuntimeOptions& runtime) {
  const Projection& keys = attention.keys;
  const int32_t operand = editor.node(attention.scores).inputs[attention.keys_operand];
  const auto trace = TraceChannels(editor, keys.dense, keys.nodes, operand, std::nullopt, runtime);
  if (!trace) return false;
  DenseWeights weights = *DenseAt(editor, keys.dense);
  weights.bias.resize(weights.units);
  std::vector<bool> is_key(weights.units);
  for (const int32_t channel : trace->channels) is_key[channel] = true;
  for (int32_t c = 0; c < weights.units; ++c)
    weights.bias[c] -= is_key[c] ? seen.channel_means[c] : 0;
  SetWeights(editor, keys.dense, weights);
  MarkChanged(editor.tensor(editor.node(keys.dense).outputs[0]), "centred");
  MarkProjectionChanged(editor, keys, "centred");
  for (const int32_t id : attention.nodes) {
    const bool holds_scores = id >= attention.scores && id < attention.softmax &&
                              editor.tensor(editor.node(id).outputs[0]).size() ==
                                  editor.tensor(editor.node(attention.softmax).outputs[0]).size();
    if (holds_scores) MarkChanged(editor.tensor(editor.node(id).outputs[0]), "centred");
  }
  return true;
}

// For each channel of the layer, what it is divided by.
std::vector<float> ValueDivisors(const RowSurvey& seen, const std::set<int32_t>& channels) {
  const auto peak = [&](int32_t c) {
    return std::max(seen.channel_hi[c] - seen.channel_means[c],
                    seen.channel_means[c] - seen.channel_lo[c]);
  };
  std::vector<float> peaks;
  for (const int32_t c : channels) peaks.push_back(peak(c));
  std::ranges::sort(peaks);
  const float ordinary =
      peaks[static_cast<size_t>(kOrdinaryValues * static_cast<float>(peaks.size()))];
  std::vector<float> divisors(seen.channel_means.size(), 1);
  for (const int32_t c : channels) {
    if (ordinary > 0 && peak(c) > ordinary)
      divisors[c] = std::pow(peak(c) / ordinary, kValueBalance);
  }
  return divisors;
}

bool BalanceValuesOf(GraphEditor& editor, const Attention& attention, const RowSurvey& seen,
                     const RuntimeOptions& runtime) {
  const Projection& values = attention.values;
  const Projection& output = attention.output;
  std::vector<int32_t> nodes = values.nodes;
  nodes.push_back(attention.mix);
  nodes.insert(nodes.end(), output.nodes.begin(), output.nodes.end());
  const int32_t shares = editor.node(attention.mix).inputs[1 - attention.values_operand];
  const int32_t keys = WidthOf(editor.tensor(editor.node(attention.softmax).outputs[0]));
  const auto trace = TraceChannels(editor, values.dense, nodes, editor.node(output.dense).inputs[0],
                                   std::pair(shares, 1 / static_cast<float>(keys)), runtime);
  if (!trace) return false;
  DenseWeights before = *DenseAt(editor, values.dense);
  DenseWeights after = *DenseAt(editor, output.dense);
  // The trace ran on the shapes that the file states, and nothing makes those agree.
  if (after.depth == 0 || std::ssize(trace->channels) < after.depth) return false;
  const std::set<int32_t> channels(trace->channels.begin(), trace->channels.begin() + after.depth);
  const std::vector<float> divisors =
      trace->has_terms ? std::vector<float>(before.units, 1) : ValueDivisors(seen, channels);

  std::vector<float> matrix;
  before.bias.resize(before.units);
  for (int32_t c = 0; c < before.units; ++c) {
    if (channels.contains(c))
      before.bias[c] = (before.bias[c] - seen.channel_means[c]) / divisors[c];
    for (const float weight : before.Row(c)) matrix.push_back(weight / divisors[c]);
  }
  before.matrix = Bytes::Of(std::exchange(matrix, {}));
  after.bias.resize(after.units);
  for (int32_t unit = 0; unit < after.units; ++unit) {
    const std::span<const float> row = after.Row(unit);
    for (int32_t j = 0; j < after.depth; ++j) {
      const int32_t c = trace->channels[j];
      after.bias[unit] += row[j] * trace->factors[j] * seen.channel_means[c];
      matrix.push_back(row[j] * divisors[c]);
    }
  }
  after.matrix = Bytes::Of(std::move(matrix));
  SetWeights(editor, values.dense, before);
  SetWeights(editor, output.dense, after);
  nodes.push_back(values.dense);
  MarkProjectionChanged(editor, {.nodes = nodes}, "balanced");
  return true;
}

using AttentionChange = bool (*)(GraphEditor&, const Attention&, const RowSurvey&,
                                 const RuntimeOptions&);

int64_t ChangeLayersBefore(Projection Attention::*way, AttentionChange change, Model& model,
                           const TransformerContext& context) {
  const std::set<const uint8_t*> shared = SharedConstants(model);
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    const auto is_own = [&](int32_t dense) {
      return dense >= 0 &&
             !shared.contains(editor.tensor(editor.node(dense).inputs[1]).data.data());
    };
    return std::ranges::count_if(
        FindAttentions(editor, context.runtime), [&](const Attention& attention) {
          // Where one tensor is both the keys and the values, neither can change alone.
          const bool apart = editor.node(attention.scores).inputs[attention.keys_operand] !=
                             editor.node(attention.mix).inputs[attention.values_operand];
          if (!apart || !IsPrivateLayer(editor, attention, attention.*way)) return false;
          if (way == &Attention::values &&
              (!is_own(attention.values.dense) || !is_own(attention.output.dense)))
            return false;
          const RowSurvey& seen =
              context.survey[{subgraph, editor.node((attention.*way).dense).outputs[0]}];
          return !seen.channel_means.empty() && change(editor, attention, seen, context.runtime);
        });
  });
}

}  // namespace

int64_t CentreKeys(Model& model, const TransformerContext& context) {
  return ChangeLayersBefore(&Attention::keys, CentreKeysOf, model, context);
}

int64_t BalanceValues(Model& model, const TransformerContext& context) {
  return ChangeLayersBefore(&Attention::values, BalanceValuesOf, model, context);
}

}  // namespace tflq
