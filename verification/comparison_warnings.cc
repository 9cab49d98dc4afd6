#include "verification/comparison_warnings.h"

#include <algorithm>

#include "verification/wording.h"

namespace tflq {
namespace {

// These thresholds only choose when to warn. They are round numbers, and were not tuned.
// A constant in place of the output gives 0 dB or less.
constexpr double kLostVariationDb = 3;
// A classifier gets this from one changed answer, and is judged by its agreement instead.
constexpr double kLostSampleDb = 0;
// In percent.

constexpr double kHeavyClipping = 5;
constexpr size_t kMostPartsNamed = 3;

constexpr std::string_view kRemedy = "widen the worst layers with " TFLQ_OPTION(
    auto_precision) ", " TFLQ_OPTION(int16) " or " TFLQ_OPTION(keep_float);

void WarnOfParts(const OutputComparison& output, std::vector<std::string>& warnings) {
  std::string named;
  size_t ruined = 0;
  for (const PartComparison& part : output.parts) {
    if (part.name.empty() || !part.IsRuined() || ++ruined > kMostPartsNamed) continue;
    named +=
        Cat(named.empty() ? "" : ", ", Quoted(part.name), " (", Decibels(part.error.SqnrDb()), ")");
  }
  if (ruined == 0) return;
  if (ruined > kMostPartsNamed) named += Cat(" and ", ruined - kMostPartsNamed, " more");
  warnings.push_back(
      Cat(DescribeOutput(output),
          output.kind == OutputKind::kRegression ? " has columns of unlike sizes"
                                                 : " joins several tensors",
          ", and little is left of ", named, ". One scale may not fit them all: ",
          output.kind == OutputKind::kRegression ? "" : "add " TFLQ_OPTION(split_outputs) ", or ",
          "keep the outputs in float ",
          "(" TFLQ_OPTION(io_type) " float) and widen the operators that join them, with ",
          TFLQ_OPTION(auto_precision) ", " TFLQ_OPTION(int16) " or " TFLQ_OPTION(keep_float) "."));
}

void WarnOfOutput(const OutputComparison& output, std::vector<std::string>& warnings) {
  const std::string name = DescribeOutput(output);
  if (output.shape_mismatches > 0) {
    warnings.push_back(Cat(name, " has another size than the reference's on ",
                           Counted(output.shape_mismatches, "sample"),
                           "; the values that only one model gave count as errors."));
  }
  if (output.error.broken > 0) {
    warnings.push_back(Cat(name, " has NaN or infinity in one model or both, at ",
                           Counted(output.error.broken, "value"), "; ", kRemedy, "."));
  } else if (output.error.SqnrDb() < kRuinedDb &&
             std::ranges::any_of(output.parts, &PartComparison::IsRuined)) {
    warnings.push_back(Cat(name, " has an SQNR of only ", Decibels(output.error.SqnrDb()),
                           ", so it is probably unusable; ", kRemedy, "."));
  } else if (std::ranges::any_of(output.parts, &PartComparison::MayBeRuined)) {
    warnings.push_back(Cat(name,
                           " may be unusable. Its error is large, but comes from so few samples "
                           "that it may be chance; check it on more, with " TFLQ_OPTION(eval) "."));
  } else if (output.spread.variation_db < kLostVariationDb) {
    warnings.push_back(Cat(name, " varies from sample to sample by hardly more than its error (",
                           Decibels(output.spread.variation_db),
                           "), so its SQNR comes from its mean alone; ", kRemedy, "."));
  } else if (output.spread.worst_sample_db < kLostSampleDb && !output.agreement &&
             output.kind != OutputKind::kLogits) {
    warnings.push_back(
        Cat(name, " is lost on its worst sample, where the error is larger than a typical output (",
            Decibels(output.spread.worst_sample_db),
            "); add such samples to the calibration data, or widen layers with " TFLQ_OPTION(
                auto_precision) "."));
  } else if (output.agreement && output.agreement->total > 0 &&
             output.agreement->Percent() < kRuinedAgreement) {
    warnings.push_back(Cat(name, " has an agreement of only ",
                           Percentage(output.agreement->Percent()), "; ", kRemedy, "."));
  }
  WarnOfParts(output, warnings);
}

}  // namespace

std::vector<std::string> ComparisonWarnings(const Comparison& comparison) {
  std::vector<std::string> warnings;
  for (const FedInput& input : comparison.inputs) {
    if (input.clipped.Percent() < kHeavyClipping) continue;
    warnings.push_back(Cat("input ", Quoted(input.name), " of the quantized model cannot hold ",
                           Percentage(input.clipped.Percent()), " of the values fed, which span ",
                           RangeText(input.range),
                           "; check that the preprocessing (" TFLQ_OPTION(mean) ", ",
                           TFLQ_OPTION(std) ") is the one it was calibrated with."));
  }
  for (const OutputComparison& output : comparison.outputs) WarnOfOutput(output, warnings);
  if (comparison.metric) {
    const std::vector<std::string>& more = comparison.metric->warnings;
    warnings.insert(warnings.end(), more.begin(), more.end());
  }
  return warnings;
}

}  // namespace tflq
