#include "verification/comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "verification/wording.h"

namespace tflq {
namespace {

// With these allowances, a part counts as ruined about where its worst sample is lost altogether,
// or where hardly more than its mean is left.
constexpr double kWorstSampleAllowanceDb = 14;
constexpr double kVariationAllowanceDb = 8;

double YardstickDb(double yardstick, double noise) {
  return ErrorSums{.signal = yardstick, .noise = noise}.SqnrDb();
}

// Detections are judged by what the selection was given, where the converter can see that.
bool HasLoss(const OutputComparison& output, const PartComparison& part) {
  return output.kind != OutputKind::kDetections && (part.yardstick > 0 || part.error.broken > 0);
}

double StandardErrorDb(const PartComparison& part) {
  const Gain noise = Gain::MeanOf(part.noise_by_sample);
  return noise.db > 0 ? 10 * std::log10(1 + noise.standard_error / noise.db) : 0;
}

double BestDb(const PartComparison& part) {
  return std::max(part.error.SqnrDb(), YardstickDb(part.yardstick, part.noise()));
}

}  // namespace

double PartComparison::noise() const {
  return std::accumulate(noise_by_sample.begin(), noise_by_sample.end(), 0.0);
}

bool PartComparison::IsRuined() const {
  return error.broken > 0 || BestDb(*this) + StandardErrorDb(*this) < kRuinedDb;
}

bool PartComparison::MayBeRuined() const { return BestDb(*this) < kRuinedDb && !IsRuined(); }

Comparison Comparison::OfFailure() {
  const ErrorSums broken = {.count = 1, .broken = 1};
  return {.outputs = {{.error = broken, .parts = {{{broken}, "", -kSqnrLimit}}}}};
}

void SetFigures(const OutputMeaning& meaning, const OutputError& sums, OutputComparison& output) {
  output.kind = meaning.kind;
  output.error = sums.error;
  output.spectrum = sums.spectrum;
  output.shape_mismatches = sums.shape_mismatches;
  if (output.discrete || meaning.row > 0) output.agreement = sums.agreement;
  if (!output.discrete) output.spread = {sums.spread, sums.error};
  for (size_t p = 0; p < sums.parts.size(); ++p) {
    PartComparison part = {sums.parts[p], meaning.parts[p].name};
    const double typical = part.yardstick / static_cast<double>(part.noise_by_sample.size());
    part.quality_db = std::min(
        {YardstickDb(part.yardstick, part.noise()),
         YardstickDb(typical, std::ranges::max(part.noise_by_sample)) + kWorstSampleAllowanceDb,
         output.spread.variation_db + kVariationAllowanceDb});
    if (part.error.broken > 0) part.quality_db = -kSqnrLimit;
    output.parts.push_back(std::move(part));
  }
}

std::optional<WorstOutput> WorstSqnr(const Comparison& comparison) {
  std::optional<WorstOutput> worst;
  for (const OutputComparison& output : comparison.outputs) {
    if (output.discrete || output.error.count == 0) continue;
    if (!worst || output.error.SqnrDb() < worst->db)
      worst = {DescribeOutput(output), output.error.SqnrDb()};
    for (const PartComparison& part : output.parts) {
      if (part.error.count > 0 && part.error.SqnrDb() <= worst->db)
        worst = {DescribePart(output, part), part.error.SqnrDb(), StandardErrorDb(part)};
    }
  }
  return worst;
}

WorstOutput WorstQuality(const Comparison& comparison) {
  WorstOutput worst = {"the model", kSqnrLimit};
  for (const OutputComparison& output : comparison.outputs) {
    for (const PartComparison& part : output.parts) {
      if (HasLoss(output, part) && part.quality_db < worst.db)
        worst = {DescribePart(output, part), part.quality_db, StandardErrorDb(part)};
    }
  }
  return worst;
}

Gain Gain::MeanOf(std::span<const double> gains) {
  const auto n = static_cast<double>(gains.size());
  Gain mean;
  double squares = 0;
  for (const double gain : gains) {
    mean.db += gain / n;
    squares += gain * gain;
  }
  if (n > 1)
    mean.standard_error = std::sqrt(std::max(squares / n - mean.db * mean.db, 0.0) / (n - 1));
  return mean;
}

Gain Gain::Between(const Comparison& before, const Comparison& after) {
  const double first = WorstQuality(before).db, second = WorstQuality(after).db;
  if (first == -kSqnrLimit || second == -kSqnrLimit) return {second - first};
  // For each entry and sample, the sum of the parts' gains.
  std::map<std::string, std::vector<double>> sums;
  std::map<std::string, double> parts;
  for (size_t o = 0; o < before.outputs.size(); ++o) {
    const OutputComparison& output = before.outputs[o];
    for (size_t p = 0; p < output.parts.size(); ++p) {
      const PartComparison &was = output.parts[p], &is = after.outputs[o].parts[p];
      if (!HasLoss(output, was) || was.noise() + is.noise() == 0) continue;
      // With the mean noise added to each sample's, those that are nearly exact in both models
      // cannot decide. The factor of 2 gives a small, even gain its own size again.
      const size_t count = was.noise_by_sample.size();
      const double floor = (was.noise() + is.noise()) / static_cast<double>(2 * count);
      sums[output.entry].resize(count);
      ++parts[output.entry];
      for (size_t i = 0; i < count; ++i)
        sums[output.entry][i] += 2 * YardstickDb((was.noise_by_sample[i] + floor) / floor,
                                                 (is.noise_by_sample[i] + floor) / floor);
    }
  }
  std::vector<double> gains;
  for (const auto& [entry, samples] : sums) {
    for (const double sum : samples) gains.push_back(sum / parts[entry]);
  }
  return MeanOf(gains);
}

std::vector<PartComparison> NamedParts(const OutputComparison& output) {
  std::vector<PartComparison> parts = output.parts;
  std::erase_if(
      parts, [](const PartComparison& part) { return part.name.empty() || part.error.count == 0; });
  return parts;
}

std::string DescribeOutput(const OutputComparison& output) {
  const std::string name = Cat("output ", Quoted(output.name));
  return output.signature.empty() ? name : Cat(name, " of ", Quoted(output.signature));
}

std::string DescribePart(const OutputComparison& output, const PartComparison& part) {
  if (part.name.empty()) return DescribeOutput(output);
  return Cat(output.kind == OutputKind::kRegression ? part.name : "part " + Quoted(part.name),
             " of ", DescribeOutput(output));
}

}  // namespace tflq
