#include "data/formats/npy.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "data/elements.h"
#include "data/formats/json_files.h"
#include "kernels/strided_copy.h"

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

// The header is a Python dictionary, with its keys in any order.
absl::Status ParseDictionary(const std::string& header, StoredArray& array) {
  static const LazyRE2 kType = {R"(descr['" ]*: *(?:\[|['"](>?)[<|=]?([^'"]{1,16})))", RE2::Latin1};
  static const LazyRE2 kOrder = {R"(fortran_order['" ]*: *(True|False))", RE2::Latin1};
  static const LazyRE2 kShape = {R"(shape['" ]*: *\(([\dL, ]*)\))", RE2::Latin1};
  std::string byte_order, code, order, extents;
  TFLQ_ENSURE(RE2::PartialMatch(header, *kType, &byte_order, &code) &&
                  RE2::PartialMatch(header, *kOrder, &order) &&
                  RE2::PartialMatch(header, *kShape, &extents),
              kBadHeader);
  if (code.empty()) return Unsupported("structured arrays are not supported");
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
  array.big_endian = byte_order == ">";
  array.fortran_order = order == "True";
  for (const auto extent : absl::StrSplit(extents, absl::ByAnyChar("L, "), absl::SkipEmpty())) {
    TFLQ_ENSURE(array.shape.size() < kMostAxes, kBadHeader);
    TFLQ_ENSURE(absl::SimpleAtoi(extent, &array.shape.emplace_back()),
                "an axis is longer than 2^31 - 1");
  }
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
      ParseDictionary({start.begin() + prefix, start.begin() + array.header_bytes}, array));
  const int64_t needed = ByteSize(array.type, NumElements(array.shape));
  const int64_t held = size - array.header_bytes;
  TFLQ_ENSURE(held == needed, held < needed ? "the file is cut off" : "the file is too long", ": ",
              TypeName(array.type), " ", ShapeText(array.shape), " takes ", needed,
              " bytes, and it holds ", held);
  return array;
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
  const int64_t block_rows = std::clamp<int64_t>(kResidentBytes / row_bytes, 1, rows);
  std::vector<uint8_t> block(block_rows * row_bytes);
  std::vector<uint8_t> turned(block.size());
  Spool spool;
  for (int64_t first = 0; first < rows; first += block_rows) {
    const int64_t count = std::min(block_rows, rows - first);
    const int64_t run = count == rows ? elements->size() : count * width;
    for (int64_t column = 0; column * run < count * row_bytes; ++column) {
      TFLQ_RETURN_IF_ERROR(elements->ReadAt((column * rows + first) * width,
                                            std::span(block).subspan(column * run, run)));
    }
    std::vector<CopyAxis> axes = {{count, 1, row_bytes / width}};
    for (const int32_t extent : std::span(shape).subspan(1))
      axes.push_back({extent, axes.back().from * axes.back().count, axes.back().to / extent});
    StridedCopy(axes, static_cast<int>(width)).Run(block.data(), turned.data());
    TFLQ_RETURN_IF_ERROR(spool.Append(std::span(turned).first(count * row_bytes)));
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

absl::Status ReadElements(const StoredArray& array, const ByteSource& elements, int64_t index,
                          DType type, const Shape& shape, Array& out) {
  Array scratch;
  Array& stored = type == array.type ? out : scratch;
  stored.Reset(array.type, shape);
  TFLQ_RETURN_IF_ERROR(elements.ReadAt(index * std::ssize(stored.bytes), stored.bytes));
  if (array.big_endian) SwapByteOrder(array.type, stored.bytes);
  if (array.type == DType::kBool) {
    for (uint8_t& byte : stored.bytes) byte = byte != 0 ? 1 : 0;
  }
  if (type == array.type) return absl::OkStatus();
  out.Reset(type, shape);
  return ConvertElements(array.type, stored.bytes, out);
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
