#ifndef TFLQ_DATA_FORMATS_ZIP_H_
#define TFLQ_DATA_FORMATS_ZIP_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/limits.h"
#include "data/byte_source.h"

namespace tflq::data_io {

// The signatures of a zip archive's records.
inline constexpr uint32_t kZipLocalHeader = 0x04034b50;
inline constexpr uint32_t kZipDirectoryEntry = 0x02014b50;
inline constexpr uint32_t kZipEnd = 0x06054b50;
inline constexpr uint32_t kZip64End = 0x06064b50;
inline constexpr uint32_t kZip64Locator = 0x07064b50;
// In a 32-bit field: the value is in a zip64 record.
inline constexpr uint32_t kInZip64 = 0xffffffff;

struct ZipMember {
  std::string name;
  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t crc = 0;
  int64_t packed_size = 0;
  int64_t size = 0;
  int64_t header_offset = 0;

  bool stored() const { return method == 0; }
};

absl::StatusOr<std::vector<ZipMember>> ListZip(const ByteSource& archive);

// The member's bytes as they lie in the archive, unchecked.
absl::StatusOr<BytesPtr> PackedBytes(const BytesPtr& archive, const ZipMember& member);
// Up to `length` of the member's first bytes, unchecked.
absl::StatusOr<std::vector<uint8_t>> PeekMember(const BytesPtr& archive, const ZipMember& member,
                                                int64_t length);
// The member's content, unpacked and checked against its CRC.
absl::StatusOr<BytesPtr> UnpackMember(const BytesPtr& archive, const ZipMember& member,
                                      const Limits& limits);

// For a stored member that is a header and then records of one size, each read whole. The CRC is
// put together from the reads, in any order, which saves a pass over the file. The read that
// completes it fails if it is wrong, and so does each later one.
absl::StatusOr<BytesPtr> CheckWhileReading(const BytesPtr& archive, const ZipMember& member,
                                           int64_t header_bytes, int64_t record_bytes);

uint32_t Crc32(std::span<const uint8_t> bytes, uint32_t so_far = 0);
// What a piece with this CRC adds, by exclusive or, to the CRC of a whole that goes on after it.
uint32_t CrcShare(uint32_t crc, int64_t bytes_after);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_ZIP_H_
