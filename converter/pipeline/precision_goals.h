#ifndef TFLQ_CONVERTER_PIPELINE_PRECISION_GOALS_H_
#define TFLQ_CONVERTER_PIPELINE_PRECISION_GOALS_H_

#include <memory>

#include "converter/pipeline/driver.h"

namespace tflq {

// A conversion from its plain candidate on. The allocator's choices are tried by running all these
// passes again, so that a recipe of those choices later leads to the very same file.
struct Attempt {
  explicit Attempt(PipelineState from) : state(std::move(from)), driver(state) {}

  PipelineState state;
  Driver driver;
};

struct AttemptPasses {
  // The accuracy methods.
  absl::Status (*fit)(Attempt&);
  // What follows once the precisions are settled.
  absl::Status (*polish)(Attempt&);
};

// Fits the state's choices, and widens them as far as the goal needs: the user's under
// --auto-precision, and otherwise a usable model at a fair price. The result stays within the
// limits on size and float operators.
absl::StatusOr<std::unique_ptr<Attempt>> MeetPrecisionGoal(PipelineState prepared,
                                                           const AttemptPasses& passes);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_PRECISION_GOALS_H_
