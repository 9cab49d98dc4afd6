#include "data/formats/text_encoding.h"

#include <algorithm>

namespace tflq::data_io {
namespace {

void AppendUtf8(uint32_t code, std::vector<uint8_t>& out) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  out.push_back(kLeads[trailing] | code >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) out.push_back(0x80 | (code >> 6 * i & 0x3f));
}

absl::StatusOr<BytesPtr> FromUtf16(const ByteSource& file, int64_t start, bool big_endian) {
  TFLQ_ENSURE(file.size() % 2 == 0, "the UTF-16 text is cut off");
  Spool spool;
  uint32_t high_surrogate = 0;
  for (int64_t offset = start; offset < file.size(); offset += kChunkBytes) {
    TFLQ_ASSIGN_OR_RETURN(const auto in,
                          file.Read(offset, std::min(kChunkBytes, file.size() - offset)));
    std::vector<uint8_t> out;
    for (size_t i = 0; i < in.size(); i += 2) {
      const uint32_t unit = big_endian ? in[i] << 8 | in[i + 1] : in[i + 1] << 8 | in[i];
      if ((unit & 0xfc00) == 0xd800) {
        high_surrogate = unit & 0x3ff;
      } else if ((unit & 0xfc00) == 0xdc00) {
        AppendUtf8(0x10000 + (high_surrogate << 10 | (unit & 0x3ff)), out);
      } else {
        AppendUtf8(unit, out);
      }
    }
    TFLQ_RETURN_IF_ERROR(spool.Append(out));
  }
  return std::move(spool).Finish();
}

}  // namespace

absl::StatusOr<BytesPtr> AsUtf8(BytesPtr file) {
  TFLQ_ASSIGN_OR_RETURN(const auto bytes, file->Read(0, std::min<int64_t>(file->size(), 4)));
  const std::string_view start = AsText(bytes);
  if (start.starts_with("\xef\xbb\xbf")) return SliceBytes(file, 3, file->size() - 3);
  if (start.starts_with("\xff\xfe")) return FromUtf16(*file, 2, false);
  if (start.starts_with("\xfe\xff")) return FromUtf16(*file, 2, true);
  // Without a mark, the zero halves of the first two characters give UTF-16 away.
  if (start.size() == 4 && start[1] == 0 && start[3] == 0) return FromUtf16(*file, 0, false);
  if (start.size() == 4 && start[0] == 0 && start[2] == 0) return FromUtf16(*file, 0, true);
  return file;
}

}  // namespace tflq::data_io
