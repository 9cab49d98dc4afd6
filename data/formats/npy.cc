#include "data/formats/npy.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/str_join.h"
#include "data/formats/json_files.h"

namespace tflq::data_io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kUsualHeaderBytes = 256;
constexpr int64_t kLongestHeader = int64_t{1} << 16;
constexpr size_t kMostAxes = 64;
constexpr char kBadHeader[] = "the .npy header is damaged";

struct TypeCode {
  std::string_view code;
  DType type;
};

constexpr TypeCode kTypeCodes[] = {
    {"f2", DType::kFloat16},   {"f4", DType::kFloat32},    {"f8", DType::kFloat64},
    {"i1", DType::kInt8},      {"i2", DType::kInt16},      {"i4", DType::kInt32},
    {"i8", DType::kInt64},     {"u1", DType::kUint8},      {"u2", DType::kUint16},
    {"u4", DType::kUint32},    {"u8", DType::kUint64},     {"b1", DType::kBool},
    {"c8", DType::kComplex64}, {"c16", DType::kComplex128}};

void SkipAny(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dictionary. Returns its text from the value of `key` to the end.
absl::StatusOr<std::string_view> ValueOf(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  TFLQ_ENSURE(at != std::string_view::npos, kBadHeader, ": it has no '", key, "'");
  header.remove_prefix(at + key.size());
  SkipAny(header, "'\" ");
  TFLQ_ENSURE(header.starts_with(':'), kBadHeader);
  SkipAny(header, ": ");
  return header;
}

absl::Status ParseType(std::string_view value, StoredArray& array) {
  if (value.starts_with('[')) return Unsupported("structured arrays are not supported");
  TFLQ_ENSURE(value.starts_with('\'') || value.starts_with('"'), kBadHeader);
  std::string_view code = value.substr(1, value.find(value[0], 1) - 1).substr(0, 16);
  array.big_endian = code.starts_with('>');
  SkipAny(code, "<>|=");
  if (code.starts_with('O')) {
    return Unsupported(
        "it holds pickled Python objects; save arrays of numbers, each of one shape");
  }
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (found == std::end(kTypeCodes)) {
    return Unsupported("the element type '", code, "' is not supported; save it as float32 or as ",
                       "an integer type");
  }
  array.type = found->type;
  return absl::OkStatus();
}

absl::StatusOr<Shape> ParseShape(std::string_view value) {
  TFLQ_ENSURE(value.starts_with('('), kBadHeader);
  Shape shape;
  for (SkipAny(value, "( "); !value.starts_with(')'); SkipAny(value, "L, ")) {
    int32_t extent = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), extent);
    TFLQ_ENSURE(error != std::errc::result_out_of_range, "an axis is longer than 2^31 - 1");
    TFLQ_ENSURE(error == std::errc() && extent >= 0 && shape.size() < kMostAxes, kBadHeader);
    shape.push_back(extent);
    value.remove_prefix(end - value.data());
  }
  return shape;
}

absl::Status ParseDictionary(std::string_view header, StoredArray& array) {
  TFLQ_ASSIGN_OR_RETURN(const std::string_view type, ValueOf(header, "descr"));
  TFLQ_RETURN_IF_ERROR(ParseType(type, array));
  TFLQ_ASSIGN_OR_RETURN(const std::string_view order, ValueOf(header, "fortran_order"));
  array.fortran_order = order.starts_with("True");
  TFLQ_ENSURE(array.fortran_order || order.starts_with("False"), kBadHeader);
  TFLQ_ASSIGN_OR_RETURN(const std::string_view shape, ValueOf(header, "shape"));
  TFLQ_ASSIGN_OR_RETURN(array.shape, ParseShape(shape));
  return absl::OkStatus();
}

absl::StatusOr<StoredArray> WithHeader(StoredArray array) {
  const int64_t size = array.member ? array.member->size : array.file->size();
  const auto peek = [&](int64_t length) {
    return array.member ? array.member->Peek(length) : array.file->Peek(length);
  };
  TFLQ_ASSIGN_OR_RETURN(std::vector<uint8_t> start, peek(kUsualHeaderBytes));
  TFLQ_ENSURE(start.size() >= 12 && AsText(start).starts_with(kMagic), "not an .npy array");
  const int version = start[kMagic.size()];
  TFLQ_ENSURE(version >= 1 && version <= 3, ".npy format version ", version, " is unknown");
  const int64_t prefix = version == 1 ? 10 : 12;
  array.header_bytes =
      prefix + (version == 1 ? LoadAt<uint16_t>(start, 8) : LoadAt<uint32_t>(start, 8));
  TFLQ_ENSURE(array.header_bytes <= std::min(size, kLongestHeader), kBadHeader, " or cut off");
  if (array.header_bytes > std::ssize(start)) {
    TFLQ_ASSIGN_OR_RETURN(start, peek(array.header_bytes));
  }
  TFLQ_RETURN_IF_ERROR(
      ParseDictionary(AsText(start).substr(prefix, array.header_bytes - prefix), array));
  const int64_t needed = ByteSize(array.type, NumElements(array.shape));
  const int64_t held = size - array.header_bytes;
  TFLQ_ENSURE(held == needed, held < needed ? "the file is cut off" : "the file is too long", ": ",
              TypeName(array.type), " ", ShapeText(array.shape), " takes ", needed,
              " bytes, and it holds ", held);
  return array;
}

// `block` holds `rows` rows in column-major order. Gathers one of them in row-major order.
void GatherRow(std::span<const uint8_t> block, int64_t rows, int64_t row,
               std::span<const int32_t> shape, int64_t width, std::span<uint8_t> out) {
  std::vector<int64_t> strides(shape.size(), rows);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  Shape position(shape.size());
  int64_t from = row;
  for (size_t to = 0; to < out.size(); to += width) {
    std::memcpy(&out[to], &block[from * width], width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
}

// In column-major order each sample is spread over the whole file, so it is rearranged once, a
// block of rows at a time.
absl::StatusOr<BytesPtr> ToRowMajor(BytesPtr elements, const StoredArray& array,
                                    const Limits& limits) {
  Shape shape = array.shape;
  std::erase(shape, 1);
  if (shape.size() < 2 || elements->size() == 0) return elements;
  const int64_t rows = shape[0];
  const int64_t width = TypeBits(array.type) / 8;
  const int64_t row_bytes = elements->size() / rows;
  if (row_bytes > limits.tensor_bytes) {
    return OverLimit("a row takes ", row_bytes,
                     " bytes; raise " TFLQ_OPTION(limit) " tensor-bytes");
  }
  const int64_t block_rows = std::clamp<int64_t>(2 * kResidentBytes / row_bytes, 1, rows);
  std::vector<uint8_t> block(block_rows * row_bytes);
  std::vector<uint8_t> row(row_bytes);
  Spool spool;
  for (int64_t first = 0; first < rows; first += block_rows) {
    const int64_t count = std::min(block_rows, rows - first);
    const int64_t run = count == rows ? elements->size() : count * width;
    for (int64_t column = 0; column * run < count * row_bytes; ++column) {
      TFLQ_RETURN_IF_ERROR(elements->ReadAt((column * rows + first) * width,
                                            std::span(block).subspan(column * run, run)));
    }
    for (int64_t i = 0; i < count; ++i) {
      GatherRow(block, count, i, std::span(shape).subspan(1), width, row);
      TFLQ_RETURN_IF_ERROR(spool.Append(row));
    }
  }
  return std::move(spool).Finish();
}

}  // namespace

absl::StatusOr<StoredArray> OpenNpy(BytesPtr file) { return WithHeader({.file = std::move(file)}); }

absl::StatusOr<std::vector<NamedArray>> ListArrays(const BytesPtr& file, FileKind kind) {
  constexpr std::string_view kSuffix = ".npy";
  if (kind == FileKind::kSafetensors) return ListSafetensors(file);
  TFLQ_ASSIGN_OR_RETURN(const std::vector<ZipMember> members, ListZip(file));
  std::vector<NamedArray> arrays;
  for (const ZipMember& member : members) {
    const std::string& name = member.name;
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    arrays.push_back(
        {name.substr(0, name.size() - kSuffix.size()), WithHeader({.member = member})});
  }
  return arrays;
}

absl::StatusOr<BytesPtr> ElementBytes(const StoredArray& array, const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr content,
                        array.member ? array.member->Unpack(limits) : array.file);
  TFLQ_ASSIGN_OR_RETURN(BytesPtr elements, SliceBytes(content, array.header_bytes,
                                                      content->size() - array.header_bytes));
  if (!array.fortran_order) return elements;
  return ToRowMajor(std::move(elements), array, limits);
}

absl::StatusOr<std::string> NpyHeader(DType type, std::span<const int32_t> shape) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefix = 10;
  const auto* found = std::ranges::find(kTypeCodes, type, &TypeCode::type);
  if (found == std::end(kTypeCodes)) {
    return Unsupported("values of type ", TypeName(type), " cannot be saved as an .npy array");
  }
  std::string text = Cat("{'descr': '", TypeBits(type) == 8 ? "|" : "<", found->code,
                         "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
                         shape.size() == 1 ? "," : "", "), }");
  text.append(kAlignment - 1 - (kPrefix + text.size()) % kAlignment, ' ').push_back('\n');
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return header + text;
}

}  // namespace tflq::data_io
