#include "data/array_reader.h"

#include <algorithm>
#include <mutex>

#include "data/elements.h"
#include "data/image/feed.h"

namespace tflq::data_io {
namespace {

// What is done with a sample's values.
enum class Treatment { kAsStored, kNormalized, kAsImage };

// `pixels` is uint8 [height, width, 1, 3 or 4].
Image ToImage(const Array& pixels) {
  const size_t channels = pixels.shape[2];
  Image image(pixels.shape[1], pixels.shape[0], channels == 1 ? 1 : 4);
  uint8_t* out = image.row(0);
  if (channels != 3) {
    std::ranges::copy(pixels.bytes, out);
    return image;
  }
  for (size_t i = 0; i < image.pixels(); ++i) {
    std::memcpy(out + 4 * i, &pixels.bytes[3 * i], 3);
    out[4 * i + 3] = 255;
  }
  return image;
}

// The elements are unpacked at the first read, since a folder opens its files just to count
// samples.
struct LazyElements {
  std::once_flag opened;
  absl::StatusOr<BytesPtr> bytes;
};

absl::Status FeedArraySample(const StoredArray& array, const ByteSource& elements, int64_t index,
                             const Shape& shape, Treatment treatment, const Request& request,
                             Array& out) {
  const InputSpec& input = request.inputs[0];
  const bool is_stored_type = treatment == Treatment::kAsStored && array.type == input.stored_type;
  const bool is_fed_type = array.type == input.fed_type &&
                           (treatment == Treatment::kAsStored ||
                            (treatment == Treatment::kNormalized && array.type == DType::kFloat32));
  if (is_stored_type || is_fed_type) {
    TFLQ_RETURN_IF_ERROR(ReadElements(array, elements, index, array.type, shape, out));
    if (treatment == Treatment::kNormalized) TFLQ_RETURN_IF_ERROR(Normalize(input, out));
    return CheckFinite(out);
  }
  Array stored;
  TFLQ_RETURN_IF_ERROR(ReadElements(array, elements, index, array.type, shape, stored));
  return treatment == Treatment::kAsImage
             ? FeedImage(ToImage(stored), input, request.options, out)
             : FeedValues(stored.type, stored.bytes, shape, input, out);
}

// Takes the last axes for [height, width, channels], or else for [height, width].
std::optional<Cut> CutIntoImages(const StoredArray& array, const InputSpec& input, bool fits) {
  if (!input.scale.covers_arrays || !input.image || array.type != DType::kUint8)
    return std::nullopt;
  Shape shape = array.shape;
  const bool has_channels =
      shape.size() >= 3 && (shape.back() == 1 || shape.back() == 3 || shape.back() == 4);
  if (fits && (!has_channels || input.image->planar || shape.back() != input.image->channels ||
               input.shape[0] > 1)) {
    return std::nullopt;
  }
  if (!has_channels) shape.push_back(1);
  if (shape.size() < 3 || (!has_channels && shape.size() > 4) || NumElements(shape) == 0) {
    return std::nullopt;
  }
  return Cut{NumElements(std::span(shape).first(shape.size() - 3)),
             Shape(shape.end() - 3, shape.end())};
}

bool MayBeRawPixels(const StoredArray& array, const Request& request) {
  const InputSpec& input = request.inputs[0];
  const bool takes_floats =
      input.stored_type == DType::kFloat32 || input.stored_type == DType::kFloat16;
  return array.type == DType::kUint8 && input.image && takes_floats &&
         !request.options.normalize_arrays;
}

DataNotes NotesOnArray(const StoredArray& array, const Request& request, const Cut& cut,
                       Treatment treatment) {
  const InputSpec& input = request.inputs[0];
  DataNotes notes =
      treatment == Treatment::kAsStored  ? NotesOnStoredValues("arrays", request.options)
      : treatment == Treatment::kAsImage ? NotesOnImages("arrays", input, request.options)
                                         : NotesOnPixels("arrays", input);
  if (MayBeRawPixels(array, request) && notes.warnings.empty()) {
    notes.warnings.push_back(
        Cat("uint8 arrays (0..255) go into input '", input.name, "' as stored; if they are pixels ",
            "to normalize, give " TFLQ_OPTION(normalize_arrays) " with " TFLQ_OPTION(
                mean) " and " TFLQ_OPTION(std) " or " TFLQ_OPTION(preset)));
  }
  if (treatment != Treatment::kAsImage && request.options.color_order == ColorOrder::kBgr) {
    notes.warnings.emplace_back("the channels of arrays are fed in their stored order");
  }
  if (!array.shape.empty() && array.shape[0] > 1 && cut.samples > array.shape[0]) {
    notes.inputs_per_row = cut.samples / array.shape[0];
    notes.warnings.push_back(Cat("each row holds ", notes.inputs_per_row, " samples of ",
                                 input.Text(), ", which are fed one by one"));
  }
  return notes;
}

absl::StatusOr<DType> RawType(const Request& request) {
  const std::string& name = request.options.raw_type;
  if (name.empty()) return request.inputs[0].stored_type;
  for (int code = 0; code <= static_cast<int>(DType::kUint16); ++code) {
    const auto type = static_cast<DType>(code);
    if (IsNumeric(type) && TypeName(type) == name) return type;
  }
  return Misuse("unknown " TFLQ_OPTION(raw_type) " '", name,
                "'; give a type such as uint8, int16 or float32");
}

}  // namespace

absl::StatusOr<Opened> OpenArraySamples(StoredArray array, const std::string& path,
                                        const RequestPtr& request, ArrayUse use) {
  const InputSpec& input = request->inputs[0];
  const Limits& limits = request->options.limits;
  absl::StatusOr<Cut> cut = use.whole && IsOneSample(array.shape, input)
                                ? Cut{1, array.shape}
                                : CutIntoSamples(array.shape, input, use.stack_first);
  Treatment treatment = input.NormalizesArrays() ? Treatment::kNormalized : Treatment::kAsStored;
  if (const std::optional<Cut> images = CutIntoImages(array, input, cut.ok())) {
    TFLQ_RETURN_IF_ERROR(CheckImageSize(images->shape[1], images->shape[0], limits));
    cut = *images;
    treatment = Treatment::kAsImage;
  }
  if (!cut.ok()) return cut.status();
  if (treatment != Treatment::kAsStored) TFLQ_RETURN_IF_ERROR(input.scale.problem);
  if (MayBeRawPixels(array, *request) && input.is_main_picture) {
    return Misuse("it holds uint8 pixels, and ", input.Text(), ", takes real values; add ",
                  TFLQ_OPTION(normalize_arrays),
                  input.scale.origin == PixelScale::Origin::kNone
                      ? Cat(", and ", NormalizationAdvice())
                      : Cat(" for ", input.scale.text));
  }
  // Empty samples take no bytes, so a tiny file could claim billions of them.
  constexpr int64_t kMostEmptySamples = 1 << 16;
  TFLQ_ENSURE(NumElements(cut->shape) > 0 || cut->samples <= kMostEmptySamples, "it holds ",
              cut->samples, " samples without values");
  TFLQ_RETURN_IF_ERROR(CheckSampleSize(array.type, cut->shape, limits));
  TFLQ_RETURN_IF_ERROR(CheckSampleSize(input.fed_type, cut->shape, limits));
  const auto feed = [=, elements = std::make_shared<LazyElements>()](int64_t index, Array& out) {
    std::call_once(elements->opened,
                   [&] { elements->bytes = ElementBytes(array, request->options.limits); });
    TFLQ_RETURN_IF_ERROR(elements->bytes.status());
    return FeedArraySample(array, **elements->bytes, index, cut->shape, treatment, *request, out);
  };
  const bool only_copies = treatment == Treatment::kAsStored && array.type == input.fed_type;
  return Opened{SamplesOfFile(cut->samples, path, feed, use.context, only_copies),
                NotesOnArray(array, *request, *cut, treatment)};
}

absl::StatusOr<Opened> OpenNpySamples(const std::string& path, const RequestPtr& request) {
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, request->open(path));
  TFLQ_ASSIGN_OR_RETURN(StoredArray array, OpenNpy(std::move(file)));
  return OpenArraySamples(std::move(array), path, request);
}

absl::StatusOr<Opened> OpenRawSamples(const std::string& path, const RequestPtr& request) {
  const InputSpec& input = request->inputs[0];
  TFLQ_ASSIGN_OR_RETURN(const DType type, RawType(*request));
  TFLQ_ASSIGN_OR_RETURN(BytesPtr file, request->open(path));
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    TFLQ_ENSURE(input.pattern[axis] >= 0 || (axis == 0 && input.shape.size() > 1),
                "a raw file does not tell the shape for ", input.Text(), "; use .npy files");
  }
  const int64_t each = ByteSize(type, NumElements(input.shape));
  TFLQ_ENSURE(each > 0 && file->size() % each == 0 && file->size() / each <= INT32_MAX, "its ",
              file->size(), " bytes are not a whole number of ", TypeName(type), " samples (", each,
              " bytes each) for ", input.Text(),
              "; " TFLQ_OPTION(raw_type) " sets the element type");
  Shape shape = input.shape;
  shape.insert(shape.begin(), static_cast<int32_t>(file->size() / each));
  return OpenArraySamples({.type = type, .shape = std::move(shape), .file = std::move(file)}, path,
                          request, {.stack_first = true});
}

}  // namespace tflq::data_io
