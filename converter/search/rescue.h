#ifndef TFLQ_CONVERTER_SEARCH_RESCUE_H_
#define TFLQ_CONVERTER_SEARCH_RESCUE_H_

#include <functional>
#include <optional>

#include "converter/sample_sets.h"
#include "converter/search/scorer.h"
#include "converter/workbench.h"
#include "verification/conversion_record.h"

namespace tflq {

struct RescueLimits {
  std::optional<int64_t> float_operators;
  std::optional<int64_t> bytes;
};

// Whether a draft's model is within them, once it is finished.
bool Fits(const RescueLimits& limits, Model model, const RuntimeOptions& runtime);

// Whether a draft with this health on all held-out samples needs no closer look from Rescue.
bool RulesOutRuin(double health_db, const SampleSets& samples);

// Fits the model to the held-out samples too, and keeps that draft if it passes the test.
using RefitIf = std::function<absl::StatusOr<bool>(const std::function<bool(const Draft&)>& test)>;

// Widens operators if an output, or a part of one, is ruined on the held-out samples, and wider
// ranges alone do not mend it.
//
//   1. Operators are ranked by the noise that each causes alone, for its cost. One that reads or
//      writes a tensor that int8 cannot hold gets that tensor's noise, so a whole front end or norm
//      ranks together.
//   2. Noises add up, which predicts how many must be widened for each of several levels of health.
//      Those that promise to be worth their cost are tried, with large weights kept in 8 bits.
//   3. The best one is made cheaper, as far as that is worth it.
//
// It changes `choices`, rebuilds `draft` to match, and says in `record` what it did.
// `held_out` scores on the held-out samples. If it is given, the first look runs no float model.
absl::Status Rescue(const Workbench& bench, const SampleSets& samples,
                    std::optional<Scorer> held_out, const RescueLimits& limits,
                    const RefitIf& refit, Choices& choices, Draft& draft, ConversionRecord& record);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_RESCUE_H_
