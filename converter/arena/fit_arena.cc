#include "converter/arena/fit_arena.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "converter/arena/band_search.h"
#include "converter/arena/memory_plan.h"
#include "converter/arena/order.h"
#include "converter/candidates/workbench.h"
#include "converter/normalize/normalize.h"
#include "converter/targets/footprint.h"
#include "converter/targets/kernel_memory.h"
#include "verification/wording.h"

namespace tflq {
namespace {

struct Arrangement {
  Model model;
  int64_t arena = 0;
  // As the summary lists them.
  std::vector<std::string> means;
};

// Tries the means in the order of their cost, until one is enough.
class ArenaFitter {
 public:
  ArenaFitter(const Model& model, int64_t limit, const RuntimeOptions& runtime)
      : limit_(limit), runtime_(runtime), base_{model, ArenaOf(model)}, best_(base_) {}

  // Without `least`, it gives up as soon as the limit is predicted to be out of reach.
  Arrangement Run(bool least) && {
    if (!Fits()) Reorder();
    if (!Fits()) ConsiderPlanned(base_);
    if (!Fits()) Band(least);
    return std::move(best_);
  }

 private:
  bool Fits() const { return best_.arena <= limit_; }
  int64_t ArenaOf(const Model& model) const {
    return EstimateArena(model, runtime_, /*with_cmsis=*/true);
  }

  void Consider(Arrangement other) {
    other.arena = ArenaOf(other.model);
    if (other.arena < best_.arena) best_ = std::move(other);
  }

  void ConsiderPlanned(Arrangement other) {
    PlanMemory(other.model, limit_, runtime_);
    other.means.emplace_back("a memory plan in the file");
    Consider(std::move(other));
  }

  void Reorder() {
    Arrangement other = base_;
    bool changed = false;
    for (Subgraph& graph : other.model.subgraphs) changed |= OrderForMemory(graph, runtime_);
    if (!changed) return;
    other.means.emplace_back("another order of operators");
    Consider(other);
    // The order was chosen without the plan, under which the first one may be the better.
    if (!Fits()) ConsiderPlanned(base_);
    base_ = std::move(other);
  }

  void Band(bool least) {
    const Subgraph& graph = base_.model.subgraphs[0];
    std::vector<std::optional<RowAccess>> accesses;
    for (const Node& node : graph.nodes) accesses.push_back(RowAccessOf(graph, node, runtime_));
    std::vector<Banding> bandings = FindBandings(graph, accesses, runtime_);
    const int64_t lasting = Footprint(base_.model, runtime_, /*with_cmsis=*/true).lasting;
    const auto predicted = [&](const Banding& way) { return lasting + way.lasting + way.peak; };
    const auto consider = [&](const Banding& way) {
      Arrangement other = base_;
      ComputeInBands(other.model.subgraphs[0], accesses, way.stages);
      FinishModel(other.model, runtime_);
      for (const Stage& stage : way.stages) {
        other.means.push_back(Cat(stage.bands, " bands of rows for the ",
                                  Counted(stage.last - stage.first + 1, "operator"), " up to ",
                                  Quoted(graph.tensors[graph.nodes[stage.last].outputs[0]].name)));
      }
      ConsiderPlanned(std::move(other));
    };
    for (const Banding& way : bandings) {
      if (!Fits() && predicted(way) <= limit_) consider(way);
    }
    std::ranges::stable_sort(bandings, {}, predicted);
    for (const Banding& way : bandings) {
      if (least && !Fits() && predicted(way) > limit_ && predicted(way) < best_.arena)
        consider(way);
    }
  }

  int64_t limit_;
  const RuntimeOptions& runtime_;
  // What plans and bands are made from.
  Arrangement base_;
  Arrangement best_;
};

// Each subgraph counts once.
int64_t CountMultiplyAdds(const Model& model, const RuntimeOptions& runtime) {
  int64_t total = 0;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) total += MultiplyAdds(graph, node, runtime);
  }
  return total;
}

}  // namespace

Model FitArena(const Model& finished, int64_t limit, const RuntimeOptions& runtime,
               ConversionRecord& record) {
  Arrangement fitted = ArenaFitter(finished, limit, runtime).Run(/*least=*/true);
  const int64_t plain = CountMultiplyAdds(finished, runtime);
  const int64_t added = CountMultiplyAdds(fitted.model, runtime) - plain;
  record.arena = {EstimateArena(finished, runtime, /*with_cmsis=*/true), fitted.arena, plain,
                  added};
  if (!fitted.means.empty()) {
    const size_t nodes =
        fitted.model.subgraphs[0].nodes.size() - finished.subgraphs[0].nodes.size();
    record.notes.push_back(
        Cat(TFLQ_OPTION(max_arena) " brought the arena from ", record.arena->plain_bytes, " to ",
            fitted.arena, " bytes. That costs ",
            added > 0 ? Cat(added, " more multiply-adds (", Percentage(100.0 * added / plain), ")")
                      : "no multiply-adds",
            nodes > 0 ? Cat(", and ", nodes, " more operators.") : "."));
    record.notes.push_back(Cat("The arena was cut by ", absl::StrJoin(fitted.means, "; "), "."));
  }
  if (fitted.arena > limit) {
    record.warnings.push_back(Cat(
        TFLQ_OPTION(max_arena) " is out of reach. The least arena is ", fitted.arena,
        " bytes, and the result has that form. Less takes a smaller input or narrower layers."));
  }
  return std::move(fitted.model);
}

bool ShrinkToArena(Model& candidate, int64_t limit, const PlanOptions& options) {
  FinishForTarget(candidate, options);
  Arrangement fitted = ArenaFitter(candidate, limit, options.runtime).Run(/*least=*/false);
  candidate = std::move(fitted.model);
  return fitted.arena <= limit;
}

}  // namespace tflq
