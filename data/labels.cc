#include "data/labels.h"

#include <algorithm>
#include <cmath>

#include "base/system/paths.h"
#include "data/file_pairing.h"
#include "data/formats/npy.h"
#include "data/label_table.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

// A list of class numbers, or a matrix of one-hot rows.
absl::StatusOr<LabelList> ReadLabelArray(const StoredArray& array, const DataDescription& data,
                                         const Limits& limits) {
  Shape shape = array.shape;
  std::erase(shape, 1);
  TFLQ_ENSURE(shape.size() <= 2 && NumElements(shape) > 0, "the shape ", ShapeText(array.shape),
              " is neither a class number nor a one-hot row for each sample");
  const bool one_hot =
      shape.size() == 2 || (shape.size() == 1 && data.found == 1 && array.shape.size() > 1);
  TFLQ_RETURN_IF_ERROR(CheckSampleSize(DType::kFloat64, shape, limits));
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr elements, ElementBytes(array, limits));
  const Shape each = one_hot ? Shape{shape.back()} : shape;
  LabelList list;
  Array row;
  for (int64_t i = 0; i < NumElements(shape) / NumElements(each); ++i) {
    TFLQ_RETURN_IF_ERROR(ReadElements(array, *elements, i, DType::kFloat64, each, row));
    const std::span<const double> values = row.As<double>();
    if (!one_hot) return LabelList{{values.begin(), values.end()}};
    const std::optional<double> label = HotIndex(values);
    TFLQ_ENSURE(label, "row ", list.labels.size(), " of the array ", ShapeText(array.shape),
                " is not one-hot");
    list.labels.push_back(*label);
  }
  return list;
}

// The array that the options name, else the only one, else the only one that is named like labels
// or, failing that, shaped like them.
absl::StatusOr<LabelList> ReadNamedLabels(std::vector<NamedArray> arrays,
                                          const DataDescription& data,
                                          const LabelOptions& options) {
  const auto keys = [&] {
    Cells names;
    for (const NamedArray& array : arrays) names.push_back(array.name);
    return NameList(names);
  };
  if (!options.array.empty() && std::ranges::count(arrays, options.array, &NamedArray::name) == 0) {
    return Misuse("it has no array '", options.array, "', only ", keys());
  }
  Prefer(arrays, [&](const NamedArray& array) { return array.name == options.array; });
  Prefer(arrays, [](const NamedArray& array) { return IsLabelName(array.name); });
  Prefer(arrays, [&](const NamedArray& named) {
    const auto& array = named.array;
    if (!array.ok() || array->shape.empty() || array->shape[0] != data.Records()) return false;
    const absl::StatusOr<LabelList> list = ReadLabelArray(*array, data, options.limits);
    return list.ok() && std::ranges::all_of(
                            list->labels, [](double label) { return label == std::trunc(label); });
  });
  TFLQ_ENSURE(arrays.size() == 1, "the labels may be in any of the arrays ", keys(),
              "; choose with " TFLQ_OPTION(label_array));
  TFLQ_ASSIGN_OR_RETURN(const StoredArray array, Named(arrays[0].array, "array " + keys()));
  TFLQ_ASSIGN_OR_RETURN(LabelList list,
                        Named(ReadLabelArray(array, data, options.limits), "array " + keys()));
  list.reading = "array " + keys();
  return list;
}

absl::StatusOr<LabelList> ReadLabelList(const std::string& path, const DataDescription& data,
                                        const LabelOptions& options) {
  const FileKind kind = KindOfFile(path);
  const bool is_folder = path.empty() || kind == FileKind::kZip || sys::IsFolder(path);
  const bool has_keys = !is_folder && (kind == FileKind::kNpz || kind == FileKind::kSafetensors);
  if (!options.array.empty() && !has_keys)
    return Misuse(TFLQ_OPTION(label_array) " needs an .npz or .safetensors file");
  if (!options.column.empty() && (is_folder || IsSampleFile(path)))
    return Misuse(TFLQ_OPTION(label_column) " needs a table");
  if (is_folder) {
    TFLQ_ENSURE(data.splits.empty(), "the folders ", NameList(data.splits),
                " are splits and not classes; give one of them as the data");
    TFLQ_ENSURE(!data.classes.empty(),
                "the samples do not lie in class folders; give a label file");
    return NumberFolders(data.classes, options);
  }
  if (const ForeignFormat* format = FindForeignFormat(path))
    return Unsupported("tflq does not read ", format->advice);
  if (kind != FileKind::kNpy && !has_keys) return ReadLabelTable(path, data, options);
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, OpenFile(path));
  if (has_keys) {
    TFLQ_ASSIGN_OR_RETURN(std::vector<NamedArray> arrays, ListArrays(file, kind));
    return ReadNamedLabels(std::move(arrays), data, options);
  }
  TFLQ_ASSIGN_OR_RETURN(const StoredArray array, OpenNpy(file));
  return ReadLabelArray(array, data, options.limits);
}

absl::StatusOr<double> FileLabelOf(const std::string& file, const LabelList& list,
                                   FilePairing& pairing) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> rows, pairing.Claim(file));
  TFLQ_ENSURE(!rows.empty(), "it has no label for ", file);
  for (const size_t row : rows)
    TFLQ_ENSURE(list.labels[row] == list.labels[rows[0]], "it has different labels for ", file);
  return list.labels[rows[0]];
}

absl::StatusOr<double> FolderLabelOf(const std::string& file, const LabelList& list,
                                     const std::vector<std::string>& classes) {
  const auto folder = std::ranges::lower_bound(classes, file.substr(0, file.find('/')));
  TFLQ_ENSURE(folder != classes.end(), file, " lies in no class folder");
  return list.folder_labels[folder - classes.begin()];
}

absl::StatusOr<std::vector<int32_t>> ReadAndMatch(const std::string& path,
                                                  const DataDescription& data,
                                                  const LabelOptions& options) {
  TFLQ_ASSIGN_OR_RETURN(const LabelList list, ReadLabelList(path, data, options));
  const int64_t count = std::ssize(list.labels);
  const bool in_order = list.files.empty() && list.folder_labels.empty();
  TFLQ_ENSURE(!in_order || count == data.found || count == data.Records(), "it holds ", count,
              " labels, and ", data.path, " holds ", data.found, " samples",
              data.clips.empty() ? "" : Cat(" from ", data.Records(), " clips"));
  FilePairing pairing(list.files, FilePairing::kNested);
  std::vector<int32_t> labels;
  for (const int64_t origin : data.origins) {
    TFLQ_ASSIGN_OR_RETURN(
        const double stated,
        in_order             ? list.labels[count == data.found ? origin : data.RecordOf(origin)]
        : list.files.empty() ? FolderLabelOf(data.files[origin], list, data.classes)
                             : FileLabelOf(data.files[origin], list, pairing));
    const double label = stated + options.offset;
    TFLQ_ENSURE(label == std::trunc(label) && label >= 0 && label <= INT32_MAX, "the label ",
                stated, " of sample ", origin,
                options.offset == 0 ? "" : Cat(", with the offset ", options.offset, ","),
                " is not a class number");
    labels.push_back(static_cast<int32_t>(label));
  }
  Cells order;
  for (size_t i = 0; i < list.folder_labels.size(); ++i)
    order.push_back(Cat(data.classes[i], " = ", list.folder_labels[i] + options.offset));
  if (options.reading != nullptr)
    *options.reading = Cat(list.reading.empty() ? "in the samples' order" : list.reading,
                           order.empty() ? "" : ": " + NameList(order));
  return labels;
}

}  // namespace

}  // namespace tflq::data_io

namespace tflq {

absl::StatusOr<std::vector<int32_t>> ReadLabels(const std::string& path,
                                                const DataDescription& data,
                                                const LabelOptions& options) {
  return data_io::Named(data_io::ReadAndMatch(path, data, options),
                        path.empty() ? data.path : path);
}

}  // namespace tflq
