#ifndef TFLQ_VERIFICATION_CONVERSION_RECORD_H_
#define TFLQ_VERIFICATION_CONVERSION_RECORD_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/precision.h"

// What a conversion decided, as reports need it.

namespace tflq {

// An operator of the user's file.
struct SourceOperator {
  std::string type;
  // The name of its first output.
  std::string name;
};

struct OperatorRecord {
  int32_t subgraph = 0;
  std::string type;
  // The name of its first output in the float model.
  std::string name;
  Precision precision = Precision::kFloat;
  // Why it is not at the mode's own precision; empty where it is.
  std::string reason;
  // The number of its constant weights, and their width as stored.
  int64_t weights = 0;
  int weight_bits = 0;
  // What it stands for: the operator that it was made from, then those that were merged into it.
  std::vector<SourceOperator> origins;
  // "composite 'encoder/norm'", or empty where it belongs to no region.
  std::string region;
};

// How a conversion stands to the user's goal for accuracy.
struct GoalOutcome {
  // Negative if it falls short.
  double margin_db = 0;
  double sqnr_db = 0;
  // "21.3 dB and a drop of 0.40 points in mAP"
  std::string figures;
};

// One of the conversions among which --mode auto chose.
struct CandidateRecord {
  std::string mode;
  // "28 int8, 2 float"
  std::string operators;
  int64_t bytes = 0;
  // Over the float model's.
  double time_ratio = 0;
  bool time_is_measured = false;
  GoalOutcome outcome;
  bool meets_goal = false;
  bool chosen = false;
};

// What meeting a limit on the arena has gained and cost.
struct ArenaRecord {
  int64_t plain_bytes = 0;
  int64_t bytes = 0;
  int64_t plain_multiply_adds = 0;
  int64_t added_multiply_adds = 0;
};

struct ConversionRecord {
  std::vector<OperatorRecord> operators;

  int64_t calibration_samples = 0;
  // The accuracy methods that were applied, such as "bias correction".
  std::vector<std::string> methods;
  // For those that work layer by layer: on how many. Layers that share their weights count once.
  std::map<std::string, int64_t> method_layers;
  // Whole sentences. Notes say what was done; warnings, what the user should look into.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  GoalOutcome outcome = {};
  std::vector<CandidateRecord> candidates = {};
  std::optional<ArenaRecord> arena;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_CONVERSION_RECORD_H_
