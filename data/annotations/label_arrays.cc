// Masks and next tokens: a whole number for each pixel or position of a sample.

#include <algorithm>

#include "base/system/paths.h"
#include "data/annotations/readers.h"
#include "data/image/decode.h"
#include "data/input_spec.h"

namespace tflq::data_io {
namespace {

absl::StatusOr<Annotation> ReadWholeNumbers(const StoredArray& array, const ByteSource& elements,
                                            int64_t index, const Shape& shape,
                                            const Limits& limits) {
  TFLQ_RETURN_IF_ERROR(CheckSampleSize(DType::kInt32, shape, limits));
  Array numbers;
  TFLQ_RETURN_IF_ERROR(ReadElements(array, elements, index, DType::kInt32, shape, numbers));
  const std::span<const int32_t> values = numbers.As<int32_t>();
  return Annotation{.shape = shape, .values = {values.begin(), values.end()}};
}

absl::StatusOr<Annotation> ReadPngMask(const std::string& path, const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, file->Read(0, file->size()));
  TFLQ_ASSIGN_OR_RETURN(const Image image, DecodePng(bytes, limits, /*as_stored=*/true));
  TFLQ_ENSURE(!image.deep() || image.depth() == 1,
              "the mask has several channels of 16 bits; save it with one");
  Annotation mask = {.shape = {image.height(), image.width()}};
  mask.values.reserve(image.pixels());
  const uint8_t* pixel = image.row(0);
  for (size_t i = 0; i < image.pixels(); ++i, pixel += image.depth()) {
    TFLQ_ENSURE(image.depth() < 4 || (pixel[0] == pixel[1] && pixel[1] == pixel[2]),
                "the mask is in colour; save its class numbers as grey levels or palette indices");
    mask.values.push_back(image.deep() ? static_cast<int32_t>(image.values()[i]) : pixel[0]);
  }
  return mask;
}

absl::StatusOr<Annotation> ReadLabelFile(const std::string& path, const Limits& limits) {
  if (LabelFileType(path) == ".png") return ReadPngMask(path, limits);
  TFLQ_ASSIGN_OR_RETURN(const StoredArray array, OpenLabelArray(path));
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr elements, ElementBytes(array, limits));
  return ReadWholeNumbers(array, *elements, 0, array.shape, limits);
}

using AnnotationReader = decltype(Labels::read);

absl::StatusOr<AnnotationReader> OpenLabelFolder(const AnnotationRequest& request) {
  TFLQ_ASSIGN_OR_RETURN(std::vector<std::string> files, LabelFilesIn(request.path, ".png"));
  if (files.empty()) {
    TFLQ_ASSIGN_OR_RETURN(files, LabelFilesIn(request.path, ".npy"));
  }
  TFLQ_ENSURE(!files.empty(), "it holds no .png and no .npy files");
  TFLQ_ASSIGN_OR_RETURN(const Pairs pairs,
                        PairWithSamples(files, request.data, /*allow_suffix=*/true));
  const std::vector<int64_t>& places = pairs.places;
  // Where the labels lie beside the samples, the samples are among the files.
  if (!sys::IsSameFile(request.path, request.data.path))
    WarnOfUnusedLabels(pairs.labels_without_sample, {}, request);
  std::vector<std::string> paths;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    TFLQ_ENSURE(places[i] >= 0, "no file in it is named after ", request.samples.Name(i));
    paths.push_back(sys::JoinPath(request.path, files[places[i]]));
  }
  return [paths = std::move(paths), limits = request.options.limits](int64_t sample) {
    return Named(ReadLabelFile(paths[sample], limits), paths[sample]);
  };
}

absl::StatusOr<AnnotationReader> OpenLabelStack(const AnnotationRequest& request) {
  TFLQ_ASSIGN_OR_RETURN(const StoredArray array, OpenLabelArray(request.path, request.array));
  const int64_t count = request.data.found;
  const bool stacked = !array.shape.empty() && array.shape[0] == count;
  TFLQ_ENSURE(stacked || count == 1, "its shape is ", ShapeText(array.shape), ", and ",
              request.data.path, " holds ", count, " samples");
  const Shape shape(array.shape.begin() + (stacked ? 1 : 0), array.shape.end());
  const Limits& limits = request.options.limits;
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr elements, ElementBytes(array, limits));
  return [=, origins = request.data.origins, path = request.path](int64_t sample) {
    return Named(ReadWholeNumbers(array, *elements, origins[sample], shape, limits), path);
  };
}

// A mask has the proportions of its image, so its own size tells how it lies in the input.
absl::Status PlaceMask(const ImageFit& fit, Annotation& mask) {
  Shape& shape = mask.shape;
  TFLQ_ENSURE(!mask.values.empty(), "a mask of the shape ", ShapeText(shape), " is empty");
  const Shape stored = shape;
  if (shape.size() > 2) std::erase(shape, 1);
  TFLQ_ENSURE(shape.size() <= 2, "a mask of the shape ", ShapeText(stored),
              " does not hold one class number for each pixel");
  if (shape.size() == 2) mask.view = fit.View(shape[1], shape[0]);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StoredArray> OpenLabelArray(const std::string& path, const std::string& key) {
  const FileKind kind = KindOfFile(path);
  TFLQ_ENSURE(kind == FileKind::kNpy || kind == FileKind::kNpz || kind == FileKind::kSafetensors,
              "it is no array file, and no folder");
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, OpenFile(path));
  if (kind == FileKind::kNpy) return OpenNpy(file);
  TFLQ_ASSIGN_OR_RETURN(std::vector<NamedArray> arrays, ListArrays(file, kind));
  std::vector<std::string> keys;
  for (const NamedArray& array : arrays) keys.push_back(array.name);
  // Beside an array that is named like labels, "mask" is a model's attention mask.
  const bool has_labels = std::ranges::any_of(keys, IsLabelName);
  std::erase_if(arrays, [&](const NamedArray& array) {
    if (!key.empty()) return array.name != key;
    if (has_labels) return !IsLabelName(array.name);
    return keys.size() > 1 && !IsAmong(Folded(array.name), " mask masks next_tokens ");
  });
  TFLQ_ENSURE(arrays.size() == 1, "cannot tell which of the arrays ", NameList(keys),
              " holds the labels; choose with " TFLQ_OPTION(label_array));
  return arrays[0].array;
}

absl::StatusOr<Labels> ReadLabelArrays(LabelKind kind, const AnnotationRequest& request) {
  TFLQ_ASSIGN_OR_RETURN(AnnotationReader read, sys::IsFolder(request.path)
                                                   ? OpenLabelFolder(request)
                                                   : OpenLabelStack(request));
  if (kind != LabelKind::kMasks) return Labels{.read = std::move(read)};
  TFLQ_ASSIGN_OR_RETURN(const ImageFit fit, FitOf(request));
  return Labels{.read = [read = std::move(read), fit,
                         path = request.path](int64_t sample) -> absl::StatusOr<Annotation> {
    TFLQ_ASSIGN_OR_RETURN(Annotation mask, read(sample));
    TFLQ_RETURN_IF_ERROR(Annotate(PlaceMask(fit, mask), path));
    return mask;
  }};
}

}  // namespace tflq::data_io
