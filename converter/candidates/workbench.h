#ifndef TFLQ_CONVERTER_CANDIDATES_WORKBENCH_H_
#define TFLQ_CONVERTER_CANDIDATES_WORKBENCH_H_

#include <span>

#include "converter/fitting/refine.h"
#include "converter/plan/plan.h"
#include "converter/quantize/nearest_rounding.h"
#include "converter/transforms/equalize.h"
#include "verification/output_kind.h"

namespace tflq {

// Layers are fitted on at most this many samples, times FitOptions::thoroughness.
inline constexpr int64_t kMostFittingSamples = 256;

// One way to quantize a model.
struct Candidate {
  Plan plan;
  Model model;
  FitCounts fitted;
};

// Makes a candidate's model what is written: with the guards and repairs that the target needs.
void FinishForTarget(Model& model, const PlanOptions& options);
// An upper bound on the bytes of the file that a candidate's model becomes.
int64_t FinishedSize(Model model, const PlanOptions& options);

// A float model and all that is known of it: what candidates are made from.
struct Workbench {
  Model model;
  Statistics statistics;
  RangeOptions range_options;
  Ranges ranges;
  PlanOptions plan_options;
  FitOptions fit_options;
  // What layers are fitted on.
  std::vector<Feed> feeds;
  RunSettings run;
  // Choose the ranges anew for each candidate that widens an operator with a window.
  bool follows_widening = true;
  // Set where candidates are not fitted, as for the trials of a search.
  std::shared_ptr<NearestRounding> rounding = nullptr;
  // What equalization has done to the model.
  ChannelFactors channel_factors = {};
  OutputMeanings meanings = {};

  CalibratedModel calibrated() const { return {model, statistics, ranges}; }
  void UpdateRanges() { ranges = ChooseRanges(model, statistics, range_options, run.runtime); }

  // A copy for a search. Its candidates are rounded to nearest, and each set of weights only once.
  Workbench ForTrials() const;

  // Plan, rewrite, refine.
  absl::StatusOr<Candidate> Build(const Choices& choices) const;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CANDIDATES_WORKBENCH_H_
