#include "data/formats/json_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/names.h"

namespace tflq::data_io {
namespace {

using Json = nlohmann::json;

absl::StatusOr<Json> ParseJson(const ByteSource& file, int64_t offset, int64_t length) {
  // The bound that the safetensors format sets for its header.
  constexpr int64_t kLongestJson = 100'000'000;
  TFLQ_ENSURE(length <= kLongestJson, "its JSON is damaged, or longer than 100 MB");
  TFLQ_ASSIGN_OR_RETURN(const auto text, file.Read(offset, length));
  try {
    return Json::parse(AsText(text));
  } catch (const Json::exception& error) {
    return Invalid("its JSON is damaged: ", error.what());
  }
}

// Throws where a field is missing or has the wrong type.
absl::StatusOr<StoredArray> TensorOf(const Json& entry, const BytesPtr& data) {
  using enum DType;
  static constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"F64", kFloat64}, {"F32", kFloat32}, {"F16", kFloat16}, {"BF16", kBfloat16},
      {"I64", kInt64},   {"I32", kInt32},   {"I16", kInt16},   {"I8", kInt8},
      {"U64", kUint64},  {"U32", kUint32},  {"U16", kUint16},  {"U8", kUint8},
      {"BOOL", kBool}};
  const std::string name = entry.at("dtype");
  const auto* type = std::ranges::find(kTypes, name, [](const auto& row) { return row.first; });
  if (type == std::end(kTypes)) return Unsupported("the type ", name, " is not supported");
  // Negative for anything but a whole number up to `most`.
  const auto count = [](const Json& value, int64_t most) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= most ? value.get<int64_t>() : -1;
  };
  StoredArray array = {.type = type->second};
  for (const Json& extent : entry.at("shape")) array.shape.push_back(count(extent, INT32_MAX));
  const int64_t begin = count(entry.at("data_offsets").at(0), data->size());
  const int64_t length = count(entry.at("data_offsets").at(1), data->size()) - begin;
  TFLQ_ENSURE(std::ranges::count(array.shape, -1) == 0 &&
                  length == ByteSize(array.type, NumElements(array.shape)),
              "the file is cut off or damaged");
  TFLQ_ASSIGN_OR_RETURN(array.file, SliceBytes(data, begin, length));
  return array;
}

std::string CellOf(const Json& value) {
  if (value.is_string()) return value;
  return value.is_number() ? Cat(value.get<double>()) : "";
}

}  // namespace

absl::StatusOr<std::vector<NamedArray>> ListSafetensors(const BytesPtr& file) {
  TFLQ_ASSIGN_OR_RETURN(const auto start, file->Read(0, sizeof(int64_t)));
  const auto length = LoadAt<int64_t>(start, 0);
  TFLQ_ASSIGN_OR_RETURN(const Json directory, ParseJson(*file, 8, length));
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr data,
                        SliceBytes(file, 8 + length, file->size() - 8 - length));
  std::vector<NamedArray> arrays;
  try {
    for (const auto& [name, entry] : directory.items()) {
      if (name != "__metadata__") arrays.push_back({name, TensorOf(entry, data)});
    }
  } catch (const Json::exception& error) {
    return Invalid("the safetensors header is damaged: ", error.what());
  }
  return arrays;
}

absl::StatusOr<std::vector<Cells>> ReadJsonRows(BytesPtr file) {
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr text, AsUtf8(std::move(file)));
  TFLQ_ASSIGN_OR_RETURN(const Json whole, ParseJson(*text, 0, text->size()));
  const Json* list = &whole;
  // Where training tools keep the classes among other settings.
  for (const char* key : {"id2label", "names", "class_names", "classes", "labels", "categories"}) {
    if (list == &whole && whole.contains(key) && whole[key].is_structured()) list = &whole[key];
  }
  TFLQ_ENSURE(list->is_structured() && !list->empty(), "it holds no list or map of classes");
  std::vector<Cells> rows;
  if (list->is_array() && list->front().is_object()) {
    rows.emplace_back();
    for (const auto& field : list->front().items()) rows[0].push_back(field.key());
  }
  const Cells header = rows.empty() ? Cells() : rows[0];
  for (const auto& [key, value] : list->items()) {
    Cells& row = rows.emplace_back();
    if (list->is_object()) row.push_back(key);
    for (const std::string& title : header) {
      row.push_back(value.contains(title) ? CellOf(value[title]) : "");
    }
    // Iterating over a string or a number gives that one value.
    for (auto part = value.begin(); header.empty() && part != value.end(); ++part) {
      row.push_back(CellOf(*part));
    }
    // A map has no order, so it has to state its numbers, unless it gives the class of each file.
    TFLQ_ENSURE(list->is_array() || std::ranges::any_of(row, LooksNumeric) || IsSampleFile(key),
                "the entry '", key, "' has no class number");
  }
  return rows;
}

}  // namespace tflq::data_io
