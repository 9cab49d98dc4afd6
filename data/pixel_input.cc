#include "data/pixel_input.h"

#include "data/elements.h"
#include "data/image/feed.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

// The side of an image where the model takes any.
constexpr int32_t kFreeSide = 224;
constexpr int32_t kLeastSide = 8;

// What an input holds instead of one image, or null.
const char* OtherKindOf(const InputSpec& input, ImageLayout layout) {
  const bool takes_reals = input.fed_type == DType::kFloat32 || input.fed_type == DType::kFloat16;
  const std::span<const int32_t> axes =
      std::span(input.pattern).subspan(input.pattern.size() > 1 ? 1 : 0);
  const auto is_long = [](int32_t extent) { return extent != 1; };
  const int64_t long_axes = std::ranges::count_if(axes, is_long);
  if (axes.size() > 3 && std::ranges::any_of(axes.first(axes.size() - 3), is_long))
    return "the frames of a video or a volume";
  if (!input.image || !input.is_main_picture) {
    return !takes_reals     ? "tokens or other whole numbers"
           : long_axes <= 1 ? "a waveform or a row of features"
                            : "a spectrogram or another sequence of features";
  }
  if (!takes_reals && input.fed_type != DType::kUint8 && input.image->channels == 1)
    return "tokens or other whole numbers";
  const auto is_short = [](int32_t side) { return side > 0 && side < kLeastSide; };
  if (is_short(input.image->height) || is_short(input.image->width))
    return "a waveform or a sensor's readings";
  // Spectrograms have time as their first and longer axis, or no axis for channels.
  const int64_t height = input.image->height, width = input.image->width;
  const bool is_oblong =
      input.shape.size() == 3 ? height != width : height > 0 && 2 * height >= 3 * width;
  if (input.image->channels == 1 && layout == ImageLayout::kAuto &&
      (is_oblong || input.sample_rate > 0))
    return "a spectrogram, by its shape (if it is a picture, state its " TFLQ_OPTION(layout) ")";
  return nullptr;
}

}  // namespace
}  // namespace tflq::data_io

namespace tflq {

absl::StatusOr<PixelInput> DescribePixelInput(const Model& model, const Entry& entry,
                                              const DataOptions& options, DataNotes& notes) {
  TFLQ_ASSIGN_OR_RETURN(const auto inputs, data_io::DescribeInputs(model, entry, options));
  const auto refuse = [](const auto&... why) {
    return Misuse(TFLQ_OPTION(synthesize) " generates only images, but ", why...,
                  ". Give samples with " TFLQ_OPTION(calib) ", or use " TFLQ_OPTION(mode),
                  " dynamic, which needs none");
  };
  if (inputs.size() != 1)
    return refuse("the model has ", inputs.size(), " inputs: ", data_io::InputList(inputs));
  const data_io::InputSpec& input = inputs[0];
  if (const char* kind = data_io::OtherKindOf(input, options.layout))
    return refuse(input.Text(), ", takes ", kind);
  TFLQ_RETURN_IF_ERROR(data_io::CheckTakesImages(input));

  const data_io::ImageForm& form = *input.image;
  const auto side = [](int32_t extent) { return extent > 0 ? extent : data_io::kFreeSide; };
  PixelInput result = {input.shape, side(form.height), side(form.width), form.planar};
  result.shape[form.height_axis] = side(form.height);
  result.shape[form.height_axis + 1] = side(form.width);
  TFLQ_RETURN_IF_ERROR(data_io::CheckImageSize(result.width, result.height, options.limits));
  TFLQ_RETURN_IF_ERROR(data_io::CheckSampleSize(DType::kFloat32, result.shape, options.limits));
  for (int32_t c = 0; c < form.channels; ++c) {
    result.black.push_back(input.scale.Apply(0, c));
    result.level.push_back((input.scale.Apply(255, c) - result.black[c]) / 255);
    TFLQ_ENSURE(std::isfinite(result.level[c]), input.scale.text, " gives infinite values");
  }
  if (input.fed_type != DType::kFloat32) {
    result.narrow = [type = input.fed_type](Array& array) {
      const Array real = std::move(array);
      array = {};
      array.Reset(type, real.shape);
      return data_io::ConvertElements(DType::kFloat32, real.bytes, array);
    };
  }
  notes = data_io::NotesOnPixels("images", input);
  return result;
}

}  // namespace tflq
