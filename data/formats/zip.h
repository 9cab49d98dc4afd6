#ifndef TFLQ_DATA_FORMATS_ZIP_H_
#define TFLQ_DATA_FORMATS_ZIP_H_

#include "base/limits.h"
#include "data/byte_source.h"

// Zip archives, through libzip.

namespace tflq::data_io {

// A file or folder in an archive, which it keeps open. Any thread may use it.
struct ZipMember {
  struct Archive;
  std::shared_ptr<Archive> archive;
  uint64_t index = 0;
  std::string name;
  int64_t size = 0;

  // Up to `length` of the first bytes, unchecked.
  absl::StatusOr<std::vector<uint8_t>> Peek(int64_t length) const;
  // The content, checked against its CRC. A member that is not compressed is read in place.
  absl::StatusOr<BytesPtr> Unpack(const Limits& limits) const;
};

absl::StatusOr<std::vector<ZipMember>> ListZip(BytesPtr file);

using NamedMembers = std::vector<std::pair<std::string, BytesPtr>>;

// Writes the named members atomically, without compression and with fixed dates.
absl::Status WriteZip(const std::string& path, const NamedMembers& members);

// The same archive in a nameless file, with each member's content at a multiple of `alignment`, up
// to 128.
absl::StatusOr<BytesPtr> PackAlignedZip(const NamedMembers& members, int alignment);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_ZIP_H_
