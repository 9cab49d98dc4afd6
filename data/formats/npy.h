#ifndef TFLQ_DATA_FORMATS_NPY_H_
#define TFLQ_DATA_FORMATS_NPY_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/limits.h"
#include "data/byte_source.h"
#include "data/formats/zip.h"
#include "graph/types.h"

namespace tflq::data_io {

// An array in an .npy, .npz or raw file, of which only the header has been read.
struct StoredArray {
  DType type = DType::kFloat32;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
  int64_t header_bytes = 0;
  BytesPtr file;
  // Set where `file` is an archive.
  std::optional<ZipMember> member;
};

absl::StatusOr<StoredArray> OpenNpy(BytesPtr file);
absl::StatusOr<StoredArray> OpenNpzMember(BytesPtr archive, ZipMember member);

// The archive's arrays. Their names lose the ".npy".
absl::StatusOr<std::vector<ZipMember>> ListNpz(const ByteSource& archive);
// "'x', 'y'", for messages.
std::string KeyList(std::span<const ZipMember> members);

// The elements in row-major order and in the file's byte order. A positive `record_bytes` promises
// that all of them will be read, in whole pieces of that size.
absl::StatusOr<BytesPtr> ElementBytes(const StoredArray& array, const Limits& limits,
                                      int64_t record_bytes = 0);

// What an .npy file of this type and shape begins with.
absl::StatusOr<std::string> NpyHeader(DType type, std::span<const int32_t> shape);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_NPY_H_
