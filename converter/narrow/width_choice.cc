#include "converter/narrow/width_choice.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "converter/narrow/divergence.h"
#include "runtime/registry.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr int kWidths[] = {2, 4, 8};

int64_t StoredBytes(const WeightSet& set, const WeightGrouping& grouping) {
  // Each reader's tensor has its own list of scales, but blocks share theirs.
  const int64_t scale_bytes = grouping.block_size > 0 ? 2 : 4 * std::ssize(set.readers);
  return ByteSize(WeightType(grouping.bits), set.weights->size()) + grouping.scales * scale_bytes;
}

double ErrorAt(const WeightSet& set, const WeightGrouping& grouping) {
  const std::span<const float> weights = set.weights->data.As<float>();
  return std::max(SearchedError(weights, grouping), 1e-30);
}

// Only 4-bit weights have blocks in every layer that takes any.
Choice WithWidth(Choice choice, int bits) {
  if (bits != 4) choice.block_size = 0;
  choice.weight_bits = bits;
  return choice;
}

}  // namespace

absl::StatusOr<WidthChoice> WidthChoice::Measure(const Workbench& bench, const Choices& choices,
                                                 const Draft& plain, const FitOptions& fitting,
                                                 std::span<const Feed> probes) {
  const RuntimeOptions& runtime = bench.run.runtime;
  std::vector<WeightSet> sets = FindWeightSets(bench.model, plain.plan, runtime);
  std::erase_if(sets, [](const WeightSet& set) { return set.grouping.bits == 8; });
  Workbench fitted_bench = bench;
  fitted_bench.fit_options = fitting;
  TFLQ_ASSIGN_OR_RETURN(const Draft fitted, fitted_bench.Build(choices));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<double> divergences,
                        MeasureDivergences(bench, fitted, sets, probes));

  WidthChoice result;
  result.other_bytes_ = FinishedSize(plain.model, bench.plan_options);
  std::vector<double> divergence_per_error;
  for (size_t i = 0; i < sets.size(); ++i) {
    Layer& layer = result.layers_.emplace_back();
    for (const auto [s, n] : sets[i].readers)
      layer.readers.push_back(bench.model.subgraphs[s].nodes[n]);
    result.other_bytes_ -= StoredBytes(sets[i], sets[i].grouping);
    divergence_per_error.push_back(divergences[i] / ErrorAt(sets[i], sets[i].grouping));
  }
  // The planner knows which widths the runtime has.
  for (const int bits : kWidths) {
    Choices asked = choices;
    for (const WeightSet& set : sets) {
      for (const auto [s, n] : set.readers) asked[s][n] = WithWidth(asked[s][n], bits);
    }
    TFLQ_ASSIGN_OR_RETURN(const Plan plan, MakePlan(bench.calibrated(), asked, bench.plan_options));
    for (size_t i = 0; i < sets.size(); ++i) {
      const auto has_width = [&](NodeId id) {
        return plan[id.subgraph].nodes[id.node].choice.weight_bits == bits;
      };
      if (!std::ranges::all_of(sets[i].readers, has_width)) continue;
      const auto [s, n] = sets[i].readers.back();
      const WeightGrouping grouping =
          GroupingOf(*sets[i].weights, FindOp(bench.model.subgraphs[s].nodes[n], runtime)->weights,
                     plan[s].nodes[n].choice);
      result.layers_[i].widths.push_back({bits, asked[s][n].block_size,
                                          StoredBytes(sets[i], grouping),
                                          divergence_per_error[i] * ErrorAt(sets[i], grouping)});
    }
  }
  for (size_t i = 0; i < sets.size(); ++i) {
    if (!result.layers_[i].widths.empty()) continue;
    const WeightGrouping& planned = sets[i].grouping;
    result.layers_[i].widths = {{planned.bits, planned.block_size, StoredBytes(sets[i], planned)}};
  }
  return result;
}

// Returns the place of each layer's width.
std::vector<size_t> WidthChoice::Choose(int64_t most_bytes, int64_t& bytes) const {
  std::vector<size_t> chosen(layers_.size());
  bytes = other_bytes_;
  for (const Layer& layer : layers_) bytes += layer.widths[0].bytes;
  while (true) {
    double best_rate = -1;
    size_t best_layer = 0, best_width = 0;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Width& now = layers_[i].widths[chosen[i]];
      for (size_t w = chosen[i] + 1; w < layers_[i].widths.size(); ++w) {
        const Width& next = layers_[i].widths[w];
        const int64_t cost = std::max<int64_t>(next.bytes - now.bytes, 1);
        const double rate =
            std::max(now.divergence - next.divergence, 0.0) / static_cast<double>(cost);
        if (bytes + cost <= most_bytes && rate > best_rate)
          std::tie(best_rate, best_layer, best_width) = std::tuple(rate, i, w);
      }
    }
    if (best_rate < 0) return chosen;
    const std::vector<Width>& widths = layers_[best_layer].widths;
    bytes += widths[best_width].bytes - widths[std::exchange(chosen[best_layer], best_width)].bytes;
  }
}

WidthChoice::Outcome WidthChoice::Apply(int64_t most_bytes, Request& request) const {
  Outcome outcome;
  const std::vector<size_t> chosen = Choose(most_bytes, outcome.bytes);
  std::map<int, int64_t, std::greater<>> counts;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Width& width = layers_[i].widths[chosen[i]];
    ++counts[width.bits];
    for (const Node& reader : layers_[i].readers) {
      Choice choice = request.Of(reader);
      choice.weight_bits = width.bits;
      choice.block_size = width.block_size;
      request.Adopt(reader, choice);
    }
  }
  outcome.text = absl::StrJoin(counts, ", ", [](std::string* text, const auto& count) {
    *text += Cat(count.first, " bits for ", Counted(count.second, "layer"));
  });
  if (counts.empty()) outcome.text = "nothing, since no layer can change its width";
  return outcome;
}

}  // namespace tflq
