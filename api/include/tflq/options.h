#ifndef TFLQ_API_OPTIONS_H_
#define TFLQ_API_OPTIONS_H_

#include <functional>
#include <map>
#include <set>
#include <string_view>

#include "tflq/types.h"

// Later versions add fields and enumerators, so set fields by name. A field means what the flag of
// the same name means on the command line.

namespace tflq::api {
inline namespace v1 {

enum class Mode { kInt8, kInt16x8, kDynamic, kWeightOnly, kFloat16, kAuto };
enum class Effort { kFast, kNormal, kBest };
enum class Target { kLiteRt, kMicro, kEthosU, kGpu, kQualcomm, kNpu };
enum class Ranges { kMinMax, kPercentile, kMse, kKl };
enum class Resize { kStretch, kCrop, kLetterbox };
enum class ColorOrder { kRgb, kBgr };
enum class Layout { kAuto, kNhwc, kNchw };
enum class Kernels { kTuned, kReference };
enum class Metric { kTop1, kMeanIou, kMeanAp, kPerplexity, kCosine };
enum class Decode { kYoloV5, kYoloV8, kSsd, kRtDetr };

// What a report can hold beside its summary and its JSON.
enum class Document {
  kHtml,
  kJUnit,
  kLayerCsv,       // the columns of TensorFlow's quantization debugger
  kModelExplorer,  // node data for Model Explorer
  kRecipe,         // reproduces the choice of precisions
  kCArray,         // the model as C source
  kGolden,         // inputs and expected outputs as C source
};

// The samples for one signature, from a path or from a data set.
struct Data {
  // A folder or a file. It may start with "SIGNATURE=" where `signature` is empty.
  std::string path = {};
  std::shared_ptr<const Dataset> dataset = {};
  // May be empty where the model has only one.
  std::string signature = {};
};

// The scale and zero point that an input or output must have.
struct Pin {
  std::string name;
  float scale = 0;
  int32_t zero_point = 0;
};

// An output that the caller hands back as an input of the next call, such as an LSTM's state.
struct State {
  std::string output;
  std::string input;
};

// The float kernel of a custom operator. The outputs come with the types and shapes that the model
// declares; the kernel fills them, and may change their shapes. It is called from several threads
// at once, and keeps no state between calls.
using CustomKernel = std::function<Status(
    std::span<const Tensor> inputs, std::span<const uint8_t> options, std::span<Tensor> outputs)>;

// The caller's own metric. It gets a model's file, which is valid during the call, and gives one
// score, where higher is better. Or it gives one for each of its samples, always in the same order:
// then their mean is the metric, and the drop has a confidence interval. It is called on the
// calling thread, for the float model first.
using CustomMetric = std::function<Result<std::vector<double>>(std::span<const uint8_t> model)>;

struct Options {
  // Data. Quantize and Calibrate read `calibration`; Quantize, Verify and Run read `evaluation`.
  std::vector<Data> calibration;
  std::vector<Data> evaluation;
  // Results of Calibrate, which are merged.
  std::vector<Blob> statistics;
  // The labels of the first signature's evaluation samples: a path, or else one class for each, or
  // their masks or next tokens one after another.
  std::string labels_path;
  std::vector<int32_t> labels;
  int32_t label_offset = 0;
  bool reset_state = false;
  // 0 keeps all.
  int64_t max_samples = 0;
  uint64_t seed = 0;
  // For Calibrate. Shards count from 1.
  int64_t shard = 1;
  int64_t shard_count = 1;
  bool skip_bad_samples = false;
  // The path of an .npz file that gets the samples as they are fed.
  std::string dump_inputs;

  // Preprocessing, for data that comes from paths.
  std::vector<float> mean;
  std::vector<float> stddev;
  std::string preset;
  bool normalize_arrays = false;
  Resize resize = Resize::kStretch;
  ColorOrder color_order = ColorOrder::kRgb;
  Layout layout = Layout::kAuto;
  std::string raw_type;

  // What to make. Without a mode or a recipe, int8.
  std::optional<Mode> mode;
  // The JSON text of an AI Edge Quantizer recipe or the name of one, or Document::kRecipe.
  std::optional<std::string> recipe;
  Target target = Target::kLiteRt;
  bool integer_only = false;
  std::optional<Type> io_type;
  std::vector<Pin> pins;
  int weight_bits = 8;
  int block_size = 0;
  // Each is an operator type, or a regex that is searched in output tensor names.
  std::vector<std::string> keep_float;
  std::vector<std::string> int16;
  // Operator types, or "*" for all weights.
  std::vector<std::string> per_tensor;

  // Accuracy methods.
  Effort effort = Effort::kNormal;
  std::optional<Ranges> ranges;
  bool equalization = true;
  bool bias_correction = true;
  bool weight_rounding = true;
  bool rescue = true;
  bool auto_precision = false;

  // Gates. One that fails is no error: see Report::passed.
  std::optional<double> min_sqnr;       // dB
  std::optional<double> max_drop;       // in the units of the metric
  std::optional<double> min_agreement;  // percent
  std::optional<int64_t> max_size;      // bytes
  std::optional<int64_t> max_float_ops;

  // Reports.
  std::set<Document> documents;
  // Measure each layer's error even where no document needs it.
  bool layers = false;
  // How reports call the model that Quantize makes.
  std::string output_name = "the quantized model";
  // The identifier in C source. By default it is made from `output_name`.
  std::string c_name;

  // Resources. With 0 threads, one for each processor. Results do not depend on the number.
  int threads = 0;
  int64_t memory_budget = int64_t{1} << 30;
  Kernels kernels = Kernels::kTuned;
  // Changes to the bounds on what an input may ask for, such as {"tensor-bytes", 1 << 20}.
  std::map<std::string, int64_t> limits;
  // By operator name.
  std::map<std::string, CustomKernel> custom_ops;
  // Returns false, or throws, to cancel. Called only on the calling thread. Stage names may change.
  std::function<bool(std::string_view stage, int64_t done, int64_t total)> progress;

  // New fields go at the end, so that initializers written for an earlier version still compile.

  // The pixel value, 0 to 255, of the margins that Resize::kLetterbox adds.
  int letterbox_fill = 0;
  // Choices that settle what a data file leaves open. `columns` has titles, numbers from 1 and
  // ranges such as 2-4, with commas between them. An array is "KEY" or "INPUT=KEY".
  std::string columns;
  std::vector<std::string> arrays;
  std::vector<std::string> evaluation_arrays;
  std::string label_column;
  std::string label_array;
  // Clips are resampled to this rate in Hz. With 0, to the one in the model's metadata, if any.
  int sample_rate = 0;
  // The files that the caller is going to write. It is an error if the run reads one of them.
  std::vector<std::string> output_paths;
  // How messages call the recipe.
  std::string recipe_name;

  // What `labels`, `max_drop` and `auto_precision` mean. Without one, top-1 where there are labels.
  std::optional<Metric> metric;
  std::string metric_output;
  std::optional<Decode> decode;
  std::optional<int32_t> ignore_class;
  // Either takes the place of `metric`. The program gets its arguments, and then a model's path.
  CustomMetric custom_metric;
  std::string metric_program;
  std::vector<std::string> metric_arguments;

  // The keys of the signatures to keep. Empty keeps all.
  std::vector<std::string> signatures;
  std::vector<State> states;
  // The model to take from a .task bundle or a .litertlm. Quantize then gives the whole container.
  std::string member;
  // Fuse, fold and respell operators for the target.
  bool graph_rewrites = true;
  // The oldest release that must run the result, such as "tflite-2.14" or "litert-1.4".
  std::string runtime = {};

  // As `keep_float`, for the layers whose weights keep 8 bits.
  std::vector<std::string> keep_8_bit = {};
  // Inspect lists each operator in its summary.
  bool operators = false;

  // "OUTPUT=KIND", where an output is not what its graph and values suggest: "scores=logits".
  std::vector<std::string> output_kinds = {};
  // The summary has every figure, operator and note, and not only what fits a screen.
  bool verbose = false;

  // The processor has int8 dot-product instructions, which decides what counts as fast.
  bool dot_products = true;
  // The path of a libLiteRt, in which results are then verified and timed; on its GPU if asked.
  std::string litert = {};
  bool litert_gpu = false;
  // A gate on TFLite Micro's arena, in bytes. Quantize rearranges the model to meet it.
  std::optional<int64_t> max_arena = {};
  // The caller normalizes the integer inputs, with the constants that the report gives.
  bool lift_normalization = false;
  // Make the builtin operator of each LSTM loop. The caller then resets the state before each call.
  bool fuse_lstm = false;
  // For TFLite Micro: unroll the loops of fixed length that it could run as loops.
  bool unroll = false;
  // How a detector's boxes are suppressed for mAP. Unset: as is usual for the model's exporter.
  std::optional<double> nms_iou = {};
  std::optional<double> min_score = {};
  std::optional<int32_t> max_detections = {};
  // The numbers after each box's class scores. Unset: as the model's metadata says.
  std::optional<int32_t> keypoint_values = {};

  // For an encoder-decoder: the tokens that its decoder starts with, and the one that ends it. Data
  // then holds the encoder's inputs alone.
  std::vector<int32_t> prompt = {};
  std::optional<int32_t> stop_token = {};
  // Of a language model's caches: float32, int8 or int16.
  std::optional<Type> cache_type = {};
  // The image inputs take a camera's bytes, and the model applies `mean` and `stddev` itself.
  bool fold_normalization = false;
  // Each output that joins several tensors becomes an output for each part.
  bool split_outputs = false;
  // Calibrate an image model on images that are generated from it, beside any in `calibration`.
  bool synthesize = false;
};

// Sets an option from the text of its flag: ("mode", "int16x8"), ("no-rescue", "true"). As on the
// command line, flags that can be repeated add up, and "recipe" and "stats" take paths.
// ("document", "report") asks for the document that --report writes, and so on.
TFLQ_EXPORT Status SetOption(Options& options, std::string_view name, std::string_view value);

}  // namespace v1
}  // namespace tflq::api

#endif  // TFLQ_API_OPTIONS_H_
