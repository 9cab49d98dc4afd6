#include "converter/allocate/allocator.h"

#include <algorithm>
#include <array>
#include <queue>

#include "converter/allocate/min_cut.h"

namespace tflq {
namespace {

Allocation Summed(const FormTable& table, std::vector<size_t> forms) {
  Allocation allocation = {std::move(forms)};
  std::vector<bool> wide(table.units);
  wide[kFloatUnit] = true;
  for (size_t g = 0; g < table.groups.size(); ++g) {
    const Form& form = table.groups[g].forms[allocation.forms[g]];
    allocation.costs += form.costs;
    wide[table.groups[g].unit] = form.is_wide;
  }
  for (const UnitEdge& edge : table.edges) {
    if (wide[edge.from] != wide[edge.to])
      allocation.costs += wide[edge.from] ? edge.quantizing : edge.dequantizing;
  }
  return allocation;
}

// A wider form is not taken for being faster or smaller where the user asked for the planned one.
double PriceOf(const NodeGroup& group, size_t form, const Prices& prices) {
  Costs costs = group.forms[form].costs;
  if (!prices.rewards_speed)
    costs.nanoseconds = std::max(costs.nanoseconds, group.forms[0].costs.nanoseconds);

  costs.bytes = std::max(costs.bytes, group.forms[0].costs.bytes);
  return prices.Of(costs);
}

}  // namespace

Allocation PlannedAllocation(const FormTable& table) {
  return Summed(table, std::vector<size_t>(table.groups.size()));
}

Allocation CheapestAllocation(const FormTable& table, const Prices& prices) {
  constexpr double kNever = 1e300;
  // The wide units are those on the side of kFloatUnit.
  const int32_t sink = table.units;
  MinCut cut(sink + 1);
  // For each group, its cheapest narrow form and its cheapest wide one.
  std::vector<std::array<size_t, 2>> cheapest;
  for (const NodeGroup& group : table.groups) {
    std::array<double, 2> least = {kNever, kNever};
    std::array<size_t, 2>& forms = cheapest.emplace_back();
    for (size_t f = 0; f < group.forms.size(); ++f) {
      const size_t side = group.forms[f].is_wide;
      if (const double price = PriceOf(group, f, prices); price < least[side])
        std::tie(least[side], forms[side]) = std::pair(price, f);
    }
    if (group.unit == kFloatUnit) continue;
    cut.AddArc(kFloatUnit, group.unit, least[0] - least[1]);
    cut.AddArc(group.unit, sink, least[1] - least[0]);
  }
  for (const UnitEdge& edge : table.edges) {
    cut.AddArc(edge.from, edge.to, prices.Of(edge.quantizing));
    cut.AddArc(edge.to, edge.from, prices.Of(edge.dequantizing));
  }
  const std::vector<bool> wide = cut.Solve(kFloatUnit, sink);
  std::vector<size_t> forms;
  for (size_t g = 0; g < table.groups.size(); ++g)
    forms.push_back(cheapest[g][wide[table.groups[g].unit]]);
  return Summed(table, std::move(forms));
}

std::vector<Allocation> Frontier(const FormTable& table, Prices prices) {
  // From where all the loss is worth a tenth of an operator, to where 100 dB less is worth more
  // than all.
  constexpr double kStep = 1.3;
  constexpr int kSteps = 130;
  std::vector<Allocation> frontier = {PlannedAllocation(table)};
  prices.loss = prices.widened / 10 / std::max(frontier[0].costs.loss, 1e-30);
  for (int step = 0; step < kSteps && frontier.back().costs.loss > 0;
       ++step, prices.loss *= kStep) {
    Allocation next = CheapestAllocation(table, prices);
    if (next.costs.loss < frontier.back().costs.loss) frontier.push_back(std::move(next));
  }
  return frontier;
}

Allocation BestAllocationWithin(const FormTable& table, double most_bytes) {
  std::vector<size_t> chosen;
  // Gain for each byte, group, the form that it starts from, and the one that it leads to.
  std::priority_queue<std::tuple<double, size_t, size_t, size_t>> changes;
  const auto offer = [&](size_t g) {
    const std::vector<Form>& forms = table.groups[g].forms;
    for (size_t f = 0; f < forms.size(); ++f) {
      const Costs &now = forms[chosen[g]].costs, &next = forms[f].costs;
      if (next.bytes > now.bytes)
        changes.emplace((now.loss - next.loss) / (next.bytes - now.bytes), g, chosen[g], f);
    }
  };
  for (const NodeGroup& group : table.groups) {
    const auto smallest = std::ranges::min_element(
        group.forms, {}, [](const Form& form) { return form.costs.bytes; });
    chosen.push_back(smallest - group.forms.begin());

    offer(chosen.size() - 1);
  }
  double bytes = Summed(table, chosen).costs.bytes;
  while (!changes.empty()) {
    const auto [gain, g, from, to] = changes.top();
    changes.pop();
    const double more =
        table.groups[g].forms[to].costs.bytes - table.groups[g].forms[from].costs.bytes;
    if (chosen[g] != from || bytes + more > most_bytes) continue;
    bytes += more;
    chosen[g] = to;
    offer(g);
  }
  return Summed(table, std::move(chosen));
}

Choices Allocated(Choices choices, const FormTable& table, const Allocation& allocation) {
  for (size_t g = 0; g < table.groups.size(); ++g) {
    const NodeGroup& group = table.groups[g];
    for (size_t i = 0; i < group.nodes.size() && allocation.forms[g] > 0; ++i)
      choices[group.nodes[i].subgraph][group.nodes[i].node] =
          group.forms[allocation.forms[g]].choices[i];
  }
  return choices;
}

}  // namespace tflq
