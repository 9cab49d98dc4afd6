// The one place where the text of an option becomes its value, for the command line, C and Python.

#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "api/bridge.h"
#include "base/file.h"

namespace tflq::api {
namespace {

// The spellings of an enumeration.
template <typename E>
using Words = std::vector<std::pair<std::string_view, E>>;

Words<bool> WordsOf(bool) { return {{"true", true}, {"false", false}}; }
Words<Mode> WordsOf(Mode) {
  return {{"int8", Mode::kInt8},
          {"int16x8", Mode::kInt16x8},
          {"dynamic", Mode::kDynamic},
          {"weight-only", Mode::kWeightOnly},
          {"float16", Mode::kFloat16}};
}
Words<Effort> WordsOf(Effort) {
  return {{"fast", Effort::kFast}, {"normal", Effort::kNormal}, {"best", Effort::kBest}};
}
Words<Target> WordsOf(Target) {
  return {{"litert", Target::kLiteRt}, {"micro", Target::kMicro}, {"ethos-u", Target::kEthosU}};
}
Words<Ranges> WordsOf(Ranges) {
  return {{"minmax", Ranges::kMinMax},
          {"percentile", Ranges::kPercentile},
          {"mse", Ranges::kMse},
          {"kl", Ranges::kKl}};
}
Words<Resize> WordsOf(Resize) {
  return {
      {"stretch", Resize::kStretch}, {"crop", Resize::kCrop}, {"letterbox", Resize::kLetterbox}};
}
Words<ColorOrder> WordsOf(ColorOrder) {
  return {{"rgb", ColorOrder::kRgb}, {"bgr", ColorOrder::kBgr}};
}
Words<Layout> WordsOf(Layout) {
  return {{"auto", Layout::kAuto}, {"nhwc", Layout::kNhwc}, {"nchw", Layout::kNchw}};
}
Words<Kernels> WordsOf(Kernels) {
  return {{"tuned", Kernels::kTuned}, {"reference", Kernels::kReference}};
}
Words<Type> WordsOf(Type) {
  return {{"float", Type::kFloat32},
          {"int8", Type::kInt8},
          {"uint8", Type::kUint8},
          {"int16", Type::kInt16}};
}
Words<Document> WordsOf(Document) {
  return {{"report", Document::kHtml},        {"junit", Document::kJUnit},
          {"layer-csv", Document::kLayerCsv}, {"model-explorer", Document::kModelExplorer},
          {"save-recipe", Document::kRecipe}, {"c-array", Document::kCArray},
          {"golden", Document::kGolden}};
}

template <typename T>
absl::Status Parse(const std::string& text, T& value) {
  if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
    std::string known;
    for (const auto& [word, meaning] : WordsOf(T{})) {
      if (word == text) {
        value = meaning;
        return absl::OkStatus();
      }
      known += Cat(known.empty() ? "" : ", ", word);
    }
    return Misuse("'", text, "' is not one of ", known);
  } else if constexpr (std::is_integral_v<T>) {
    T number = 0;
    if (!absl::SimpleAtoi(text, &number)) return Misuse("'", text, "' is no whole number in range");
    value = number;
  } else if constexpr (std::is_floating_point_v<T>) {
    double number = 0;
    if (!absl::SimpleAtod(text, &number) || !(std::abs(number) <= std::numeric_limits<T>::max())) {
      return Misuse("'", text, "' is not a finite number");
    }
    value = static_cast<T>(number);
  } else {
    // An empty value is most often a shell variable that was never set.
    if (text.empty()) return Misuse("the value is empty");
    value = T{text};
  }
  return absl::OkStatus();
}

// NAME=SCALE,ZERO_POINT, where the name may hold either separator.
absl::Status Parse(const std::string& text, Pin& pin) {
  const size_t equals = text.rfind('=');
  const size_t comma = text.rfind(',');
  if (equals == std::string::npos || comma == std::string::npos || comma < equals) {
    return Misuse("'", text, "' is not NAME=SCALE,ZERO_POINT");
  }
  pin.name = text.substr(0, equals);
  TFLQ_RETURN_IF_ERROR(Parse(text.substr(equals + 1, comma - equals - 1), pin.scale));
  return Parse(text.substr(comma + 1), pin.zero_point);
}

absl::Status Parse(const std::string& path, Blob& blob) {
  TFLQ_ASSIGN_OR_RETURN(Bytes bytes, MapFile(path));
  blob = ToBlob(std::move(bytes), path);
  return absl::OkStatus();
}

template <typename T>
absl::Status Parse(const std::string& text, std::optional<T>& value) {
  T parsed{};
  TFLQ_RETURN_IF_ERROR(Parse(text, parsed));
  value = std::move(parsed);
  return absl::OkStatus();
}

template <typename T>
absl::Status Parse(const std::string& text, std::vector<T>& values) {
  T parsed{};
  TFLQ_RETURN_IF_ERROR(Parse(text, parsed));
  values.push_back(std::move(parsed));
  return absl::OkStatus();
}

absl::Status Parse(const std::string& text, std::vector<float>& values) {
  std::vector<float> parsed;
  for (absl::string_view piece : absl::StrSplit(text, ',')) {
    TFLQ_RETURN_IF_ERROR(Parse(std::string(piece), parsed.emplace_back()));
  }
  values = std::move(parsed);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ParseSize(const std::string& text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},     {"b", 1},        {"k", 0x1p10}, {"kib", 0x1p10}, {"kb", 1e3}, {"m", 0x1p20},
      {"mb", 1e6}, {"mib", 0x1p20}, {"g", 0x1p30}, {"gib", 0x1p30}, {"gb", 1e9}};
  const size_t end = text.find_last_of("0123456789") + 1;
  const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(end)));
  double number = 0;
  if (absl::SimpleAtod(text.substr(0, end), &number) && number >= 0) {
    for (const auto& [name, factor] : kUnits) {
      if (name == unit && number * factor < 0x1p62) return static_cast<int64_t>(number * factor);
    }
  }
  return Misuse("'", text, "' is not a size such as 20000, 300K or 1.5M");
}

template <auto field>
absl::Status Set(Options& options, const std::string& text) {
  return Parse(text, options.*field);
}

template <auto field>
absl::Status SetSize(Options& options, const std::string& text) {
  TFLQ_ASSIGN_OR_RETURN(options.*field, ParseSize(text));
  return absl::OkStatus();
}

template <auto field>
absl::Status TurnOff(Options& options, const std::string& text) {
  bool off = false;
  TFLQ_RETURN_IF_ERROR(Parse(text, off));
  options.*field = !off;
  return absl::OkStatus();
}

absl::Status SetRecipe(Options& options, const std::string& path) {
  TFLQ_ASSIGN_OR_RETURN(const Bytes bytes, MapFile(path));
  options.recipe.emplace(bytes.span().begin(), bytes.span().end());
  return absl::OkStatus();
}

absl::Status SetShard(Options& options, const std::string& text) {
  const size_t slash = text.find('/');
  if (slash == std::string::npos) return Misuse("'", text, "' is not I/N");
  TFLQ_RETURN_IF_ERROR(Parse(text.substr(0, slash), options.shard));
  return Parse(text.substr(slash + 1), options.shard_count);
}

absl::Status SetLimit(Options& options, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return Misuse("'", text, "' is not NAME=VALUE");
  TFLQ_ASSIGN_OR_RETURN(options.limits[text.substr(0, equals)], ParseSize(text.substr(equals + 1)));
  return absl::OkStatus();
}

absl::Status AddDocument(Options& options, const std::string& text) {
  Document document{};
  TFLQ_RETURN_IF_ERROR(Parse(text, document));
  options.documents.insert(document);
  return absl::OkStatus();
}

struct Setter {
  std::string_view name;
  absl::Status (*set)(Options&, const std::string&);
};

constexpr Setter kSetters[] = {
    {"calib", Set<&Options::calibration>},
    {"eval", Set<&Options::evaluation>},
    {"data", Set<&Options::evaluation>},
    {"stats", Set<&Options::statistics>},
    {"labels", Set<&Options::labels_path>},
    {"label-offset", Set<&Options::label_offset>},
    {"reset-state", Set<&Options::reset_state>},
    {"max-samples", Set<&Options::max_samples>},
    {"seed", Set<&Options::seed>},
    {"shard", SetShard},
    {"skip-bad-samples", Set<&Options::skip_bad_samples>},
    {"dump-inputs", Set<&Options::dump_inputs>},
    {"mean", Set<&Options::mean>},
    {"std", Set<&Options::stddev>},
    {"preset", Set<&Options::preset>},
    {"normalize-arrays", Set<&Options::normalize_arrays>},
    {"resize", Set<&Options::resize>},
    {"color-order", Set<&Options::color_order>},
    {"layout", Set<&Options::layout>},
    {"raw-type", Set<&Options::raw_type>},
    {"mode", Set<&Options::mode>},
    {"recipe", SetRecipe},
    {"target", Set<&Options::target>},
    {"integer-only", Set<&Options::integer_only>},
    {"io-type", Set<&Options::io_type>},
    {"pin", Set<&Options::pins>},
    {"weight-bits", Set<&Options::weight_bits>},
    {"block-size", Set<&Options::block_size>},
    {"keep-float", Set<&Options::keep_float>},
    {"int16", Set<&Options::int16>},
    {"per-tensor", Set<&Options::per_tensor>},
    {"effort", Set<&Options::effort>},
    {"ranges", Set<&Options::ranges>},
    {"no-equalization", TurnOff<&Options::equalization>},
    {"no-bias-correction", TurnOff<&Options::bias_correction>},
    {"no-weight-rounding", TurnOff<&Options::weight_rounding>},
    {"no-rescue", TurnOff<&Options::rescue>},
    {"auto-precision", Set<&Options::auto_precision>},
    {"min-sqnr", Set<&Options::min_sqnr>},
    {"max-drop", Set<&Options::max_drop>},
    {"min-agreement", Set<&Options::min_agreement>},
    {"max-size", SetSize<&Options::max_size>},
    {"max-float-ops", Set<&Options::max_float_ops>},
    {"document", AddDocument},
    {"layers", Set<&Options::layers>},
    {"c-name", Set<&Options::c_name>},
    {"output-name", Set<&Options::output_name>},
    {"threads", Set<&Options::threads>},
    {"memory-budget", SetSize<&Options::memory_budget>},
    {"kernels", Set<&Options::kernels>},
    {"limit", SetLimit},
};

}  // namespace

inline namespace v1 {

Status SetOption(Options& options, std::string_view name, std::string_view value) {
  return PublicStatus([&] {
    for (const Setter& setter : kSetters) {
      if (setter.name != name) continue;
      return Annotate(setter.set(options, std::string(value)), Cat("--", name));
    }
    return Misuse("there is no option '", name, "'");
  });
}

}  // namespace v1
}  // namespace tflq::api
