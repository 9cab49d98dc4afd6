#ifndef TFLQ_VERIFICATION_COMPARISON_H_
#define TFLQ_VERIFICATION_COMPARISON_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "verification/metric/result.h"
#include "verification/output_error.h"

// What the evaluator finds when it holds one model against another, and what follows from that.

namespace tflq {

// Under this quality a result is of no use: the noise has a third of the yardstick's amplitude.
inline constexpr double kRuinedDb = 10;
// And under this agreement, in percent.
inline constexpr double kRuinedAgreement = 50;

struct FedInput {
  std::string signature;
  std::string name;
  // Over all samples.
  Range range;
  // Of the values fed to an integer input of the candidate, those that it cannot hold.
  Share clipped;
};

struct PartComparison : PartError {
  // Empty if it is the whole output.
  std::string name;
  // The yardstick over the noise. It is less where the worst sample, or the output's variation
  // from sample to sample, is in a worse state than that suggests.
  double quality_db = kSqnrLimit;

  double noise() const;
  // Both as reports give it and by its own yardstick, and by more than the standard error. That is
  // at most 3 dB, which it nears where one sample has all the noise.
  bool IsRuined() const;
  // By less than that.
  bool MayBeRuined() const;
};

struct OutputComparison {
  std::string signature;
  std::string name;
  // Plain integers or booleans, such as indices: agreement means something, and SQNR does not.
  bool discrete = false;
  ErrorSums error;
  // Equal values of a discrete output, common items of a ranked list, the IoU of a sparse mask, or
  // equal top-1 classes of a classifier.
  std::optional<Share> agreement;
  // Samples for which the two shapes differed. Values that only one model gave count as errors.
  int64_t shape_mismatches = 0;
  // One for a real-valued output of one piece, and none for a discrete one.
  std::vector<PartComparison> parts;
  Spread spread = {};
  OutputKind kind = OutputKind::kValues;
  ErrorSums spectrum = {};
  // Its entry's key, and its place among the entry's outputs.
  std::string entry = {};
  size_t index = 0;
};

struct Comparison {
  int64_t samples = 0;
  std::vector<FedInput> inputs;
  std::vector<OutputComparison> outputs;
  std::optional<MetricResult> metric;
  // Whole sentences.
  std::vector<std::string> warnings;

  // Of a model that a kernel refuses to run. It loses against any other.
  static Comparison OfFailure();
};

// Fills in the figures that follow from the sums.
void SetFigures(const OutputMeaning& meaning, const OutputError& sums, OutputComparison& output);

struct WorstOutput {
  // "output 'boxes'", or "part 'scores' of output 'detections'".
  std::string what;
  double db = 0;
  // By how much it may be off, since it comes from some samples only.
  double standard_error = 0;

  // The lower end of its 95% confidence interval.
  double assured_db() const { return db - 2 * standard_error; }
};

// The lowest SQNR of any real-valued output or part of one: what --min-sqnr judges.
std::optional<WorstOutput> WorstSqnr(const Comparison& comparison);
// The lowest quality of any part: what the converter's own decisions judge.
WorstOutput WorstQuality(const Comparison& comparison);

// The mean of some gains in decibels.
struct Gain {
  double db = 0;
  double standard_error = 0;

  static Gain MeanOf(std::span<const double> gains);
  // Of one model over another, paired by sample. Both were compared on the same samples.
  static Gain Between(const Comparison& before, const Comparison& after);

  // The one test by which a change is kept. One that usually helps stays unless the samples show a
  // loss; any other has to show a gain.
  enum class Prior { kUsuallyHelps, kUnproven };
  bool Favours(Prior prior) const {
    // Rounding the same weights a little differently moves a figure by this much.
    constexpr double kResolutionDb = 0.1;
    constexpr double kOneSided95 = 1.645;
    return prior == Prior::kUsuallyHelps ? db + kResolutionDb >= -kOneSided95 * standard_error
                                         : db - kResolutionDb > standard_error;
  }
};

// Its parts that have values, unless it is of one piece.
std::vector<PartComparison> NamedParts(const OutputComparison& output);

// "output 'boxes'", with the signature where there is one.
std::string DescribeOutput(const OutputComparison& output);
std::string DescribePart(const OutputComparison& output, const PartComparison& part);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_COMPARISON_H_
