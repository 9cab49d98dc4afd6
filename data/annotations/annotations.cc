#include "data/annotations/annotations.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "base/file.h"
#include "base/system/paths.h"
#include "data/annotations/readers.h"
#include "data/file_pairing.h"
#include "data/folder.h"
#include "data/image/resize.h"
#include "data/input_spec.h"

namespace tflq::data_io {
namespace {

namespace fs = std::filesystem;

size_t AxesLongerThanOne(const Shape& shape) {
  return std::ranges::count_if(shape, [](int32_t extent) { return extent != 1; });
}

LabelKind KindOfArray(const std::string& path, size_t sample_axes) {
  const absl::StatusOr<StoredArray> array = OpenLabelArray(path);
  if (!array.ok()) return LabelKind::kNone;
  const size_t axes = AxesLongerThanOne(array->shape);
  return axes <= sample_axes       ? LabelKind::kClasses
         : axes == sample_axes + 1 ? LabelKind::kTokens
                                   : LabelKind::kMasks;
}

LabelKind KindOfFolder(const std::string& folder) {
  const auto files = [&](std::string_view type) {
    return LabelFilesIn(folder, type).value_or(std::vector<std::string>());
  };
  const std::vector texts = files(".txt"), pictures = files(".png"), arrays = files(".npy");
  if (texts.size() > std::max(pictures.size(), arrays.size())) return LabelKind::kBoxes;
  if (!pictures.empty()) return LabelKind::kMasks;
  return arrays.empty() ? LabelKind::kNone : KindOfArray(sys::JoinPath(folder, arrays[0]), 0);
}

absl::StatusOr<Labels> ReadByKind(LabelKind kind, const AnnotationRequest& request) {
  std::error_code error;
  const bool is_folder = fs::is_directory(sys::ToPath(request.path), error);
  if (error) return absl::NotFoundError(Cat("cannot open: ", error.message()));
  if (kind != LabelKind::kBoxes) return ReadLabelArrays(kind, request);
  return is_folder ? ReadYoloBoxes(request) : ReadCocoBoxes(request);
}

}  // namespace

std::string LabelFileType(const std::string& path) {
  return absl::AsciiStrToLower(sys::PathText(sys::ToPath(path).extension()));
}

absl::StatusOr<std::vector<std::string>> LabelFilesIn(const std::string& folder,
                                                      std::string_view type) {
  TFLQ_ASSIGN_OR_RETURN(Listing tree, ListTree(folder));
  std::erase_if(tree.names, [&](const std::string& name) { return LabelFileType(name) != type; });
  return std::move(tree.names);
}

absl::StatusOr<Pairs> PairWithSamples(const std::vector<std::string>& names,
                                      const DataDescription& data, bool allow_suffix) {
  if (std::set(data.files.begin(), data.files.end()).size() != data.found) {
    TFLQ_ENSURE(names.size() == data.found, "it labels ", names.size(), " samples, and ", data.path,
                " holds ", data.found, "; samples without a file of their own are paired in order");
    return Pairs{data.origins};
  }
  FilePairing pairing(names, allow_suffix ? FilePairing::kSuffixed : FilePairing::kSameStem);
  Pairs pairs;
  std::vector<int64_t> places;
  std::vector<bool> used(names.size());
  for (const std::string& file : data.files) {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> found, pairing.Claim(file));
    TFLQ_ENSURE(found.size() < 2, "the label of ", file, " may be that of ", names[found[0]],
                " or of ", names[found[1]]);
    places.push_back(found.empty() ? -1 : static_cast<int64_t>(found[0]));
    if (found.empty()) pairs.samples_without_label.push_back(file);
    if (!found.empty()) used[found[0]] = true;
  }
  for (const int64_t origin : data.origins) pairs.places.push_back(places[origin]);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!used[i]) pairs.labels_without_sample.push_back(names[i]);
  }
  return pairs;
}

void WarnOfUnusedLabels(const std::vector<std::string>& files,
                        const std::vector<std::string>& left_out,
                        const AnnotationRequest& request) {
  if (files.empty() || request.warnings == nullptr) return;
  std::string text = Cat("no sample of ", request.data.path, " is named after the label file ",
                         NameList(files), " of ", request.path);
  if (!left_out.empty()) {
    text += Cat(". So the images without a label file do not count: ", NameList(left_out),
                ". Rename the files to match, and give each image without objects an empty one");
  }
  request.warnings->push_back(std::move(text));
}

Rectangle ImageFit::View(int32_t image_width, int32_t image_height) const {
  return ViewAfterResize(image_width, image_height, width > 0 ? width : image_width,
                         height > 0 ? height : image_height, mode);
}

absl::StatusOr<ImageFit> FitOf(const AnnotationRequest& request) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<InputSpec> inputs,
                        DescribeInputs(request.model, request.entry, request.options));
  if (inputs.empty() || !inputs[0].image) return ImageFit{};
  return ImageFit{inputs[0].image->width, inputs[0].image->height, request.options.resize};
}

}  // namespace tflq::data_io

namespace tflq {

absl::StatusOr<Labels> ReadAnnotations(LabelKind kind, const AnnotationRequest& request) {
  absl::StatusOr<Labels> labels = data_io::ReadByKind(kind, request);
  if (!labels.ok()) return Annotate(labels.status(), request.path);
  labels->kind = kind;
  labels->source = request.path;
  return labels;
}

LabelKind GuessLabelKind(const std::string& path) {
  if (sys::IsFolder(path)) return data_io::KindOfFolder(path);
  const std::string type = data_io::LabelFileType(path);
  if (type == ".json") {
    const Bytes file = ReadFile(path).value_or(Bytes());
    const bool coco = data_io::AsText(file.span()).find("\"bbox\"") != std::string_view::npos;
    return coco ? LabelKind::kBoxes : LabelKind::kNone;
  }
  return type == ".npy" || type == ".npz" || type == ".safetensors" ? data_io::KindOfArray(path, 1)
                                                                    : LabelKind::kClasses;
}

}  // namespace tflq
