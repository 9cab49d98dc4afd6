#ifndef TFLQ_DATA_FORMATS_NPY_H_
#define TFLQ_DATA_FORMATS_NPY_H_

#include <optional>

#include "data/formats/zip.h"
#include "data/names.h"
#include "graph/types.h"

namespace tflq::data_io {

// An array in an .npy, .npz, .safetensors or raw file, of which only the header has been read.
struct StoredArray {
  DType type = DType::kFloat32;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
  int64_t header_bytes = 0;
  // One of these holds the header and the elements.
  BytesPtr file;
  std::optional<ZipMember> member;
};

absl::StatusOr<StoredArray> OpenNpy(BytesPtr file);

// An array that cannot be read is a fault only if it is used.
struct NamedArray {
  std::string name;
  absl::StatusOr<StoredArray> array;
};

// The arrays of an .npz or a .safetensors file.
absl::StatusOr<std::vector<NamedArray>> ListArrays(const BytesPtr& file, FileKind kind);

// The elements in row-major order and in the file's byte order.
absl::StatusOr<BytesPtr> ElementBytes(const StoredArray& array, const Limits& limits);

// Cuts the elements into samples of this shape, and gives one of them in this type.
absl::Status ReadElements(const StoredArray& array, const ByteSource& elements, int64_t index,
                          DType type, const Shape& shape, Array& out);

// What an .npy file of this type and shape begins with.
absl::StatusOr<std::string> NpyHeader(DType type, std::span<const int32_t> shape);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_NPY_H_
