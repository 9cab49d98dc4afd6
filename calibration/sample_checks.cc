#include "calibration/sample_checks.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>

#include "absl/strings/str_format.h"
#include "kernels/statistics.h"

namespace tflq {
namespace {

constexpr int64_t kGlanceSamples = 16;
constexpr int64_t kConfirmingSamples = 256;
// Samples of a few values, such as a category, repeat by chance.
constexpr int64_t kValuesThatNeverRepeat = 16;

// One input, over some samples.
struct InputSurvey {
  bool is_real = false;
  Shape shape;
  // Of the finite values. Only real inputs have one.
  Range range;
  // As in an attention mask.
  bool has_infinity = false;
  std::set<size_t> hashes;
  // Of a picture: the sum of squared differences between neighbours, and that between distant
  // pixels.
  double near_change = 0;
  double far_change = 0;

  // Zeros of both signs have different hashes.
  bool is_one_value() const { return is_real && span() == 0 && !has_infinity; }
  double span() const { return double{range.hi} - range.lo; }
  bool is_picture() const {
    return shape.size() == 4 && (shape[1] == 3 || shape[3] == 3) &&
           NumElements(shape) >= 3 * 16 * 16;
  }
};

struct Survey {
  int64_t samples = 0;
  int64_t values_per_sample = 0;
  std::vector<InputSurvey> inputs;
  std::set<std::vector<size_t>> different_samples;
};

InputSurvey SurveyArray(const Array& array) {
  const std::string_view bytes(reinterpret_cast<const char*>(array.bytes.data()),
                               array.bytes.size());
  InputSurvey survey = {.is_real = array.type == DType::kFloat32 && !bytes.empty(),
                        .shape = array.shape};
  survey.hashes = {std::hash<std::string_view>()(bytes)};
  if (!survey.is_real) return survey;
  const Extent extent = FindExtent(array.As<float>());
  survey.range = extent.finite;
  if (survey.is_picture()) {
    const std::span<const float> values = array.As<float>();
    const size_t neighbour = array.shape[3] == 3 ? 3 : 1, far = values.size() / 21 * 3;
    // One value in seven is plenty.
    for (size_t i = 0; i + far < values.size(); i += 7) {
      survey.near_change += std::pow(values[i + neighbour] - values[i], 2);
      survey.far_change += std::pow(values[i + far] - values[i], 2);
    }
  }
  survey.has_infinity = extent.has_positive_infinity || extent.has_negative_infinity;
  return survey;
}

absl::StatusOr<Survey> TakeSurvey(const SampleSource& source, int64_t count, const Job& job) {
  const std::vector<int64_t> chosen = EvenSubset(source.size(), count);
  std::vector<std::vector<InputSurvey>> each(chosen.size());
  std::vector<Sample> held(std::max(job.threads, 1));
  TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", std::ssize(chosen), [&](int worker, int64_t i) {
    const absl::Status status = source.Read(chosen[i], held[worker]);
    if (!status.ok()) return absl::IsCancelled(status) ? status : absl::OkStatus();
    for (const Array& array : held[worker]) each[i].push_back(SurveyArray(array));
    return status;
  }));
  std::erase_if(each, [](const auto& inputs) { return inputs.empty(); });
  Survey survey = {.samples = std::ssize(each)};
  if (each.empty()) return survey;
  survey.inputs = each[0];
  for (const InputSurvey& input : survey.inputs)
    survey.values_per_sample += NumElements(input.shape);
  for (const std::vector<InputSurvey>& inputs : each) {
    std::vector<size_t> hashes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      hashes.push_back(*inputs[i].hashes.begin());
      survey.inputs[i].has_infinity |= inputs[i].has_infinity;
      survey.inputs[i].hashes.insert(hashes.back());
      survey.inputs[i].near_change += inputs[i].near_change;
      survey.inputs[i].far_change += inputs[i].far_change;
      survey.inputs[i].range = Hull(survey.inputs[i].range, inputs[i].range);
    }
    survey.different_samples.insert(std::move(hashes));
  }
  return survey;
}

std::string SpanText(Range range) { return absl::StrFormat("%.3g to %.3g", range.lo, range.hi); }

std::string Constancy(const InputSurvey& input) {
  if (!input.is_one_value()) return "the same values";
  return input.range.lo == 0 ? "only zeros"
                             : absl::StrFormat("only the constant %g", input.range.lo);
}

// Too few samples, or too few different ones. Empty if there are enough.
std::string CheckVariety(const Survey& survey, int64_t total, bool counts_samples) {
  // A large image shows a layer as many values as hundreds of small samples do: four images of
  // 512 x 512 calibrate a segmentation model well.
  constexpr int64_t kFewestSamples = 3;
  constexpr int64_t kEnoughSamples = 10;
  constexpr int64_t kEnoughValues = 1 << 20;
  const int64_t different = std::ssize(survey.different_samples);
  if (different == 1 && (survey.samples > 1 || survey.inputs[0].is_one_value())) {
    return Cat("Every calibration sample holds ", Constancy(survey.inputs[0]),
               ", so the ranges will not fit real data. Calibrate on real, different samples.");
  }
  const bool few = total < kFewestSamples ||
                   (total < kEnoughSamples && total * survey.values_per_sample < kEnoughValues);
  if (counts_samples && few) {
    return Cat("There ",
               total == 1 ? "is only 1 calibration sample"
                          : Cat("are only ", total, " calibration samples"),
               ", so other data will be clipped. Give a few dozen or more.");
  }
  if (2 * different <= survey.samples && survey.values_per_sample >= kValuesThatNeverRepeat) {
    return Cat("The calibration samples repeat: of ", survey.samples, ", only ", different,
               " differ. Check the code that saved them, and give different samples.");
  }
  return "";
}

// As in PyTorch's transforms.Normalize, which is applied to pixels that were already divided by
// 255.
bool StatesFractions(const SampleChecks& checks) {
  const auto is_fraction = [](float value) { return value > 0 && value < 1; };
  const auto within_one = [](float value) { return std::abs(value) <= 1; };
  return std::ranges::all_of(checks.mean, within_one) &&
         std::ranges::all_of(checks.stddev, within_one) &&
         (std::ranges::any_of(checks.mean, is_fraction) ||
          std::ranges::any_of(checks.stddev, is_fraction));
}

// Whether values cannot be pixels that were scaled to `expected`.
bool DefiesMetadata(Range seen, Range expected) {
  const float span = expected.hi - expected.lo;
  const bool too_wide = seen.lo < expected.lo - span / 4 || seen.hi > expected.hi + span / 4;
  // Even a set of night scenes has some pixels above 16.
  const bool too_narrow = seen.hi - seen.lo < span / 16;
  // As for pixels in 0..1, where the model takes -1..1.
  const bool lacks_negatives = expected.lo < -span / 4 && seen.lo >= 0 && seen.lo < span / 16;
  return too_wide || too_narrow || lacks_negatives;
}

bool AreFarApart(const InputSurvey& a, const InputSurvey& b) {
  // Two honest sets of speech clips were seen to differ 8-fold in loudness. A forgotten division by
  // 255 or by 32768 is far beyond that.
  constexpr double kLargestRatio = 32;
  // Any set of photographs comes near both black and white, so their ranges nearly coincide.
  constexpr double kLeastOverlapOfPictures = 0.6;
  const double overlap =
      double{std::min(a.range.hi, b.range.hi)} - std::max(a.range.lo, b.range.lo);
  if (a.is_picture()) return overlap < kLeastOverlapOfPictures * (a.span() + b.span() - overlap);
  // A few evaluation samples may well cover only a small part of the range.
  const bool b_is_broad =
      std::ssize(b.hashes) * NumElements(b.shape) >= 1024 && b.hashes.size() >= 8;
  return b.span() > kLargestRatio * a.span() || -overlap > a.span() ||
         (b_is_broad && a.span() > kLargestRatio * b.span());
}

// Empty if the input's values are plausible. `evaluation` may be null.
std::string CheckValues(const InputSurvey& input, const ExpectedInput& expected,
                        const InputSurvey* evaluation, const SampleChecks& checks) {
  // Normalized pixels stay within a few units of 0.
  constexpr float kFarBeyondNormalized = 50;
  const std::string seen =
      Cat("Input '", expected.name, "' is calibrated on values from ", SpanText(input.range));
  if (StatesFractions(checks) && input.range.hi > kFarBeyondNormalized) {
    return Cat(seen,
               ". " TFLQ_OPTION(mean) " and " TFLQ_OPTION(std) " look like fractions of 1, but ",
               "apply to pixels of 0..255: multiply both by 255, so that 0.5 becomes 127.5.");
  }
  if (expected.pixel_range && DefiesMetadata(input.range, *expected.pixel_range)) {
    return Cat(seen, ", but by the model's metadata it takes ", SpanText(*expected.pixel_range),
               ". Check that the data is normalized once, and as in training.");
  }
  if (evaluation != nullptr && !evaluation->range.empty() && AreFarApart(input, *evaluation)) {
    return Cat(seen, ", but evaluated on values from ", SpanText(evaluation->range),
               ". Prepare the calibration and the evaluation data alike.");
  }
  // In a photograph of this size, neighbours differ by a small part of what distant pixels do.
  constexpr int64_t kLeastPhotograph = 3 * 32 * 32;
  if (NumElements(input.shape) >= kLeastPhotograph && input.near_change > 0.9 * input.far_change) {
    return Cat("Input '", expected.name,
               "' is calibrated on random noise. That gives ranges and figures that do not hold "
               "for pictures; calibrate on real ones.");
  }
  return "";
}

absl::StatusOr<std::vector<std::string>> CheckSome(const SampleSource& calibration, int64_t count,
                                                   const SampleChecks& checks, const Job& job) {
  std::vector<std::string> warnings;
  TFLQ_ASSIGN_OR_RETURN(const Survey survey, TakeSurvey(calibration, count, job));
  TFLQ_ASSIGN_OR_RETURN(const Survey other,
                        checks.evaluation ? TakeSurvey(*checks.evaluation, count, job) : Survey());
  if (survey.samples < std::min(count, calibration.size()) || survey.values_per_sample == 0)
    return warnings;
  warnings.push_back(CheckVariety(survey, calibration.size(), checks.counts_samples));
  const int64_t shared = std::ranges::count_if(other.different_samples, [&](const auto& sample) {
    return survey.different_samples.contains(sample);
  });
  if (4 * shared > std::ssize(other.different_samples) &&
      survey.values_per_sample >= kValuesThatNeverRepeat) {
    warnings.push_back(
        Cat("Of ", other.different_samples.size(), " evaluation samples, ", shared,
            " are in the calibration data too, which flatters the model. Evaluate on other "
            "samples, or leave out " TFLQ_OPTION(eval) " to have some held out."));
  }
  const bool all_alike = survey.samples > 1 && survey.different_samples.size() == 1;
  for (size_t i = 0; i < survey.inputs.size() && !all_alike; ++i) {
    const InputSurvey& input = survey.inputs[i];
    // An integer input gets no range, and is often a setting such as a sample rate.
    if (!input.is_real || input.range.empty() || checks.inputs[i].is_fed_back) continue;
    if ((input.hashes.size() == 1 || input.is_one_value()) && survey.samples > 1) {
      warnings.push_back(Cat("Input '", checks.inputs[i].name, "' never varies: it holds ",
                             Constancy(input),
                             " in every calibration sample. If it varies in use, as a state or a "
                             "mask does, calibrate on such values."));
    } else if (input.span() > 0) {
      warnings.push_back(CheckValues(input, checks.inputs[i],
                                     other.inputs.empty() ? nullptr : &other.inputs[i], checks));
    }
  }
  std::erase(warnings, "");
  return warnings;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckSamples(const SampleSource& calibration,
                                                      const SampleChecks& checks, const Job& job) {
  TFLQ_ASSIGN_OR_RETURN(auto warnings, CheckSome(calibration, kGlanceSamples, checks, job));
  if (warnings.empty()) return warnings;
  return CheckSome(calibration, kConfirmingSamples, checks, job);
}

}  // namespace tflq
