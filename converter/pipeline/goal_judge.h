#ifndef TFLQ_CONVERTER_PIPELINE_GOAL_JUDGE_H_
#define TFLQ_CONVERTER_PIPELINE_GOAL_JUDGE_H_

#include <string>

#include "converter/pipeline/state.h"

namespace tflq {

// Holds the attempts of one conversion against the user's goal, as its gates will.
class GoalJudge {
 public:
  // Measures the first attempt. `plain` is from before the methods, since equalization can make a
  // RELU6 clip other data earlier.
  static absl::StatusOr<GoalJudge> Create(const PrecisionGoal& goal, const Workbench& plain,
                                          const PipelineState& first);

  const Validator& validator() const { return validator_; }
  const Comparison& first() const { return first_; }

  absl::StatusOr<Comparison> Measure(const PipelineState& state) const;
  // How far a result is past the goal, or short of it if negative. Where the goal is not in
  // decibels, the first attempt's distance from it counts as one bit.
  double MarginDb(const Comparison& comparison) const;
  double SqnrDb(const Comparison& comparison) const;
  // "21.3 dB and a drop of 0.40 points in mAP"
  std::string Figures(const Comparison& comparison) const;

 private:
  GoalJudge(PrecisionGoal goal, Validator validator, bool on_held_out)
      : goal_(std::move(goal)), validator_(std::move(validator)), on_held_out_(on_held_out) {}

  PrecisionGoal goal_;
  Validator validator_;
  bool on_held_out_;
  Comparison first_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_GOAL_JUDGE_H_
