#include "data/pixel_scale.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "data/packed_files.h"
#include "schema/tflite_metadata.h"

namespace tflq::data_io {
namespace {

struct Preset {
  std::string_view name;
  std::string_view meaning;
  // For red, green and blue.
  std::array<float, 3> mean;
  std::array<float, 3> stddev;
  bool blue_first = false;
};

constexpr Preset kPresets[] = {
    {"raw", "0..255", {0, 0, 0}, {1, 1, 1}},
    {"unit", "0..1", {0, 0, 0}, {255, 255, 255}},
    {"symmetric", "-1..1", {127.5F, 127.5F, 127.5F}, {127.5F, 127.5F, 127.5F}},
    {"mobilenet", "-1..1", {127.5F, 127.5F, 127.5F}, {127.5F, 127.5F, 127.5F}},
    {"efficientnet-lite", "about -1..1", {127, 127, 127}, {128, 128, 128}},
    {"imagenet",
     "as torchvision and timm",
     {123.675F, 116.28F, 103.53F},
     {58.395F, 57.12F, 57.375F}},
    {"clip", "as CLIP", {122.7709F, 116.746F, 104.0937F}, {68.5005F, 66.6322F, 70.3232F}},
    {"caffe", "BGR less the mean", {123.68F, 116.779F, 103.939F}, {1, 1, 1}, true},
};

const Preset* FindPreset(std::string_view name) {
  const Preset* found = std::ranges::find(kPresets, name, &Preset::name);
  return found == std::end(kPresets) ? nullptr : found;
}

// A value that all channels share is kept once, so that it suits any number of channels.
std::vector<float> Shortest(std::vector<float> values, float absent) {
  if (values.empty()) return {absent};
  if (std::ranges::count(values, values[0]) == std::ssize(values)) values.resize(1);
  return values;
}

std::string ValuesText(const std::vector<float>& values) {
  return values.size() == 1 ? Cat(values[0]) : Cat("[", absl::StrJoin(values, ", "), "]");
}

PixelScale MakeScale(std::vector<float> mean, std::vector<float> stddev, PixelScale::Origin origin,
                     std::string_view source) {
  PixelScale scale = {Shortest(std::move(mean), 0), Shortest(std::move(stddev), 1), origin};
  scale.for_eight_bits = origin != PixelScale::Origin::kOptions;
  scale.text = Cat(scale.Formula(), ", from ", source);
  return scale;
}

bool IsUsable(const PixelScale& scale) {
  return std::ranges::all_of(scale.mean, [](float value) { return std::isfinite(value); }) &&
         std::ranges::all_of(scale.stddev, [](float value) { return std::isnormal(value); });
}

absl::StatusOr<PixelScale> ScaleFromOptions(const DataOptions& options) {
  constexpr auto kOrigin = PixelScale::Origin::kOptions;
  if (options.preset.empty()) {
    PixelScale scale = MakeScale(options.mean, options.stddev, kOrigin,
                                 TFLQ_OPTION(mean) " and " TFLQ_OPTION(std));
    if (!IsUsable(scale))
      return Misuse(
          TFLQ_OPTION(mean) " must be finite, and " TFLQ_OPTION(std) " finite and not zero");
    return scale;
  }
  if (!options.mean.empty() || !options.stddev.empty()) {
    return Misuse(
        "give either " TFLQ_OPTION(preset) " or " TFLQ_OPTION(mean) " and " TFLQ_OPTION(std));
  }
  const Preset* preset = FindPreset(options.preset);
  if (preset == nullptr) {
    return Misuse("unknown preset '", options.preset, "'; choose from ",
                  absl::StrJoin(PresetNames(), ", "));
  }
  const auto in_fed_order = [&](const std::array<float, 3>& values) {
    return ChooseColorOrder(options) == ColorOrder::kBgr
               ? std::vector(values.rbegin(), values.rend())
               : std::vector(values.begin(), values.end());
  };
  PixelScale scale = MakeScale(in_fed_order(preset->mean), in_fed_order(preset->stddev), kOrigin,
                               Cat("the preset '", preset->name, "'"));
  scale.for_eight_bits = preset->name != "raw";
  return scale;
}

// Models with an 8-bit input are by custom fed the pixels themselves, less 128 if it is signed.
PixelScale ScaleFromQuantization(const Tensor& tensor) {
  if (TypeBits(tensor.type) != 8 || tensor.quant.scale.size() != 1) return {};
  const Affine affine = tensor.quant.affine();
  const auto mean = static_cast<float>(affine.zero_point - BoundsOf(tensor.type).lo);
  const PixelScale scale = MakeScale({mean}, {1 / affine.scale}, PixelScale::Origin::kQuantization,
                                     "the input's scale and zero point");
  return IsUsable(scale) ? scale : PixelScale();
}

// The error for damaged metadata is kept in the result, since it matters only if images are fed.
PixelScale ScaleFromMetadata(const Model& model, const Entry& entry, size_t input) {
  if (entry.subgraph != 0) return {};
  const auto stated = ReadInputNormalization(model);
  if (!stated.ok())
    return {.problem =
                Annotate(stated.status(), "give " TFLQ_OPTION(mean) " and " TFLQ_OPTION(std))};
  const std::vector<int32_t>& inputs = model.subgraphs[0].inputs;
  const size_t position = std::ranges::find(inputs, entry.inputs[input].tensor) - inputs.begin();
  if (position >= stated->size() || (*stated)[position].mean.empty()) return {};
  return MakeScale((*stated)[position].mean, (*stated)[position].std, PixelScale::Origin::kMetadata,
                   "the model's metadata");
}

// No model shows in its graph what its pixels were divided by, and a wrong guess ruins it while all
// figures look healthy. The error is kept in the result, since it matters only if images are fed.
PixelScale ScaleFromModel(const Model& model, const Entry& entry, size_t input) {
  PixelScale scale = ScaleFromMetadata(model, entry, input);
  if (scale.origin != PixelScale::Origin::kNone || !scale.problem.ok()) return scale;
  if (ReadModelCard(model, entry).value_or(ModelCard()).by_ultralytics) {
    return MakeScale({0}, {255}, PixelScale::Origin::kMetadata,
                     "the model's metadata, which shows an export of Ultralytics");
  }
  return {.problem = Misuse("the model does not say how the pixels of input '",
                            entry.inputs[input].name, "' are normalized; ", NormalizationAdvice())};
}

}  // namespace

absl::Status PixelScale::CheckChannels(size_t channels) const {
  TFLQ_RETURN_IF_ERROR(problem);
  for (const size_t count : {mean.size(), stddev.size()}) {
    if (count == 1 || count == channels) continue;
    const std::string message =
        Cat(text, ": that is for ", count, " channels, and the input has ", channels);
    return origin == Origin::kOptions ? Misuse(message) : Invalid(message);
  }
  return absl::OkStatus();
}

std::string PixelScale::Formula() const {
  return Cat("(pixel - ", ValuesText(mean), ") / ", ValuesText(stddev));
}

std::string NormalizationAdvice() {
  const auto with_meaning = [](std::string* text, const Preset& preset) {
    *text += Cat(preset.name, " (", preset.meaning, ")");
  };
  return Cat("give the " TFLQ_OPTION(mean) " and " TFLQ_OPTION(std) " that it was trained with, ",
             "or a " TFLQ_OPTION(preset) ": ", absl::StrJoin(kPresets, ", ", with_meaning));
}

bool StatesNormalization(const DataOptions& options) {
  return !options.mean.empty() || !options.stddev.empty() || !options.preset.empty();
}

absl::StatusOr<PixelScale> ChoosePixelScale(const Model& model, const Entry& entry, size_t input,
                                            const DataOptions& options) {
  const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[entry.inputs[input].tensor];
  const bool takes_real_values = tensor.quant.quantized() || BoundsOf(tensor.type).hi == 0;
  const PixelScale raw = {.for_eight_bits = TypeBits(tensor.type) == 8};
  if (StatesNormalization(options)) {
    TFLQ_ASSIGN_OR_RETURN(const PixelScale scale, ScaleFromOptions(options));
    return takes_real_values ? scale : raw;
  }
  if (!takes_real_values) return raw;
  // A quantized model's metadata may say "0 and 1" for pixels that are fed as stored values.
  const PixelScale stored = tensor.quant.quantized() ? ScaleFromQuantization(tensor) : PixelScale();
  return stored.origin != PixelScale::Origin::kNone ? stored : ScaleFromModel(model, entry, input);
}

ColorOrder ChooseColorOrder(const DataOptions& options) {
  const Preset* preset = FindPreset(options.preset);
  return preset != nullptr && preset->blue_first ? ColorOrder::kBgr : options.color_order;
}

}  // namespace tflq::data_io

std::vector<std::string> tflq::PresetNames() {
  std::vector<std::string> names;
  for (const auto& preset : data_io::kPresets) names.emplace_back(preset.name);
  return names;
}
