#include "data/image/feed.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/elements.h"
#include "data/image/resize.h"

namespace tflq::data_io {
namespace {

using ValueTable = std::array<float, 256>;

bool IsFlat(const Shape& shape) {
  return std::ranges::count_if(shape, [](int32_t extent) { return extent != 1; }) == 1;
}

absl::StatusOr<ImageForm> FormFor(const Image& image, const InputSpec& input) {
  if (input.image) {
    ImageForm form = *input.image;
    if (form.height == 0) form.height = image.height();
    if (form.width == 0) form.width = image.width();
    return form;
  }
  for (const int32_t channels : {1, 3}) {
    if (NumElements(input.shape) == channels * image.pixels()) {
      return ImageForm{image.height(), image.width(), channels};
    }
  }
  return Invalid("an image of ", image.width(), " x ", image.height(), " pixels does not fit ",
                 input.Text(), ", which has no height and width to resize it to");
}

void WriteValues(const Image& image, const ImageForm& form, std::span<const ValueTable> tables,
                 bool blue_first, float* out) {
  const size_t pixels = image.pixels();
  const size_t depth = image.depth();
  const auto first_of = [&](size_t c) {
    return image.row(0) + (depth == 1 ? 0 : blue_first && c < 3 ? 2 - c : c);
  };
  if (form.channels == 3 && !form.planar) {  // The usual case, in one pass.
    const uint8_t* first = first_of(0);
    const uint8_t* second = first_of(1);
    const uint8_t* third = first_of(2);
    for (size_t at = 0; at < pixels * depth; at += depth, out += 3) {
      out[0] = tables[0][first[at]];
      out[1] = tables[1][second[at]];
      out[2] = tables[2][third[at]];
    }
    return;
  }
  const size_t step = form.planar ? 1 : form.channels;
  for (size_t c = 0; c < form.channels; ++c) {
    const uint8_t* in = first_of(c);
    float* plane = out + (form.planar ? c * pixels : c);
    for (size_t i = 0; i < pixels; ++i) plane[i * step] = tables[c][in[i * depth]];
  }
}

// The same for a deep image, which has too many different values for tables.
void WriteDeepValues(const Image& image, const ImageForm& form, const InputSpec& input,
                     bool blue_first, float* out) {
  const float white = image.bits() == 16 ? 65535 : 255;
  const float divisor = input.scale.for_eight_bits ? white / 255 : 1;
  const bool whole = BoundsOf(input.fed_type).hi > 0;
  for (size_t i = 0; i < image.pixels(); ++i) {
    const float* in = image.values() + i * image.depth();
    for (size_t c = 0; c < form.channels; ++c) {
      const float pixel = image.depth() == 1   ? (c < 3 ? in[0] : white)
                          : form.channels == 1 ? 0.299F * in[0] + 0.587F * in[1] + 0.114F * in[2]
                                               : in[blue_first && c < 3 ? 2 - c : c];
      const float value = input.scale.Apply(pixel / divisor, c);
      out[form.planar ? c * image.pixels() + i : i * form.channels + c] =
          whole ? std::round(value) : value;
    }
  }
}

absl::StatusOr<std::vector<ValueTable>> MakeTables(const PixelScale& scale, size_t channels) {
  TFLQ_RETURN_IF_ERROR(scale.CheckChannels(channels));
  std::vector<ValueTable> tables(channels);
  for (size_t c = 0; c < channels; ++c) {
    for (int pixel = 0; pixel < 256; ++pixel) {
      tables[c][pixel] = scale.Apply(static_cast<float>(pixel), c);
    }
    TFLQ_ENSURE(std::isfinite(tables[c].front()) && std::isfinite(tables[c].back()), scale.text,
                " gives infinite values");
  }
  return tables;
}

}  // namespace

absl::Status CheckTakesImages(const InputSpec& input) {
  if (input.image) {
    // Between the batch and the picture's own three axes lie those of a video's frames.
    const size_t picture_start = std::max<size_t>(input.shape.size(), 4) - 3;
    const bool one_frame = std::all_of(input.shape.begin() + 1, input.shape.begin() + picture_start,
                                       [](int32_t extent) { return extent == 1; });
    if (one_frame) return input.scale.CheckChannels(input.image->channels);
    return Unsupported(input.Text(), ", takes several frames at once, as of a video. Resize and ",
                       "normalize consecutive frames as in training, stack them to the shape ",
                       ShapeText(input.shape), ", and save each stack with numpy.save");
  }
  TFLQ_ENSURE(
      IsFlat(input.shape), input.Text(),
      ", does not take images with 1, 3 or 4 channels; give it arrays, or check " TFLQ_OPTION(
          layout));
  return input.scale.problem;
}

absl::Status FeedImage(Image image, const InputSpec& input, const DataOptions& options,
                       Array& out) {
  TFLQ_ASSIGN_OR_RETURN(const ImageForm form, FormFor(image, input));
  Shape shape = input.shape;
  if (input.image) {
    shape[form.height_axis] = form.height;
    shape[form.height_axis + 1] = form.width;
  }
  TFLQ_RETURN_IF_ERROR(CheckImageSize(form.width, form.height, options.limits));
  TFLQ_RETURN_IF_ERROR(CheckSampleSize(DType::kFloat32, shape, options.limits));
  TFLQ_ASSIGN_OR_RETURN(const auto tables, MakeTables(input.scale, form.channels));
  if (form.channels == 1 && !image.deep()) image = ToGrey(std::move(image));
  if (form.channels == 4 && !image.deep()) image = ToColor(std::move(image));
  // The fill is a pixel of 8 bits, and has to come out of the normalization as one would.
  const float fill =
      options.letterbox_fill * (image.bits() == 16 && input.scale.for_eight_bits ? 257.0F : 1);
  image =
      Resize(std::move(image), form.width, form.height, options.resize, form.channels == 4, fill);

  Array scratch;
  Array& real = input.fed_type == DType::kFloat32 ? out : scratch;
  real.Reset(DType::kFloat32, shape);
  const std::span<float> values = real.As<float>();
  const bool blue_first = ChooseColorOrder(options) == ColorOrder::kBgr;
  if (image.deep()) {
    WriteDeepValues(image, form, input, blue_first, values.data());
    TFLQ_RETURN_IF_ERROR(CheckFinite(real));
  } else {
    WriteValues(image, form, tables, blue_first, values.data());
  }
  const size_t each = image.pixels() * form.channels;
  for (size_t at = each; at < values.size(); at += each) {
    std::copy_n(values.data(), each, &values[at]);
  }
  if (&real == &out) return absl::OkStatus();
  out.Reset(input.fed_type, shape);
  return ConvertElements(DType::kFloat32, real.bytes, out);
}

}  // namespace tflq::data_io
