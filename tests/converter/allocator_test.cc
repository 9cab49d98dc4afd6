#include <cmath>
#include <random>

#include "calibration/calibrate.h"
#include "converter/allocate/frontier_search.h"
#include "converter/allocate/preferences.h"
#include "tests/converter/support.h"

namespace tflq::testing {
namespace {

// Each of its groups has a narrow form, a narrow one with wider weights, and a wide one.
FormTable RandomTable(int groups, std::mt19937& random) {
  const auto draw = [&] { return std::exponential_distribution<double>()(random); };
  FormTable table = {.units = groups + 1};
  for (int32_t g = 0; g < groups; ++g) {
    const double loss = draw();
    table.groups.push_back({.forms = {{.costs = {.loss = loss, .bytes = 1}},
                                      {.costs = {.loss = loss / 2, .bytes = 1 + draw()}},
                                      {.is_wide = true, .costs = {.bytes = 4, .widened = draw()}}},
                            .unit = g + 1});
    for (int edge = 0; edge < 2; ++edge)
      table.edges.push_back({static_cast<int32_t>(random() % (g + 1)),
                             g + 1,
                             {.loss = draw() / 4, .widened = 0.25},
                             {.widened = 0.25}});
  }
  return table;
}

double PriceOfForms(const FormTable& table, int digits, const Prices& prices) {
  std::vector<bool> wide = {true};
  double price = 0;
  for (const NodeGroup& group : table.groups) {
    price += prices.Of(group.forms[digits % 3].costs);
    wide.push_back(group.forms[digits % 3].is_wide);
    digits /= 3;
  }
  for (const UnitEdge& edge : table.edges) {
    if (wide[edge.from] != wide[edge.to])
      price += prices.Of(wide[edge.from] ? edge.quantizing : edge.dequantizing);
  }
  return price;
}

TEST(Allocator, FindsWhatTryingEveryAllocationFinds) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    const FormTable table = RandomTable(7, random);
    const Prices prices = {.loss = 0.5 + round / 10.0, .byte = 0.2, .widened = 1};
    double least = kInfinity;
    for (int digits = 0; digits < std::pow(3, 7); ++digits)
      least = std::min(least, PriceOfForms(table, digits, prices));
    EXPECT_NEAR(prices.Of(CheapestAllocation(table, prices).costs), least, 1e-9) << round;
  }
}

TEST(Allocator, FrontierLeadsFromThePlanToNoLoss) {
  std::mt19937 random(2);
  const FormTable table = RandomTable(30, random);
  const std::vector<Allocation> frontier = Frontier(table, {.byte = 0.2, .widened = 1});
  ASSERT_GT(frontier.size(), 5);
  EXPECT_EQ(frontier[0].forms, std::vector<size_t>(30));
  EXPECT_EQ(frontier.back().costs.loss, 0);
}

TEST(Allocator, StaysWithinASizeAndLeavesNoRoomUnused) {
  std::mt19937 random(3);
  const FormTable table = RandomTable(30, random);
  for (const double most : {30.0, 41.5, 77.0}) {
    const Allocation allocation = BestAllocationWithin(table, most);
    const double room = most - [&] {
      double bytes = 0;
      for (size_t g = 0; g < table.groups.size(); ++g)
        bytes += table.groups[g].forms[allocation.forms[g]].costs.bytes;
      return bytes;
    }();
    EXPECT_GE(room, 0);
    for (size_t g = 0; g < table.groups.size(); ++g) {
      const std::vector<Form>& forms = table.groups[g].forms;
      if (allocation.forms[g] == 0) {
        EXPECT_GT(forms[1].costs.bytes - forms[0].costs.bytes, room);
      }
    }
  }
}

TEST(FrontierSearch, ReachesAGoalWhenThePredictionsAreWrong) {
  std::vector<Allocation> frontier;
  for (int i = 0; i < 60; ++i)
    frontier.push_back({.costs = {.loss = std::pow(0.7, i), .widened = 1.0 * i}});
  // Nothing helps until one operator that seemed harmless is widened.
  const auto measure = [](size_t point) { return point < 40 ? -5.0 : 20.0; };
  FrontierSearch search(frontier, {.widened = 1}, measure(0));
  size_t best = frontier.size();
  int builds = 0;
  for (; const std::optional<size_t> point = search.NextToReachZero(); ++builds) {
    search.Record(*point, measure(*point));
    if (measure(*point) >= 0) best = std::min(best, *point);
  }
  EXPECT_LE(best, 47);
  EXPECT_LE(builds, 10);
}

TEST(FrontierSearch, AllowsForAGainThatMayNotArrive) {
  // The first allocation is 3 dB better than predicted. If the others are
  // too, the cheaper one is enough; if they are not, it falls short of a good result.
  const std::vector<Allocation> frontier = {{.costs = {.loss = LossAt(10)}},
                                            {.costs = {.loss = LossAt(18.4), .widened = 12}},
                                            {.costs = {.loss = LossAt(19.7), .widened = 15.5}}};
  EXPECT_GT(Merit(21.4 - 1.5, 12), Merit(22.7 - 1.5, 15.5));
  EXPECT_EQ(FrontierSearch(frontier, {.widened = 1}, 13).NextWorthwhile(Merit), 2);
}

TEST(Forms, APadTakesTimeOnlyBeforeADynamicConvolution) {
  ModelBuilder b;
  const int32_t padded =
      b.Op(OpCode::kPad, {b.Input("x", {1, 64, 64, 3}), b.Ints({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0})},
           {1, 66, 66, 3});
  b.Output(b.Conv(padded, 16, 1), "y");
  Workbench bench = {.model = b.Build()};
  bench.plan_options.costs = LiteRtCosts();
  bench.model.subgraphs[0].nodes[1].options.Set("padding", static_cast<int64_t>(Padding::kValid));
  bench.feeds = FeedOf(RandomSamples(bench.model, 4));
  bench.statistics = Must(Calibrate(bench.model, bench.feeds, {}, {}));
  bench.UpdateRanges();
  const auto time_of = [&](const Candidate& candidate) {
    return Nanoseconds(bench.plan_options.costs, candidate.model, {});
  };
  const Candidate integer = Must(bench.Build({std::vector<Choice>(2)}));
  const Sensitivities none = {std::vector<NodeSensitivity>(2)};
  const FormTable table = Must(ListForms(bench, integer.plan, none, {.widens = true}));
  EXPECT_NEAR(PlannedAllocation(table).costs.nanoseconds, time_of(integer), 1);

  const Candidate dynamic =
      Must(bench.Build({{{.precision = Precision::kFloat}, {.precision = Precision::kDynamic}}}));
  const std::vector<Form>& forms = table.groups[0].forms;
  const auto form = std::ranges::find(forms, Precision::kDynamic,
                                      [](const Form& each) { return each.choices[0].precision; });
  ASSERT_NE(form, forms.end());
  EXPECT_NEAR(form->costs.nanoseconds, time_of(dynamic), 1);
}

TEST(Sensitivities, OfAllNodesAddUpToTheMeasuredLoss) {
  ModelBuilder b;
  int32_t x = b.Input("x", {1, 12, 12, 8});
  for (int layer = 0; layer < 4; ++layer)
    x = b.Conv(x, 8, 3, layer < 3 ? Activation::kRelu : Activation::kNone);
  b.Output(x, "y");
  Workbench bench = {.model = b.Build(),
                     .fit_options = {.bias_correction = true, .weight_rounding = false}};
  bench.feeds = FeedOf(RandomSamples(bench.model, 16));
  bench.statistics = Must(Calibrate(bench.model, bench.feeds, {}, {}));
  bench.UpdateRanges();
  const Validator validator = Must(Validator::Create(bench, bench.feeds));
  for (const int bits : {8, 4}) {
    const Candidate candidate = Must(bench.Build({std::vector<Choice>(4, {.weight_bits = bits})}));
    const Comparison measured = Must(validator.Measure(candidate.model));
    const Sensitivities sensitivities =
        Must(SensitivitiesByGradient(bench, candidate.plan, validator, measured, bench.feeds));
    const double loss =
        PlannedAllocation(Must(ListForms(bench, candidate.plan, sensitivities, {}))).costs.loss;
    EXPECT_NEAR(-10 * std::log10(loss), WorstQuality(measured).db, 2) << bits;
    Workbench frugal = bench;
    frugal.run.job.memory_budget = 4000;
    const Sensitivities in_parts =
        Must(SensitivitiesByGradient(frugal, candidate.plan, validator, measured, bench.feeds));
    EXPECT_EQ(in_parts[0][0].weights, sensitivities[0][0].weights);
  }
}

}  // namespace
}  // namespace tflq::testing
