#include "data/annotations/annotations.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "base/file.h"
#include "data/annotations/readers.h"
#include "data/image/resize.h"
#include "data/input_spec.h"

namespace tflq::data_io {
namespace {

namespace fs = std::filesystem;

// "/val/17" for "Val\17.JPG"
std::string PairingKey(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return fs::path("/" + Folded(name)).replace_extension().lexically_normal();
}

std::string LastName(const std::string& key) { return key.substr(key.rfind('/') + 1); }

class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      keys_.push_back(PairingKey(name));
      places_.emplace(LastName(keys_.back()), keys_.size() - 1);
    }
  }

  // All that fit best. Folders count only between several labels of the same name.
  std::vector<int64_t> Find(const std::string& file, bool allow_suffix) const {
    const std::string key = PairingKey(file);
    const std::string name = LastName(key);
    std::vector<int64_t> same, nested, suffixed;
    for (auto at = places_.lower_bound(name); at != places_.end() && at->first == name; ++at) {
      same.push_back(at->second);
      const std::string& other = keys_[at->second];
      if (other == key) return {at->second};
      if (key.ends_with(other) || other.ends_with(key)) nested.push_back(at->second);
    }
    if (!same.empty() || !allow_suffix) return nested.empty() ? same : nested;
    for (const char* separator : {"-", ".", "_"}) {
      const std::string start = name + separator;
      for (auto at = places_.lower_bound(start);
           at != places_.end() && at->first.starts_with(start); ++at) {
        suffixed.push_back(at->second);
      }
    }
    return suffixed;
  }

 private:
  std::vector<std::string> keys_;
  std::multimap<std::string, int64_t> places_;
};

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
  return arrays.empty() ? LabelKind::kNone : KindOfArray(fs::path(folder) / arrays[0], 0);
}

absl::StatusOr<Labels> ReadByKind(LabelKind kind, const AnnotationRequest& request) {
  std::error_code error;
  const bool is_folder = fs::is_directory(request.path, error);
  if (error) return absl::NotFoundError(Cat("cannot open: ", error.message()));
  if (kind != LabelKind::kBoxes) return ReadLabelArrays(kind, request);
  return is_folder ? ReadYoloBoxes(request) : ReadCocoBoxes(request);
}

}  // namespace

std::string LabelFileType(const std::string& path) {
  return absl::AsciiStrToLower(fs::path(path).extension().string());
}

absl::StatusOr<std::vector<std::string>> LabelFilesIn(const std::string& folder,
                                                      std::string_view type) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    if (at->path().filename().string().starts_with('.')) {
      at.disable_recursion_pending();
    } else if (LabelFileType(at->path()) == type) {
      names.push_back(at->path().lexically_relative(folder));
    }
  }
  TFLQ_ENSURE(!error, "cannot be listed: ", error.message());
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::vector<int64_t>> PairWithSamples(const std::vector<std::string>& names,
                                                     const DataDescription& data,
                                                     bool allow_suffix) {
  if (std::set(data.files.begin(), data.files.end()).size() != data.found) {
    TFLQ_ENSURE(names.size() == data.found, "it labels ", names.size(), " samples, and ", data.path,
                " holds ", data.found, "; samples without a file of their own are paired in order");
    return data.origins;
  }
  const NameIndex index(names);
  std::vector<int64_t> places;
  std::map<int64_t, std::string> owners;
  for (const int64_t origin : data.origins) {
    const std::string& file = data.files[origin];
    const std::vector<int64_t> found = index.Find(file, allow_suffix);
    TFLQ_ENSURE(found.size() < 2, "the label of ", file, " may be that of ", names[found[0]],
                " or of ", names[found[1]]);
    places.push_back(found.empty() ? -1 : found[0]);
    if (found.empty()) continue;
    const std::string& owner = owners.try_emplace(found[0], file).first->second;
    TFLQ_ENSURE(owner == file, names[found[0]], " may belong to ", owner, " or to ", file);
  }
  return places;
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
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return data_io::KindOfFolder(path);
  if (error) return LabelKind::kNone;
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
