#ifndef TFLQ_VERIFICATION_REPORT_H_
#define TFLQ_VERIFICATION_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "verification/census.h"
#include "verification/comparison.h"
#include "verification/conversion_record.h"
#include "verification/gallery.h"
#include "verification/gates.h"
#include "verification/layers.h"
#include "verification/target_record.h"

namespace tflq {

// Raised only when a field of the JSON report goes away or changes its meaning.
inline constexpr int kReportVersion = 1;

struct ModelFileFacts {
  std::string path;
  int64_t bytes = 0;
};

// How two models fared in the user's LiteRT.
struct LiteRtRecord {
  std::string library;
  bool gpu = false;
  bool all_on_gpu = false;
  // The least time of one inference.
  double reference_seconds = 0;
  double seconds = 0;
  // Why the candidate did not run there, or empty.
  std::string failure;

  // "0.52 ms on LiteRT's CPU, 0.33 of the reference's time"
  std::string TimeText() const;
};

// All that is known about one quantized model. Strings are raw; each renderer escapes them.
struct Report {
  ModelFileFacts reference;
  ModelFileFacts candidate;
  // Of the candidate.
  Census census;
  // Its arena in TFLite Micro, where a gate asks for that.
  int64_t arena_bytes = 0;
  // Absent for a model that was only verified.
  std::optional<ConversionRecord> conversion;
  std::optional<TargetRecord> target;
  // One line each: what was read, what was passed over, where the normalization came from.
  std::vector<std::string> data;
  // Absent where there was no data, and no metric that brings its own.
  std::optional<Comparison> comparison;
  bool on_calibration_data = false;
  // They were calibration samples, but shaped neither the ranges nor the weights that were judged.
  bool held_out = false;
  // They were generated, so they say little of real accuracy, and no gate rests on them.
  bool on_generated_inputs = false;
  // Of the calibration samples.
  int64_t generated_samples = 0;
  std::optional<LayerAnalysis> layers;
  // Only gathered for the HTML page.
  std::vector<ChangedSample> changed_samples;
  std::vector<Thumbnail> generated_images;
  std::optional<LiteRtRecord> litert;
  GateVerdict gates;

  // The one change that would help most, or "".
  std::string next_step;
  // Whole sentences, such as those about the target. Those of the members above are not repeated.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// Judges the gates on what the report holds, and fills in `report.gates`.
absl::Status ApplyGates(const Gates& gates, Report& report);

// "16 samples held out of the calibration data", for a report with a comparison.
std::string SamplesText(const Report& report);

// The report's own, and those of its members.
std::vector<std::string> AllNotes(const Report& report);
std::vector<std::string> AllWarnings(const Report& report);

// Those that stayed in float or were widened. Only a conversion knows their reasons.
std::vector<OperatorRecord> ExceptionalOperators(const Report& report);

// For a terminal, ending in a newline. Warnings and gates come last.
std::string RenderSummary(const Report& report);
// Only the lines for warnings and failed gates, for a quiet run.
std::string RenderProblems(const Report& report);
std::string RenderJson(const Report& report);
std::string RenderJUnit(const Report& report);
// One page that needs no other file and no network.
std::string RenderHtml(const Report& report);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_REPORT_H_
