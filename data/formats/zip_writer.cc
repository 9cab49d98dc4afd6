#include "data/formats/zip_writer.h"

#include <algorithm>

#include "base/file.h"

namespace tflq::data_io {
namespace {

constexpr uint16_t kPlainVersion = 20;
constexpr uint16_t kZip64Version = 45;

// Each value takes the width of its type.
template <typename... Fields>
std::string Pack(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof(fields)), ...);
  return bytes;
}

}  // namespace

absl::Status ZipWriter::Add(const std::string& name, std::string_view head,
                            std::span<const Stretch> stretches, uint32_t crc) {
  constexpr uint16_t kUtf8Names = 0x800;
  constexpr uint16_t kFirstOfJanuary1980 = 0x21;
  constexpr uint16_t kZero = 0;
  TFLQ_ENSURE(name.size() <= UINT16_MAX, "the name is too long for an archive");
  Member member;
  int64_t size = std::ssize(head);
  for (const Stretch stretch : stretches) {
    size += stretch.length;
    Stretch* last = member.stretches.empty() ? nullptr : &member.stretches.back();
    if (last != nullptr && last->offset + last->length == stretch.offset) {
      last->length += stretch.length;
    } else {
      member.stretches.push_back(stretch);
    }
  }
  const bool large = std::max(size, size_) >= zip64_from_;
  const auto field = [&](int64_t value) { return large ? kInZip64 : static_cast<uint32_t>(value); };
  const std::string local_extra = large ? Pack(uint16_t{1}, uint16_t{16}, size, size) : "";
  const std::string extra = large ? Pack(uint16_t{1}, uint16_t{24}, size, size, size_) : "";
  const uint16_t version = large ? kZip64Version : kPlainVersion;
  const std::string common =
      Pack(version, kUtf8Names, /*method*/ kZero, /*time*/ kZero, kFirstOfJanuary1980, crc,
           field(size), field(size), static_cast<uint16_t>(name.size()));
  directory_ += Cat(Pack(kZipDirectoryEntry, version), common,
                    Pack(static_cast<uint16_t>(extra.size()), /*comment*/ kZero, /*disk*/ kZero,
                         /*attributes*/ kZero, uint32_t{0}, field(size_)),
                    name, extra);
  member.head = Cat(Pack(kZipLocalHeader), common, Pack(static_cast<uint16_t>(local_extra.size())),
                    name, local_extra);
  size_ += std::ssize(member.head) + size;
  member.head += head;
  members_.push_back(std::move(member));
  return absl::OkStatus();
}

std::string ZipWriter::End() const {
  const int64_t count = std::ssize(members_);
  const int64_t length = std::ssize(directory_);
  if (size_ + length < zip64_from_ && count < UINT16_MAX) {
    return Pack(kZipEnd, /*disks*/ uint32_t{0}, static_cast<uint16_t>(count),
                static_cast<uint16_t>(count), static_cast<uint32_t>(length),
                static_cast<uint32_t>(size_), /*comment*/ uint16_t{0});
  }
  return Pack(kZip64End, /*bytes that follow*/ int64_t{44}, kZip64Version, kZip64Version,
              /*disks*/ int64_t{0}, count, count, length, size_) +
         Pack(kZip64Locator, /*disk*/ uint32_t{0}, size_ + length, /*disks*/ uint32_t{1}) +
         Pack(kZipEnd, /*disks*/ uint32_t{0}, /*counts*/ kInZip64, kInZip64, kInZip64,
              /*comment*/ uint16_t{0});
}

absl::Status ZipWriter::Write(const ByteSource& content, const std::string& path) const {
  return StreamFileAtomically(path, [&](const PieceSink& sink) {
    // Small stretches are gathered, so that each does not cost a write.
    std::vector<uint8_t> chunk(kChunkBytes);
    int64_t filled = 0;
    const auto flush = [&] { return sink(std::span(chunk).first(std::exchange(filled, 0))); };
    for (const Member& member : members_) {
      TFLQ_RETURN_IF_ERROR(sink(AsBytes(member.head)));
      for (Stretch rest : member.stretches) {
        while (rest.length > 0) {
          const int64_t length = std::min(rest.length, kChunkBytes - filled);
          TFLQ_RETURN_IF_ERROR(Annotate(
              content.ReadAt(rest.offset, std::span(chunk).subspan(filled, length)), path));
          rest = {rest.offset + length, rest.length - length};
          filled += length;
          if (filled == kChunkBytes) TFLQ_RETURN_IF_ERROR(flush());
        }
      }
      TFLQ_RETURN_IF_ERROR(flush());
    }
    return sink(AsBytes(directory_ + End()));
  });
}

}  // namespace tflq::data_io
