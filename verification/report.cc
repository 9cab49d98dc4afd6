#include "verification/report.h"

#include <algorithm>

#include "verification/wording.h"

namespace tflq {
namespace {

void AppendNew(const std::vector<std::string>& more, std::vector<std::string>& all) {
  for (const std::string& line : more) {
    if (std::ranges::find(all, line) == all.end()) all.push_back(line);
  }
}

// Quantization can ruin a few layers. If most are ruined even in isolation, the two models probably
// have different weights. At 3 dB the noise has half the signal's power.
bool LayersAreUnrelated(const LayerAnalysis& analysis) {
  constexpr double kUnrelatedDb = 3;
  constexpr int64_t kFewestLayers = 3;
  const std::vector<const Layer*> layers = WorstLayers(analysis, analysis.layers.size());
  const int64_t unrelated = std::ranges::count_if(
      layers, [](const Layer* layer) { return layer->isolated->SqnrDb() < kUnrelatedDb; });
  return unrelated >= kFewestLayers && 2 * unrelated > std::ssize(layers);
}

}  // namespace

std::string LiteRtRecord::TimeText() const {
  return Cat(Fixed(seconds * 1e3, seconds < 0.01 ? 3 : 1), " ms on LiteRT's ",
             gpu ? "GPU, " : "CPU, ", Fixed(seconds / reference_seconds, 2),
             " of the reference's time");
}

absl::Status ApplyGates(const Gates& gates, Report& report) {
  TFLQ_ASSIGN_OR_RETURN(
      report.gates,
      JudgeGates(gates, {.comparison = report.comparison ? &*report.comparison : nullptr,
                         .on_calibration_data = report.on_calibration_data,
                         .held_out = report.held_out,
                         .on_generated_inputs = report.on_generated_inputs,
                         .size_bytes = report.candidate.bytes,
                         .float_operators = report.census.FloatOperators(),
                         .arena_bytes = report.arena_bytes}));
  return absl::OkStatus();
}

std::string SamplesText(const Report& report) {
  const int64_t samples = report.comparison->samples;
  if (report.on_generated_inputs) return Counted(samples, "generated input") + ", not on real data";
  return Cat(Counted(samples, "sample"), report.held_out ? " held out of the calibration data"
                                         : report.on_calibration_data ? " of the calibration data"
                                                                      : "");
}

std::vector<std::string> AllNotes(const Report& report) {
  std::vector<std::string> notes;
  if (report.conversion) AppendNew(report.conversion->notes, notes);
  AppendNew(report.notes, notes);
  return notes;
}

std::vector<std::string> AllWarnings(const Report& report) {
  std::vector<std::string> warnings;
  AppendNew(report.warnings, warnings);
  if (report.conversion) AppendNew(report.conversion->warnings, warnings);
  if (report.comparison) AppendNew(report.comparison->warnings, warnings);
  if (!report.conversion && report.layers && LayersAreUnrelated(*report.layers)) {
    warnings.emplace_back(
        "most layers are far from the reference's even when run alone, so the two models may not "
        "come from the same weights, or the data lies far outside the calibrated ranges.");
  }
  AppendNew(report.gates.warnings, warnings);
  return warnings;
}

std::vector<OperatorRecord> ExceptionalOperators(const Report& report) {
  std::vector<OperatorRecord> found;
  if (report.conversion) {
    for (const OperatorRecord& op : report.conversion->operators) {
      if (!op.reason.empty() && op.precision != Precision::kUntouched) found.push_back(op);
    }
    return found;
  }
  const bool has_int8 = report.census.Count(Precision::kInt8) > 0;
  if (!has_int8 && report.census.Count(Precision::kInt16) == 0) return found;
  for (const OperatorRecord& op : report.census.operators) {
    const bool usual = op.precision == (has_int8 ? Precision::kInt8 : Precision::kInt16);
    if (!usual && op.precision != Precision::kUntouched) found.push_back(op);
  }
  return found;
}

}  // namespace tflq
