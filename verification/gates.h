#ifndef TFLQ_VERIFICATION_GATES_H_
#define TFLQ_VERIFICATION_GATES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "verification/comparison.h"

namespace tflq {

struct Gates {
  // For each real-valued output, and each part of a joined one.
  std::optional<double> min_sqnr_db;
  // In the units of the metric: points, for one that is a percentage.
  std::optional<double> max_drop;
  // In percent; a value up to 1 is a share, so 0.99 and 99 mean the same.
  std::optional<double> min_agreement;
  std::optional<int64_t> max_size_bytes;
  std::optional<int64_t> max_float_ops;
  std::optional<int64_t> max_arena_bytes;
};

// Unless the user sets a gate on accuracy, a ruined result fails a gate of this name.
inline constexpr std::string_view kVerdictGate = "verdict";

struct GateResult {
  // As in the JSON report: "min-sqnr".
  std::string name;
  bool passed = false;
  double limit = 0;
  double value = 0;
  // "output 'scores' has 21.3 dB, 3.7 dB under the limit of 25 dB"
  std::string message;

  // A mention of the gate's option, as TFLQ_OPTION gives it; for the verdict, its name.
  std::string Option() const;
};

struct GateFacts {
  // Null where there was no data.
  const Comparison* comparison = nullptr;
  bool on_calibration_data = false;
  bool held_out = false;
  bool on_generated_inputs = false;
  int64_t size_bytes = 0;
  int64_t float_operators = 0;
  int64_t arena_bytes = 0;
};

struct GateVerdict {
  std::vector<GateResult> results;
  std::vector<std::string> warnings;

  bool passed() const;
};

// By how much a value lies over a limit: 0 if it does not, and infinity for a NaN. Gates and the
// search for a precision both decide by this.
double GateExcess(double value, double limit);

// Of Gates::min_agreement.
inline double AsPercent(double agreement) { return agreement <= 1 ? 100 * agreement : agreement; }

// The usage errors that show before any work is done: a limit that makes no sense, or a gate that
// lacks its data or its metric.
absl::Status CheckGates(const Gates& gates, bool has_data, bool has_metric);

// A gate that cannot be judged is a usage error, never a pass.
absl::StatusOr<GateVerdict> JudgeGates(const Gates& gates, const GateFacts& facts);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_GATES_H_
