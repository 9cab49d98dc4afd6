// To add an option, add its field at the end of Options, and a row here. Then run options_test with
// TFLQ_UPDATE_DOCS=1, which writes the keyword's type for Python, and describe it in docs/cli.md.

#include "api/option_table.h"

#include "api/option_values.h"

namespace tflq::api {
namespace {
namespace rows {

using enum Arity;
using enum ValueKind;

constexpr Word kModes[] = {{"int8", Mode::kInt8},       {"int16x8", Mode::kInt16x8},
                           {"dynamic", Mode::kDynamic}, {"weight-only", Mode::kWeightOnly},
                           {"float16", Mode::kFloat16}, {"auto", Mode::kAuto}};
constexpr Word kEfforts[] = {
    {"fast", Effort::kFast}, {"normal", Effort::kNormal}, {"best", Effort::kBest}};
constexpr Word kTargets[] = {{"litert", Target::kLiteRt},     {"micro", Target::kMicro},
                             {"ethos-u", Target::kEthosU},    {"gpu", Target::kGpu},
                             {"qualcomm", Target::kQualcomm}, {"npu", Target::kNpu}};
constexpr Word kRangeMethods[] = {{"minmax", Ranges::kMinMax},
                                  {"percentile", Ranges::kPercentile},
                                  {"mse", Ranges::kMse},
                                  {"kl", Ranges::kKl}};
constexpr Word kResizeModes[] = {
    {"stretch", Resize::kStretch}, {"crop", Resize::kCrop}, {"letterbox", Resize::kLetterbox}};
constexpr Word kColorOrders[] = {{"rgb", ColorOrder::kRgb}, {"bgr", ColorOrder::kBgr}};
constexpr Word kLayouts[] = {
    {"auto", Layout::kAuto}, {"nhwc", Layout::kNhwc}, {"nchw", Layout::kNchw}};
constexpr Word kKernelKinds[] = {{"tuned", Kernels::kTuned}, {"reference", Kernels::kReference}};
constexpr Word kIoTypes[] = {{"float", Type::kFloat32},
                             {"int8", Type::kInt8},
                             {"uint8", Type::kUint8},
                             {"int16", Type::kInt16}};
constexpr Word kCacheTypes[] = {
    {"float", Type::kFloat32}, {"int8", Type::kInt8}, {"int16", Type::kInt16}};

constexpr Word kMetrics[] = {{"top1", Metric::kTop1},
                             {"miou", Metric::kMeanIou},
                             {"map", Metric::kMeanAp},
                             {"perplexity", Metric::kPerplexity},
                             {"cosine", Metric::kCosine}};
constexpr Word kDecodings[] = {{"yolov5", Decode::kYoloV5},
                               {"yolov8", Decode::kYoloV8},
                               {"ssd", Decode::kSsd},
                               {"rtdetr", Decode::kRtDetr}};

constexpr unsigned kJudging = kQuantize | kVerify;
constexpr unsigned kReadsData = kJudging | kRun | kCalibrate;
constexpr unsigned kAllCommands = kReadsData | kInspect;
constexpr unsigned kLibrariesOnly = 0;

// clang-format off
constexpr OptionRow kData[] = {
    {"calib", "[SIGNATURE=]PATH", kRepeated, kQuantize, Field<&Options::calibration>(kInputPath),
     "Calibration data: a folder or a file; repeatable"},
    {"calib", "[SIGNATURE=]PATH", kRequiredRepeated, kCalibrate, Field<&Options::calibration>(kInputPath),
     "A folder or a file; repeatable"},
    {"synthesize", "", kSwitch, kQuantize, Field<&Options::synthesize>(),
     "Calibrate on images that are generated from the model"},
    {"eval", "[SIGNATURE=]PATH", kRepeated, kQuantize, Field<&Options::evaluation>(kInputPath),
     "Data to verify on (default: the calibration data)"},
    {"data", "[SIGNATURE=]PATH", kRepeated, kVerify, Field<&Options::evaluation>(kInputPath),
     "A folder or a file; repeatable. Only --metric-program needs none"},
    {"data", "[SIGNATURE=]PATH", kRequiredRepeated, kRun, Field<&Options::evaluation>(kInputPath),
     "A folder or a file; repeatable"},
    {"signature", "NAME", kRepeated, kReadsData, Field<&Options::signatures>(),
     "Keep only this signature; repeatable"},
    {"member", "NAME", kOnce, kAllCommands, Field<&Options::member>(),
     "The model to take from a .task or .litertlm"},
    {"prompt", "N[,N...]", kOnce, kReadsData, Field<&Options::prompt>(kStructured),
     "The tokens that an encoder-decoder starts with"},
    {"stop-token", "N", kOnce, kReadsData, Field<&Options::stop_token>(),
     "The token that ends its decoding"},
    {"state", "OUTPUT=INPUT", kRepeated, kReadsData, Field<&Options::states>(kStructured),
     "An output that returns as an input; repeatable"},
    {"stats", "FILE", kRepeated, kQuantize, Field<&Options::statistics>(kInputPath),
     "Statistics from calibrate; repeatable"},
    {"labels", "PATH", kOnce, kJudging, Field<&Options::labels_path>(kInputPath),
     "Classes, boxes, masks or tokens, as --metric needs"},
    {"label-offset", "N", kOnce, kJudging, Field<&Options::label_offset>(),
     "Added to every label"},
    {"label-column", "COLUMN", kOnce, kJudging, Field<&Options::label_column>(),
     "The column of --labels: a title, or a number from 1"},
    {"label-array", "KEY", kOnce, kJudging, Field<&Options::label_array>(),
     "The array of --labels, where the file has several"},
    {"columns", "A,B,...", kOnce, kReadsData, Field<&Options::columns>(),
     "The columns to feed: titles, numbers from 1, or ranges"},
    {"array", "[INPUT=]KEY", kRepeated, kReadsData, Field<&Options::arrays>(),
     "The array to feed, where a file has several; repeatable"},
    {"eval-array", "[INPUT=]KEY", kRepeated, kQuantize, Field<&Options::evaluation_arrays>(),
     "The same for --eval (default: as --array)"},
    {"reset-state", "", kSwitch, kReadsData, Field<&Options::reset_state>(),
     "Reset variables before each sample"},
    {"max-samples", "N", kOnce, kReadsData, Field<&Options::max_samples>(),
     "Use an even subset of each path's samples"},
    {"seed", "N", kOnce, kReadsData, Field<&Options::seed>(),
     "Draws that subset, and generated images (default: 0)"},
    {"shard", "I/N", kOnce, kCalibrate, {kStructured, SetShard},
     "Use the I-th of N parts, counting from 1"},
    {"skip-bad-samples", "", kSwitch, kReadsData, Field<&Options::skip_bad_samples>(),
     "Leave out damaged samples, with a warning"},
};

constexpr OptionRow kPreprocessing[] = {
    {"mean", "M[,M,M]", kOnce, kReadsData, Field<&Options::mean>(kStructured),
     "Images become (pixel - M) / S"},
    {"std", "S[,S,S]", kOnce, kReadsData, Field<&Options::stddev>(kStructured),
     "(default for both: the model's metadata)"},
    {"preset", "NAME", kOnce, kReadsData, Field<&Options::preset>(),
     "A named normalization, such as imagenet"},
    {"normalize-arrays", "", kSwitch, kReadsData, Field<&Options::normalize_arrays>(),
     "Treat arrays as images too"},
    {"resize", "HOW", kOnce, kReadsData, OneOf<&Options::resize, kResizeModes>(),
     "stretch (default), crop or letterbox"},
    {"letterbox-fill", "VALUE", kOnce, kReadsData, Field<&Options::letterbox_fill>(),
     "The pixel value of the margins (default: 0)"},
    {"color-order", "ORDER", kOnce, kReadsData, OneOf<&Options::color_order, kColorOrders>(),
     "rgb (default) or bgr"},
    {"layout", "LAYOUT", kOnce, kReadsData, OneOf<&Options::layout, kLayouts>(),
     "auto (default), nhwc or nchw"},
    {"raw-type", "TYPE", kOnce, kReadsData, Field<&Options::raw_type>(),
     "The element type of .bin files"},
    {"sample-rate", "HZ", kOnce, kReadsData, Field<&Options::sample_rate>(),
     "Resample clips to this rate (default: the metadata's)"},
};

constexpr OptionRow kForm[] = {
    {"mode", "MODE", kOnce, kQuantize, OneOf<&Options::mode, kModes>(),
     "int8 (default), int16x8, dynamic, weight-only, float16,\nor auto: the fastest mix that meets the gates"},
    {"recipe", "FILE", kOnce, kQuantize, {kInputPath, SetRecipe},
     "An AI Edge Quantizer recipe or its name, in place of --mode"},
    {"target", "TARGET", kOnce, kQuantize, OneOf<&Options::target, kTargets>(),
     "litert (default), gpu, qualcomm, npu, micro or ethos-u"},
    {"runtime", "RELEASE", kOnce, kQuantize, Field<&Options::runtime>(),
     "The oldest release to run on, such as tflite-2.14"},
    {"no-dot-products", "", kSwitch, kQuantize, TurnsOff<&Options::dot_products>(),
     "Plan for a processor without int8 dot products"},
    {"integer-only", "", kSwitch, kQuantize, Field<&Options::integer_only>(),
     "Fail if an operator would stay float or be widened"},
    {"io-type", "TYPE", kOnce, kQuantize, OneOf<&Options::io_type, kIoTypes>(),
     "float (default), int8, uint8 or int16"},
    {"cache-type", "TYPE", kOnce, kQuantize, OneOf<&Options::cache_type, kCacheTypes>(),
     "A language model's caches: float, int8 or int16"},
    {"lift-normalization", "", kSwitch, kQuantize | kCalibrate, Field<&Options::lift_normalization>(),
     "Leave a leading normalization to the caller"},
    {"fold-normalization", "", kSwitch, kQuantize | kCalibrate, Field<&Options::fold_normalization>(),
     "Take an image's bytes, and normalize in the model"},
    {"split-outputs", "", kSwitch, kQuantize | kCalibrate, Field<&Options::split_outputs>(),
     "Give each part of a joined output its own scale"},
    {"fuse-lstm", "", kSwitch, kQuantize, Field<&Options::fuse_lstm>(),
     "Use the builtin LSTM, which the caller must reset"},
    {"unroll", "", kSwitch, kQuantize, Field<&Options::unroll>(),
     "Unroll loops that TFLite Micro could run"},
    {"pin", "NAME=SCALE,ZERO_POINT", kRepeated, kQuantize, Field<&Options::pins>(kStructured),
     "Fix an input's or output's parameters"},
    {"weight-bits", "BITS", kOnce, kQuantize, Field<&Options::weight_bits>(),
     "8 (default), 4 or 2"},
    {"block-size", "N", kOnce, kQuantize, Field<&Options::block_size>(),
     "A scale for each block of N narrow weights"},
    {"keep-float", "OP|REGEX", kRepeated, kQuantize, Field<&Options::keep_float>(),
     "Leave these operators in float; repeatable"},
    {"keep-8-bit", "OP|REGEX", kRepeated, kQuantize, Field<&Options::keep_8_bit>(),
     "Leave these layers 8-bit weights; repeatable"},
    {"int16", "OP|REGEX", kRepeated, kQuantize, Field<&Options::int16>(),
     "Give these operators int16 activations; repeatable"},
    {"per-tensor", "", kOptionalValue, kQuantize, Field<&Options::per_tensor>(kStructured),
     "One scale for each weight tensor; =OP for one type"},
};

constexpr OptionRow kAccuracy[] = {
    {"effort", "LEVEL", kOnce, kQuantize, OneOf<&Options::effort, kEfforts>(),
     "fast (plain min/max), normal (default) or best"},
    {"ranges", "METHOD", kOnce, kQuantize, OneOf<&Options::ranges, kRangeMethods>(),
     "minmax, percentile, mse or kl (default: by effort)"},
    {"no-equalization", "", kSwitch, kQuantize, TurnsOff<&Options::equalization>(),
     "Do not equalize channel ranges"},
    {"no-bias-correction", "", kSwitch, kQuantize, TurnsOff<&Options::bias_correction>(),
     "Do not correct biases"},
    {"no-weight-rounding", "", kSwitch, kQuantize, TurnsOff<&Options::weight_rounding>(),
     "Round each weight to the nearest value"},
    {"no-graph-rewrites", "", kSwitch, kQuantize, TurnsOff<&Options::graph_rewrites>(),
     "Do not fuse, fold or respell operators for the target"},
    {"no-rescue", "", kSwitch, kQuantize, TurnsOff<&Options::rescue>(),
     "Do not widen ruinous operators or a box decoding"},
    {"auto-precision", "", kSwitch, kQuantize, Field<&Options::auto_precision>(),
     "Widen operators until --min-sqnr or --max-drop holds,\nand choose the weights' widths for --max-size"},
};

constexpr OptionRow kMeasuring[] = {
    {"metric", "METRIC", kOnce, kJudging, OneOf<&Options::metric, kMetrics>(),
     "top1 (default), miou, map, perplexity or cosine"},
    {"metric-output", "NAME", kOnce, kJudging, Field<&Options::metric_output>(),
     "The output to measure (default: the first that fits)"},
    {"output-kind", "NAME=KIND", kRepeated, kJudging, Field<&Options::output_kinds>(),
     "What an output holds, such as logits or values"},
    {"decode", "HOW", kOnce, kJudging, OneOf<&Options::decode, kDecodings>(),
     "yolov5, yolov8, ssd or rtdetr (default: by metadata or shapes)"},
    {"keypoint-values", "N", kOnce, kJudging, Field<&Options::keypoint_values>(),
     "The numbers after each box's classes, such as 51"},
    {"nms-iou", "IOU", kOnce, kJudging, Field<&Options::nms_iou>(),
     "Suppress boxes that overlap more (default: 0.6 or 0.7)"},
    {"min-score", "SCORE", kOnce, kJudging, Field<&Options::min_score>(),
     "Only boxes above this score count (default: 0.001)"},
    {"max-detections", "N", kOnce, kJudging, Field<&Options::max_detections>(),
     "The boxes kept for each image (default: 100 or 300)"},
    {"ignore-class", "N", kOnce, kJudging, Field<&Options::ignore_class>(),
     "Pixels or tokens with this label do not count"},
    {"metric-program", "PROGRAM", kOnce, kJudging, Field<&Options::metric_program>(),
     "Your own metric: gets a model's path, prints a score"},
    {"metric-arg", "ARGUMENT", kRepeated, kJudging, Field<&Options::metric_arguments>(),
     "Goes to that program before the path; repeatable"},
};

constexpr OptionRow kGates[] = {
    {"min-sqnr", "DB", kOnce, kJudging, Field<&Options::min_sqnr>(),
     "Least signal-to-noise ratio of any output"},
    {"max-drop", "POINTS", kOnce, kJudging, Field<&Options::max_drop>(),
     "Largest loss in the metric"},
    {"min-agreement", "PERCENT", kOnce, kJudging, Field<&Options::min_agreement>(),
     "Least top-1 agreement with the float model"},
    {"max-size", "SIZE", kOnce, kJudging, ByteSizeField<&Options::max_size>(),
     "Largest file, such as 300K"},
    {"max-arena", "SIZE", kOnce, kJudging, ByteSizeField<&Options::max_arena>(),
     "Largest arena in TFLite Micro; also a goal"},
    {"max-float-ops", "N", kOnce, kJudging, Field<&Options::max_float_ops>(),
     "Most operators that compute in float"},
};

constexpr OptionRow kOutput[] = {
    {"output", "FILE", kOnce, kQuantize, CommandLineOnly(kOutputPath),
     "The result (default: MODEL_MODE.tflite)"},
    {"output", "FILE", kRequired, kRun | kCalibrate, CommandLineOnly(kOutputPath),
     "The file to write"},
    {"json", "FILE", kOnce, kJudging | kInspect, CommandLineOnly(kOutputPath),
     "The report as JSON. Any FILE may be - for standard output"},
    {"report", "FILE", kOnce, kJudging, Writes(Document::kHtml),
     "The report as one HTML page"},
    {"junit", "FILE", kOnce, kJudging, Writes(Document::kJUnit),
     "The gates as JUnit XML"},
    {"layers", "", kSwitch, kQuantize, Field<&Options::layers>(),
     "List the worst layers even if all is well"},
    {"operators", "", kSwitch, kInspect, Field<&Options::operators>(),
     "List each operator with its name and its region"},
    {"layer-csv", "FILE", kOnce, kJudging, Writes(Document::kLayerCsv),
     "Layer errors as TensorFlow's debugger writes them"},
    {"model-explorer", "FILE", kOnce, kJudging, Writes(Document::kModelExplorer),
     "Layer errors as Model Explorer node data"},
    {"save-recipe", "FILE", kOnce, kQuantize, Writes(Document::kRecipe),
     "The chosen precisions, for --recipe"},
    {"c-array", "FILE", kOnce, kQuantize, Writes(Document::kCArray),
     "The model as an aligned C array"},
    {"golden", "FILE", kOnce, kQuantize, Writes(Document::kGolden),
     "Inputs and their expected outputs as C arrays"},
    {"c-name", "NAME", kOnce, kQuantize, Field<&Options::c_name>(),
     "The identifier in both (default: from -o)"},
    {"dump-inputs", "FILE", kOnce, kReadsData, Field<&Options::dump_inputs>(kOutputPath),
     "The samples as they are fed, as .npz"},
    {"verbose", "", kSwitch, kJudging, Field<&Options::verbose>(),
     "Print every figure, operator and note"},
    {"quiet", "", kSwitch, kReadsData, CommandLineOnly(kBoolean),
     "Print only warnings, failed gates and errors"},
    {"document", "NAME", kRepeated, kLibrariesOnly, {kStructured, AddDocument},
     "Asks for the document that the flag of this name writes"},
    {"output-name", "NAME", kOnce, kLibrariesOnly, Field<&Options::output_name>(),
     "How reports call the result"},
};

constexpr OptionRow kResources[] = {
    {"target", "TARGET", kOnce, kVerify | kRun, OneOf<&Options::target, kTargets>(),
     "Round as litert (default), gpu, qualcomm, npu, micro or ethos-u"},
    {"threads", "N", kOnce, kReadsData, Field<&Options::threads>(),
     "(default: one for each processor)"},
    {"memory-budget", "SIZE", kOnce, kReadsData, ByteSizeField<&Options::memory_budget>(),
     "For cached samples and activations (default: 1G)"},
    {"kernels", "KIND", kOnce, kReadsData, OneOf<&Options::kernels, kKernelKinds>(),
     "tuned (default) or reference"},
    {"litert", "LIBRARY", kOnce, kJudging, Field<&Options::litert>(ValueKind::kInputPath),
     "Verify and time in this libLiteRt"},
    {"litert-gpu", "", kSwitch, kJudging, Field<&Options::litert_gpu>(),
     "Use its GPU accelerator for that"},
    {"limit", "NAME=VALUE", kRepeated, kAllCommands, {kStructured, SetLimit},
     "tensor-bytes, rank, subgraph-depth, loop-iterations,\nimage-pixels or archive-bytes; repeatable"},
};
// clang-format on

constexpr OptionGroup kGroups[] = {
    {"Data", kData},         {"Preprocessing", kPreprocessing},
    {"What to make", kForm}, {"Accuracy", kAccuracy},
    {"Metric", kMeasuring},  {"Gates", kGates},
    {"Output", kOutput},     {"Running", kResources},
};

}  // namespace rows

template <typename Predicate>
const OptionRow* FindRow(const Predicate& matches) {
  for (const OptionGroup& group : rows::kGroups) {
    for (const OptionRow& row : group.rows) {
      if (matches(row)) return &row;
    }
  }
  return nullptr;
}

}  // namespace

std::span<const OptionGroup> OptionGroups() { return rows::kGroups; }

const OptionRow* FindOption(std::string_view name) {
  return FindRow([&](const OptionRow& row) { return row.name == name; });
}

std::string_view DocumentName(Document document) {
  return FindRow([&](const OptionRow& row) { return row.binding.document == document; })->name;
}

}  // namespace tflq::api
