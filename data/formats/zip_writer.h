#ifndef TFLQ_DATA_FORMATS_ZIP_WRITER_H_
#define TFLQ_DATA_FORMATS_ZIP_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/zip.h"

namespace tflq::data_io {

// Lays out an archive of stored members, with fixed dates, whose content lies in a ByteSource.
class ZipWriter {
 public:
  struct Stretch {
    int64_t offset = 0;
    int64_t length = 0;
  };

  // Sizes and offsets from `zip64_from` on go into zip64 fields. Tests lower it.
  explicit ZipWriter(int64_t zip64_from = kInZip64) : zip64_from_(zip64_from) {}

  // A member that holds `head` and then the stretches. `crc` covers both.
  absl::Status Add(const std::string& name, std::string_view head,
                   std::span<const Stretch> stretches, uint32_t crc);
  // Atomically.
  absl::Status Write(const ByteSource& content, const std::string& path) const;

 private:
  struct Member {
    std::string head;
    std::vector<Stretch> stretches;
  };

  std::string End() const;

  int64_t zip64_from_;
  int64_t size_ = 0;
  std::vector<Member> members_;
  std::string directory_;
};

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_ZIP_WRITER_H_
