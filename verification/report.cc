#include "verification/report.h"

#include <algorithm>

namespace tflq {
namespace {

void AppendNew(const std::vector<std::string>& more, std::vector<std::string>& all) {
  for (const std::string& line : more) {
    if (std::ranges::find(all, line) == all.end()) all.push_back(line);
  }
}

}  // namespace

absl::Status ApplyGates(const Gates& gates, Report& report) {
  TFLQ_ASSIGN_OR_RETURN(
      report.gates,
      JudgeGates(gates, {.comparison = report.comparison ? &*report.comparison : nullptr,
                         .on_calibration_data = report.on_calibration_data,
                         .size_bytes = report.candidate.bytes,
                         .float_operators = report.census.FloatOperators()}));
  return absl::OkStatus();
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
