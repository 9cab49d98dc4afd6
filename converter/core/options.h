#ifndef TFLQ_CONVERTER_CORE_OPTIONS_H_
#define TFLQ_CONVERTER_CORE_OPTIONS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "calibration/sample_loop.h"
#include "verification/output_kind.h"

namespace tflq {

class Metric;

enum class Mode { kInt8, kInt16x8, kDynamic, kWeightOnly, kFloat16, kAuto };
enum class Effort { kFast, kNormal, kBest };
enum class Target { kLiteRt, kMicro, kEthosU, kGpu, kQualcomm, kNpu };
enum class RangeMethod { kMinMax, kPercentile, kMse, kKl };

// Parameters that an input or output must have, for firmware whose front end is fixed.
struct Pin {
  // As in the signature, or the tensor's name.
  std::string name;
  Affine params;
};

// What --auto-precision has to reach. Without a figure for accuracy, it is the size alone.
struct PrecisionGoal {
  std::optional<double> min_sqnr_db;
  // In the units of `metric`, which it needs.
  std::optional<double> max_drop;
  // The data that the goal is judged on. Empty: the held-out calibration samples.
  std::vector<Feed> data;
  // For the first feed. It is the same object that the gate calls.
  std::shared_ptr<const Metric> metric;
  // In percent.
  std::optional<double> min_agreement;
  // Of the ways to reach it, take the fastest, and none that is predicted to be slower than this.
  std::optional<double> fastest_within_nanoseconds;

  bool is_about_accuracy() const { return min_sqnr_db || max_drop || min_agreement; }
};

struct ConverterOptions {
  // The keys of the signatures to keep. Empty keeps all.
  std::vector<std::string> signatures;
  Mode mode = Mode::kInt8;
  Effort effort = Effort::kNormal;
  Target target = Target::kLiteRt;
  // The processor has int8 dot-product instructions. That decides which forms count as fast.
  bool dot_products = true;
  // Operators that the target runs faster in float, conversions included, stay in float.
  bool float_where_faster = false;
  // An operator that would stay in float or be widened is an error.
  bool integer_only = false;
  // Float32, int8, uint8 or int16. Unset: float32, unless the target or the recipe says otherwise.
  std::optional<DType> io_type;
  std::vector<Pin> pins;
  // Of a language model's caches: float32, int8 or int16. Unset: as the target or `io_type` has it.
  std::optional<DType> cache_type;

  int weight_bits = 8;
  int block_size = 0;
  // Each is an operator type, or a regex that is searched in output tensor names.
  std::vector<std::string> keep_float;
  std::vector<std::string> int16;
  std::vector<std::string> keep_8_bit;
  // Operator types, or "*" for all weights.
  std::vector<std::string> per_tensor;
  // A recipe's JSON text, or its name. It takes the place of `mode`.
  std::optional<std::string> recipe;
  // Its file, for messages. May be empty.
  std::string recipe_name;

  // Unset: as the effort has it.
  std::optional<RangeMethod> ranges;
  bool equalization = true;
  bool bias_correction = true;
  bool weight_rounding = true;
  bool rescue = true;
  bool graph_rewrites = true;
  // The oldest release that must run the result; empty for no restriction.
  std::string runtime;
  std::optional<PrecisionGoal> auto_precision;
  // By the outputs' names, where the user knows better.
  std::map<std::string, OutputKind> output_kinds;
  // The gates of these names. The rescue and a detector's decoding stay within them.
  std::optional<int64_t> max_float_ops;
  std::optional<int64_t> max_size;
  // The result is also rearranged to meet this one.
  std::optional<int64_t> max_arena;
  // Also fuse the LSTM loops that start from zeros, if `run.reset_state` allows it.
  bool fuse_lstm = false;
  // Also unroll the loops that the target could run.
  bool unroll = false;

  RunSettings run;
  // The time of one inference in the user's runtime. Empty where only predictions are to be had.
  std::function<absl::StatusOr<double>(const Model& finished)> measure_seconds;

  // For work on tflq itself. The first gets the graph after each pass. The second runs the model
  // before and after each float rewrite, and fails if the outputs differ.
  std::function<absl::Status(std::string_view pass, const Model&)> after_pass;
  bool check_rewrites = false;

  bool has_integer_caches() const {
    return cache_type.value_or(DType::kFloat32) != DType::kFloat32;
  }
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_OPTIONS_H_
