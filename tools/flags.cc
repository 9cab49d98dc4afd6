// Every flag and its help. All but those that tools/main.cc takes go to api::SetOption.

#include "tools/command_line.h"

namespace tflq::cli {
namespace {

using enum Arity;

constexpr unsigned kJudging = kQuantize | kVerify;
constexpr unsigned kReadsData = kJudging | kRun | kCalibrate;
constexpr unsigned kAll = kReadsData | kInspect;

// clang-format off
constexpr Flag kData[] = {
    {"calib", "[SIGNATURE=]PATH", kRepeated, kQuantize, "Calibration data: a folder or a file; repeatable"},
    {"calib", "[SIGNATURE=]PATH", kRequiredRepeated, kCalibrate, "A folder or a file; repeatable"},
    {"eval", "[SIGNATURE=]PATH", kRepeated, kQuantize, "Data to verify on (default: the calibration data)"},
    {"data", "[SIGNATURE=]PATH", kRequiredRepeated, kVerify | kRun, "A folder or a file; repeatable"},
    {"signature", "NAME", kOnce, kRun, "The signature to run, where there are several"},
    {"stats", "FILE", kRepeated, kQuantize, "Statistics from calibrate; repeatable"},
    {"labels", "PATH", kOnce, kJudging, "Classes: CSV, text, .npy, .npz or class folders"},
    {"label-offset", "N", kOnce, kJudging, "Added to every label"},
    {"reset-state", "", kSwitch, kReadsData, "Reset variables before each sample"},
    {"max-samples", "N", kOnce, kReadsData, "Use an even subset of each path's samples"},
    {"seed", "N", kOnce, kReadsData, "Draws that subset (default: 0)"},
    {"shard", "I/N", kOnce, kCalibrate, "Use the I-th of N parts, counting from 1"},
    {"skip-bad-samples", "", kSwitch, kReadsData, "Leave out damaged samples, with a warning"},
};

constexpr Flag kPreprocessing[] = {
    {"mean", "M[,M,M]", kOnce, kReadsData, "Images become (pixel - M) / S"},
    {"std", "S[,S,S]", kOnce, kReadsData, "(default for both: the model's metadata)"},
    {"preset", "NAME", kOnce, kReadsData, "A named normalization, such as imagenet"},
    {"normalize-arrays", "", kSwitch, kReadsData, "Treat arrays as images too"},
    {"resize", "HOW", kOnce, kReadsData, "stretch (default), crop or letterbox"},
    {"color-order", "ORDER", kOnce, kReadsData, "rgb (default) or bgr"},
    {"layout", "LAYOUT", kOnce, kReadsData, "auto (default), nhwc or nchw"},
    {"raw-type", "TYPE", kOnce, kReadsData, "The element type of .bin files"},
};

constexpr Flag kForm[] = {
    {"mode", "MODE", kOnce, kQuantize, "int8 (default), int16x8, dynamic, weight-only or float16"},
    {"recipe", "FILE", kOnce, kQuantize, "Rules in AI Edge Quantizer's JSON, in place of --mode"},
    {"target", "TARGET", kOnce, kQuantize, "litert (default), micro or ethos-u"},
    {"integer-only", "", kSwitch, kQuantize, "Fail if an operator would stay float or be widened"},
    {"io-type", "TYPE", kOnce, kQuantize, "float (default), int8, uint8 or int16"},
    {"pin", "NAME=SCALE,ZERO_POINT", kRepeated, kQuantize, "Fix an input's or output's parameters"},
    {"weight-bits", "BITS", kOnce, kQuantize, "8 (default) or 4"},
    {"block-size", "N", kOnce, kQuantize, "A scale for each block of N 4-bit weights"},
    {"keep-float", "OP|REGEX", kRepeated, kQuantize, "Leave these operators in float; repeatable"},
    {"int16", "OP|REGEX", kRepeated, kQuantize, "Give these operators int16 activations; repeatable"},
    {"per-tensor", "", kOptionalValue, kQuantize, "One scale for each weight tensor; =OP for one type"},
};

constexpr Flag kAccuracy[] = {
    {"effort", "LEVEL", kOnce, kQuantize, "fast (plain min/max), normal (default) or best"},
    {"ranges", "METHOD", kOnce, kQuantize, "minmax, percentile, mse or kl (default: by effort)"},
    {"no-equalization", "", kSwitch, kQuantize, "Do not equalize channel ranges"},
    {"no-bias-correction", "", kSwitch, kQuantize, "Do not correct biases"},
    {"no-weight-rounding", "", kSwitch, kQuantize, "Round each weight to the nearest value"},
    {"no-rescue", "", kSwitch, kQuantize, "Do not widen operators that ruin an output"},
    {"auto-precision", "", kSwitch, kQuantize, "Widen operators until --min-sqnr or --max-drop holds"},
};

constexpr Flag kGates[] = {
    {"min-sqnr", "DB", kOnce, kJudging, "Least signal-to-noise ratio of any output"},
    {"max-drop", "POINTS", kOnce, kJudging, "Largest loss of top-1 accuracy; needs labels"},
    {"min-agreement", "PERCENT", kOnce, kJudging, "Least top-1 agreement with the float model"},
    {"max-size", "SIZE", kOnce, kJudging, "Largest file, such as 300K"},
    {"max-float-ops", "N", kOnce, kJudging, "Most operators that compute in float"},
};

constexpr Flag kOutput[] = {
    {"output", "FILE", kOnce, kQuantize, "The result (default: MODEL_MODE.tflite)"},
    {"output", "FILE", kRequired, kRun | kCalibrate, "The file to write"},
    {"json", "FILE", kOnce, kJudging | kInspect, "The report as JSON; - for standard output"},
    {"report", "FILE", kOnce, kJudging, "The report as one HTML page"},
    {"junit", "FILE", kOnce, kJudging, "The gates as JUnit XML"},
    {"layers", "", kSwitch, kQuantize, "List the worst layers even if all is well"},
    {"layer-csv", "FILE", kOnce, kJudging, "Layer errors as TensorFlow's debugger writes them"},
    {"model-explorer", "FILE", kOnce, kJudging, "Layer errors as Model Explorer node data"},
    {"save-recipe", "FILE", kOnce, kQuantize, "The chosen precisions, for --recipe"},
    {"c-array", "FILE", kOnce, kQuantize, "The model as an aligned C array"},
    {"golden", "FILE", kOnce, kQuantize, "Inputs and their expected outputs as C arrays"},
    {"c-name", "NAME", kOnce, kQuantize, "The identifier in both (default: from -o)"},
    {"dump-inputs", "FILE", kOnce, kReadsData, "The samples as they are fed, as .npz"},
    {"quiet", "", kSwitch, kReadsData, "Print only warnings, failed gates and errors"},
};

constexpr Flag kResources[] = {
    {"target", "TARGET", kOnce, kVerify | kRun, "Round as litert (default), micro or ethos-u does"},
    {"threads", "N", kOnce, kReadsData, "(default: one for each processor)"},
    {"memory-budget", "SIZE", kOnce, kQuantize, "For cached samples and activations (default: 1G)"},
    {"kernels", "KIND", kOnce, kReadsData, "tuned (default) or reference"},
    {"limit", "NAME=VALUE", kRepeated, kAll, "tensor-bytes, rank, subgraph-depth, loop-iterations,\nimage-pixels or archive-bytes; repeatable"},
};
// clang-format on

constexpr FlagGroup kGroups[] = {
    {"Data", kData},         {"Preprocessing", kPreprocessing},
    {"What to make", kForm}, {"Accuracy", kAccuracy},
    {"Gates", kGates},       {"Output", kOutput},
    {"Running", kResources},
};

}  // namespace

std::span<const FlagGroup> FlagGroups() { return kGroups; }

}  // namespace tflq::cli
