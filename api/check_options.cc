#include "api/check_options.h"

#include <algorithm>
#include <cmath>

#include "api/choose_metric.h"
#include "converter/targets/target.h"

namespace tflq::api {
namespace {

struct Flag {
  std::string_view name;
  bool given;
};

// Fails for the first flag that was given, if `condition` holds.
absl::Status Forbid(bool condition, std::initializer_list<Flag> flags, std::string_view why) {
  for (const Flag& flag : flags) {
    if (condition && flag.given) return Misuse("--", flag.name, " ", why);
  }
  return absl::OkStatus();
}

absl::Status CheckModeOptions(const Options& options) {
  const Mode mode = options.mode.value_or(Mode::kInt8);
  TFLQ_RETURN_IF_ERROR(Forbid(options.recipe.has_value(),
                              {{"mode", options.mode.has_value()},
                               {"weight-bits", options.weight_bits != 8},
                               {"block-size", options.block_size != 0}},
                              "conflicts with --recipe, which makes that choice"));
  TFLQ_RETURN_IF_ERROR(
      Forbid(mode != Mode::kInt8 && mode != Mode::kInt16x8 && mode != Mode::kAuto,
             {{"integer-only", options.integer_only},
              {"io-type", options.io_type.value_or(Type::kFloat32) != Type::kFloat32},
              {"pin", !options.pins.empty()},
              {"int16", !options.int16.empty()},
              {"ranges", options.ranges.has_value()},
              {"stats", !options.statistics.empty()}},
             "needs integer activations: use --mode int8 or int16x8"));
  if (mode == Mode::kAuto && options.calibration.empty() && !options.synthesize)
    return Misuse("--mode auto needs samples to judge by; give --calib or --synthesize");
  TFLQ_RETURN_IF_ERROR(Forbid(options.synthesize, {{"stats", !options.statistics.empty()}},
                              "conflicts with --synthesize"));
  return Forbid(mode == Mode::kFloat16,
                {{"weight-bits", options.weight_bits != 8},
                 {"block-size", options.block_size != 0},
                 {"per-tensor", !options.per_tensor.empty()},
                 {"synthesize", options.synthesize}},
                "has no effect with --mode float16");
}

}  // namespace

absl::Status CheckMetricOptions(const Options& options) {
  const auto is = [&](Metric metric) { return options.metric == metric; };
  TFLQ_RETURN_IF_ERROR(Forbid(options.custom_metric != nullptr,
                              {{"metric-program", !options.metric_program.empty()}},
                              "conflicts with the caller's metric"));
  TFLQ_RETURN_IF_ERROR(Forbid(HasOwnMetric(options),
                              {{"metric", options.metric.has_value()},
                               {"metric-output", !options.metric_output.empty()},
                               {"labels", !options.labels.empty() || !options.labels_path.empty()},
                               {"label-offset", options.label_offset != 0}},
                              "has no effect beside a metric of your own"));
  TFLQ_RETURN_IF_ERROR(Forbid(options.metric_program.empty(),
                              {{"metric-arg", !options.metric_arguments.empty()}},
                              "needs --metric-program"));
  TFLQ_RETURN_IF_ERROR(Forbid(!is(Metric::kMeanAp),
                              {{"decode", options.decode.has_value()},
                               {"keypoint-values", options.keypoint_values.has_value()},
                               {"nms-iou", options.nms_iou.has_value()},
                               {"min-score", options.min_score.has_value()},
                               {"max-detections", options.max_detections.has_value()}},
                              "needs --metric map"));
  const auto is_no_fraction = [](std::optional<double> value) {
    return value && !(*value >= 0 && *value <= 1);
  };
  TFLQ_RETURN_IF_ERROR(Forbid(true,
                              {{"nms-iou", is_no_fraction(options.nms_iou)},
                               {"min-score", is_no_fraction(options.min_score)}},
                              "must be from 0 to 1"));
  if (options.max_detections.value_or(1) < 1) return Misuse("--max-detections must be at least 1");
  if (options.keypoint_values.value_or(0) < 0)
    return Misuse("--keypoint-values cannot be negative");
  TFLQ_RETURN_IF_ERROR(Forbid(!is(Metric::kMeanIou) && !is(Metric::kPerplexity),
                              {{"ignore-class", options.ignore_class.has_value()}},
                              "needs --metric miou or perplexity"));
  const bool in_points = !HasOwnMetric(options) && !is(Metric::kPerplexity) && !is(Metric::kCosine);
  return Forbid(in_points, {{"max-drop", std::abs(options.max_drop.value_or(0)) > 100}},
                "must be from -100 to 100 points");
}

absl::Status CheckDataOptions(const Options& options, std::span<const Data> first,
                              std::span<const Data> second) {
  if (options.max_samples < 0) return Misuse("--max-samples cannot be negative");
  if (options.shard < 1 || options.shard > options.shard_count || options.shard_count > 1 << 20) {
    return Misuse("--shard takes I/N, with I from 1 to N");
  }
  if (!options.labels.empty() && !options.labels_path.empty()) {
    return Misuse("labels were given both as a path and as numbers");
  }
  if (options.letterbox_fill < 0 || options.letterbox_fill > 255) {
    return Misuse("--letterbox-fill must be from 0 to 255");
  }
  TFLQ_RETURN_IF_ERROR(Forbid(options.resize != Resize::kLetterbox,
                              {{"letterbox-fill", options.letterbox_fill != 0}},
                              "needs --resize letterbox"));
  TFLQ_RETURN_IF_ERROR(Forbid(options.labels_path.empty(),
                              {{"label-column", !options.label_column.empty()},
                               {"label-array", !options.label_array.empty()}},
                              "needs --labels"));
  TFLQ_RETURN_IF_ERROR(Forbid(options.evaluation.empty(),
                              {{"eval-array", !options.evaluation_arrays.empty()}},
                              "needs --eval"));
  // Boxes and masks are mapped through the resizing, also where the caller has done it.
  const bool maps_labels = !options.labels_path.empty() && (options.metric == Metric::kMeanAp ||
                                                            options.metric == Metric::kMeanIou);
  const auto is_path = [](const Data& data) { return !data.path.empty(); };
  const bool makes_none = !options.synthesize;
  // Generated images and a folded normalization are described as files would be.
  const bool undescribed = makes_none && !options.fold_normalization;
  TFLQ_RETURN_IF_ERROR(
      Forbid(std::ranges::none_of(first, is_path) && std::ranges::none_of(second, is_path),
             {{"mean", !options.mean.empty() && undescribed},
              {"std", !options.stddev.empty() && undescribed},
              {"preset", !options.preset.empty() && undescribed},
              {"normalize-arrays", options.normalize_arrays},
              {"resize", options.resize != Resize::kStretch && !maps_labels},
              {"color-order", options.color_order != ColorOrder::kRgb && undescribed},
              {"layout", options.layout != Layout::kAuto && undescribed},
              {"raw-type", !options.raw_type.empty()},
              {"columns", !options.columns.empty()},
              {"array", !options.arrays.empty()},
              {"sample-rate", options.sample_rate != 0}},
             "has no effect, since no data comes from files"));
  TFLQ_RETURN_IF_ERROR(Forbid(first.empty() && second.empty(),
                              {{"labels", !options.labels.empty() || !options.labels_path.empty()},
                               {"label-offset", options.label_offset != 0},
                               {"metric", options.metric.has_value()},
                               {"metric-output", !options.metric_output.empty()},
                               {"skip-bad-samples", options.skip_bad_samples}},
                              "needs data: give --calib or --eval"));
  TFLQ_RETURN_IF_ERROR(
      Forbid(first.empty() && second.empty() && makes_none,
             {{"max-samples", options.max_samples != 0},
              {"dump-inputs", !options.dump_inputs.empty()},
              {"reset-state", options.reset_state},
              {"auto-precision", options.auto_precision},
              {"layers", options.layers},
              {"layer-csv", options.documents.contains(Document::kLayerCsv)},
              {"model-explorer", options.documents.contains(Document::kModelExplorer)},
              {"golden", options.documents.contains(Document::kGolden)}},
             "needs data: give --calib or --eval"));
  return Forbid(options.max_samples == 0 && makes_none, {{"seed", options.seed != 0}},
                "needs --max-samples or --synthesize");
}

absl::Status CheckConversionOptions(const Options& options) {
  if (options.weight_bits != 2 && options.weight_bits != 4 && options.weight_bits != 8) {
    return Misuse("--weight-bits must be 2, 4 or 8");
  }
  const bool seeks_size = options.auto_precision && !options.min_sqnr && !options.max_drop &&
                          !options.min_agreement && options.mode != Mode::kAuto;
  TFLQ_RETURN_IF_ERROR(Forbid(options.weight_bits == 8 && !options.recipe && !seeks_size,
                              {{"keep-8-bit", !options.keep_8_bit.empty()}},
                              "needs --weight-bits 4 or 2"));
  TFLQ_RETURN_IF_ERROR(Forbid(options.mode == Mode::kFloat16 && options.max_size,
                              {{"auto-precision", seeks_size}},
                              "has no widths to choose from with --mode float16"));
  if (options.block_size < 0) return Misuse("--block-size cannot be negative");
  const Type io = options.io_type.value_or(Type::kFloat32);
  if (io != Type::kFloat32 && io != Type::kInt8 && io != Type::kUint8 && io != Type::kInt16) {
    return Misuse("--io-type must be float, int8, uint8 or int16");
  }
  const Type cache = options.cache_type.value_or(Type::kFloat32);
  if (cache != Type::kFloat32 && cache != Type::kInt8 && cache != Type::kInt16)
    return Misuse("--cache-type must be float, int8 or int16");
  for (const Pin& pin : options.pins) {
    if (!std::isnormal(pin.scale) || pin.scale < 0) {
      return Misuse("--pin ", pin.name, ": the scale must be a positive number");
    }
  }
  if (seeks_size && !options.max_size) {
    return Misuse(
        "--auto-precision needs a goal: --min-sqnr, --max-drop, --min-agreement or --max-size");
  }
  if (!options.c_name.empty()) {
    if (CIdentifier(options.c_name) != options.c_name)
      return Misuse("--c-name is no C identifier, or is one that C or C++ reserves");
    if (!options.documents.contains(Document::kCArray) &&
        !options.documents.contains(Document::kGolden)) {
      return Misuse("--c-name needs --c-array or --golden");
    }
  }
  TFLQ_RETURN_IF_ERROR(Forbid(options.target != Target::kMicro,
                              {{"max-arena", options.max_arena.has_value()}},
                              "needs --target micro. For an Ethos-U, Vela plans the memory"));
  TFLQ_RETURN_IF_ERROR(
      Forbid(io == Type::kFloat32 && !options.recipe && options.target != Target::kEthosU,
             {{"lift-normalization", options.lift_normalization}},
             "needs integer inputs: give --io-type"));
  TFLQ_RETURN_IF_ERROR(
      Forbid(options.max_drop && (options.auto_precision || options.mode == Mode::kAuto),
             {{"split-outputs", options.split_outputs}},
             "hides the output from a search for --max-drop; search for --min-sqnr"));
  TFLQ_RETURN_IF_ERROR(Forbid(!options.graph_rewrites,
                              {{"fuse-lstm", options.fuse_lstm}, {"unroll", options.unroll}},
                              "conflicts with --no-graph-rewrites"));
  TFLQ_RETURN_IF_ERROR(Forbid(options.target == Target::kLiteRt, {{"unroll", options.unroll}},
                              "needs --target micro"));
  if (options.shard_count != 1) return Misuse("--shard is for the calibrate command");
  TFLQ_RETURN_IF_ERROR(Forbid(
      options.integer_only,
      {{"keep-float", !options.keep_float.empty()}, {"auto-precision", options.auto_precision}},
      "conflicts with --integer-only"));
  return CheckModeOptions(options);
}

}  // namespace tflq::api
