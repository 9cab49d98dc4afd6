#include "data/formats/zip.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <functional>
#include <mutex>

namespace tflq::data_io {
namespace {

constexpr uint16_t kDeflated = 8;
constexpr int64_t kBestDeflateRatio = 1032;
constexpr char kBadDirectory[] = "the archive's directory is damaged";
constexpr char kBadStream[] = "the compressed data is damaged";
constexpr char kBadCrc[] = "the data is damaged: its checksum is wrong";

struct Directory {
  int64_t offset = 0;
  int64_t size = 0;
};

absl::StatusOr<Directory> ReadZip64End(const ByteSource& archive, int64_t offset) {
  TFLQ_ASSIGN_OR_RETURN(const auto record, archive.Read(offset, 56));
  TFLQ_ENSURE(LoadAt<uint32_t>(record, 0) == kZip64End, kBadDirectory);
  return Directory{LoadAt<int64_t>(record, 48), LoadAt<int64_t>(record, 40)};
}

absl::StatusOr<Directory> FindDirectory(const ByteSource& archive) {
  constexpr int64_t kEndBytes = 22;
  constexpr int64_t kLocatorBytes = 20;
  constexpr int64_t kLongestComment = 0xffff;
  for (const int64_t comment : {int64_t{0}, kLongestComment}) {
    const int64_t length = std::min(archive.size(), kLocatorBytes + kEndBytes + comment);
    TFLQ_ASSIGN_OR_RETURN(const auto tail, archive.Read(archive.size() - length, length));
    for (int64_t at = length - kEndBytes; at >= 0; --at) {
      if (LoadAt<uint32_t>(tail, at) != kZipEnd) continue;
      if (at >= kLocatorBytes && LoadAt<uint32_t>(tail, at - kLocatorBytes) == kZip64Locator) {
        return ReadZip64End(archive, LoadAt<int64_t>(tail, at - kLocatorBytes + 8));
      }
      if (at < kLocatorBytes && length < archive.size()) break;
      return Directory{LoadAt<uint32_t>(tail, at + 16), LoadAt<uint32_t>(tail, at + 12)};
    }
  }
  return Invalid("not an .npz (zip) archive, or one that is cut off");
}

absl::Status ReadZip64Fields(std::span<const uint8_t> extra, ZipMember& member) {
  while (extra.size() >= 4) {
    const size_t length = LoadAt<uint16_t>(extra, 2);
    TFLQ_ENSURE(length <= extra.size() - 4, kBadDirectory);
    if (LoadAt<uint16_t>(extra, 0) == 1) {
      size_t at = 0;
      for (int64_t* field : {&member.size, &member.packed_size, &member.header_offset}) {
        if (*field != kInZip64) continue;
        TFLQ_ENSURE(at + 8 <= length, kBadDirectory);
        *field = LoadAt<int64_t>(extra, 4 + at);
        TFLQ_ENSURE(*field >= 0, kBadDirectory);
        at += 8;
      }
    }
    extra = extra.subspan(4 + length);
  }
  return absl::OkStatus();
}

using Sink = std::function<absl::Status(std::span<const uint8_t>)>;

// Hands on the first `length` bytes that the stream unpacks to.
absl::Status Inflate(const ByteSource& packed, int64_t length, const Sink& sink) {
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return OverLimit("out of memory");
  const std::unique_ptr<z_stream, int (*)(z_streamp)> closer(&stream, inflateEnd);
  std::vector<uint8_t> in(std::clamp<int64_t>(length, 1024, kChunkBytes));
  std::vector<uint8_t> out(in.size());
  for (int64_t offset = 0; length > 0;) {
    if (stream.avail_in == 0) {
      stream.next_in = in.data();
      stream.avail_in = std::min<int64_t>(std::ssize(in), packed.size() - offset);
      TFLQ_RETURN_IF_ERROR(packed.ReadAt(offset, {in.data(), stream.avail_in}));
      offset += stream.avail_in;
    }
    stream.next_out = out.data();
    stream.avail_out = std::min<int64_t>(std::ssize(out), length);
    const int result = inflate(&stream, Z_NO_FLUSH);
    const std::span<const uint8_t> made(out.data(), stream.next_out);
    length -= std::ssize(made);
    TFLQ_ENSURE(result == Z_OK || (result == Z_STREAM_END && length == 0), kBadStream);
    TFLQ_RETURN_IF_ERROR(sink(made));
  }
  return absl::OkStatus();
}

// Three times as fast as zlib, but only from memory to memory.
absl::StatusOr<BytesPtr> InflateInMemory(const ByteSource& packed, const ZipMember& member) {
  TFLQ_ASSIGN_OR_RETURN(const auto in, packed.Read(0, packed.size()));
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) return OverLimit("out of memory");
  std::vector<uint8_t> out(member.size);
  TFLQ_ENSURE(libdeflate_deflate_decompress(inflater.get(), in.data(), in.size(), out.data(),
                                            out.size(), nullptr) == LIBDEFLATE_SUCCESS,
              kBadStream);
  TFLQ_ENSURE(Crc32(out) == member.crc, kBadCrc);
  return MemoryBytes(std::move(out));
}

absl::StatusOr<uint32_t> CrcOfStart(const ByteSource& source, int64_t length) {
  std::vector<uint8_t> chunk;
  uint32_t crc = 0;
  for (int64_t offset = 0; offset < length; offset += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, length - offset));
    TFLQ_RETURN_IF_ERROR(source.ReadAt(offset, chunk));
    crc = Crc32(chunk, crc);
  }
  return crc;
}

class CheckedRecords : public ByteSource {
 public:
  CheckedRecords(BytesPtr source, int64_t header_bytes, int64_t record_bytes, uint32_t residue)
      : source_(std::move(source)),
        header_bytes_(header_bytes),
        record_bytes_(record_bytes),
        unseen_((source_->size() - header_bytes) / record_bytes),
        seen_(unseen_),
        residue_(residue) {}

  int64_t size() const override { return source_->size(); }

 private:
  absl::Status ReadInBounds(int64_t offset, std::span<uint8_t> out) const override {
    const int64_t record = (offset - header_bytes_) / record_bytes_;
    if (offset != header_bytes_ + record * record_bytes_ || std::ssize(out) != record_bytes_) {
      return absl::InternalError("a read does not cover exactly one record");
    }
    TFLQ_RETURN_IF_ERROR(source_->ReadAt(offset, out));
    std::unique_lock lock(mutex_);
    if (!seen_[record]) {
      seen_[record] = true;
      lock.unlock();
      const uint32_t share = CrcShare(Crc32(out), size() - offset - record_bytes_);
      lock.lock();
      residue_ ^= share;
      --unseen_;
    }
    TFLQ_ENSURE(unseen_ > 0 || residue_ == 0, "the checksum over all samples is wrong, so one of ",
                "them is damaged");
    return absl::OkStatus();
  }

  BytesPtr source_;
  int64_t header_bytes_;
  int64_t record_bytes_;
  mutable std::mutex mutex_;
  mutable int64_t unseen_;
  mutable std::vector<bool> seen_;
  // The stated CRC, less the shares of what has been read.
  mutable uint32_t residue_;
};

}  // namespace

uint32_t Crc32(std::span<const uint8_t> bytes, uint32_t so_far) {
  return bytes.empty() ? so_far : libdeflate_crc32(so_far, bytes.data(), bytes.size());
}

uint32_t CrcShare(uint32_t crc, int64_t bytes_after) { return crc32_combine(crc, 0, bytes_after); }

absl::StatusOr<std::vector<ZipMember>> ListZip(const ByteSource& archive) {
  constexpr size_t kEntryBytes = 46;
  TFLQ_ASSIGN_OR_RETURN(const Directory directory, FindDirectory(archive));
  TFLQ_ASSIGN_OR_RETURN(const auto bytes, archive.Read(directory.offset, directory.size));
  std::vector<ZipMember> members;
  for (std::span<const uint8_t> rest = bytes; !rest.empty();) {
    TFLQ_ENSURE(rest.size() >= kEntryBytes && LoadAt<uint32_t>(rest, 0) == kZipDirectoryEntry,
                kBadDirectory);
    const size_t name = LoadAt<uint16_t>(rest, 28);
    const size_t extra = LoadAt<uint16_t>(rest, 30);
    const size_t length = kEntryBytes + name + extra + LoadAt<uint16_t>(rest, 32);
    TFLQ_ENSURE(length <= rest.size(), kBadDirectory);
    ZipMember member = {.name = std::string(AsText(rest.subspan(kEntryBytes, name))),
                        .flags = LoadAt<uint16_t>(rest, 8),
                        .method = LoadAt<uint16_t>(rest, 10),
                        .crc = LoadAt<uint32_t>(rest, 16),
                        .packed_size = LoadAt<uint32_t>(rest, 20),
                        .size = LoadAt<uint32_t>(rest, 24),
                        .header_offset = LoadAt<uint32_t>(rest, 42)};
    TFLQ_RETURN_IF_ERROR(ReadZip64Fields(rest.subspan(kEntryBytes + name, extra), member));
    members.push_back(std::move(member));
    rest = rest.subspan(length);
  }
  return members;
}

absl::StatusOr<BytesPtr> PackedBytes(const BytesPtr& archive, const ZipMember& member) {
  constexpr int64_t kHeaderBytes = 30;
  if ((member.flags & 1) != 0) return Unsupported("the archive is encrypted");
  if (!member.stored() && member.method != kDeflated) {
    return Unsupported("compression method ", member.method,
                       " is not supported; save with numpy.savez or numpy.savez_compressed");
  }
  TFLQ_ENSURE(member.stored() ? member.size == member.packed_size
                              : member.size / kBestDeflateRatio <= member.packed_size,
              kBadDirectory);
  TFLQ_ASSIGN_OR_RETURN(const auto header, archive->Read(member.header_offset, kHeaderBytes));
  TFLQ_ENSURE(LoadAt<uint32_t>(header, 0) == kZipLocalHeader, kBadDirectory);
  const int64_t start = member.header_offset + kHeaderBytes + LoadAt<uint16_t>(header, 26) +
                        LoadAt<uint16_t>(header, 28);
  return SliceBytes(archive, start, member.packed_size);
}

absl::StatusOr<std::vector<uint8_t>> PeekMember(const BytesPtr& archive, const ZipMember& member,
                                                int64_t length) {
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr packed, PackedBytes(archive, member));
  length = std::min(length, member.size);
  if (member.stored()) return packed->Read(0, length);
  std::vector<uint8_t> bytes;
  TFLQ_RETURN_IF_ERROR(Inflate(*packed, length, [&](std::span<const uint8_t> piece) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
    return absl::OkStatus();
  }));
  return bytes;
}

absl::StatusOr<BytesPtr> UnpackMember(const BytesPtr& archive, const ZipMember& member,
                                      const Limits& limits) {
  TFLQ_ASSIGN_OR_RETURN(BytesPtr packed, PackedBytes(archive, member));
  if (member.stored()) {
    TFLQ_ASSIGN_OR_RETURN(const uint32_t crc, CrcOfStart(*packed, member.size));
    TFLQ_ENSURE(crc == member.crc, kBadCrc);
    return packed;
  }
  if (member.size > limits.archive_bytes) {
    return OverLimit("it unpacks to ", member.size, " bytes, over the archive_bytes limit of ",
                     limits.archive_bytes, "; raise the limit, or save it without compression");
  }
  if (std::max(member.size, member.packed_size) <= kResidentBytes) {
    return InflateInMemory(*packed, member);
  }
  Spool spool;
  uint32_t crc = 0;
  TFLQ_RETURN_IF_ERROR(Inflate(*packed, member.size, [&](std::span<const uint8_t> piece) {
    crc = Crc32(piece, crc);
    return spool.Append(piece);
  }));
  TFLQ_ENSURE(crc == member.crc, kBadCrc);
  return std::move(spool).Finish();
}

absl::StatusOr<BytesPtr> CheckWhileReading(const BytesPtr& archive, const ZipMember& member,
                                           int64_t header_bytes, int64_t record_bytes) {
  TFLQ_ASSIGN_OR_RETURN(BytesPtr packed, PackedBytes(archive, member));
  TFLQ_ASSIGN_OR_RETURN(const uint32_t header_crc, CrcOfStart(*packed, header_bytes));
  const uint32_t residue = member.crc ^ CrcShare(header_crc, member.size - header_bytes);
  return std::make_shared<CheckedRecords>(std::move(packed), header_bytes, record_bytes, residue);
}

}  // namespace tflq::data_io
