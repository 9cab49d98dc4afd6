#include "data/formats/zip.h"

#include <libdeflate.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <mutex>
#include <system_error>

#include "base/file.h"
#include "base/system/files.h"

namespace tflq::data_io {
namespace {

using ZipPtr = std::unique_ptr<zip_t, void (*)(zip_t*)>;
using ZipFilePtr = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

// Bytes as libzip sees them. It reads through `cursor`, and writes a new archive to `output`.
struct ZipSource {
  Cursor cursor;
  std::FILE* output = nullptr;

  static zip_int64_t Serve(void* handle, void* data, zip_uint64_t length, zip_source_cmd_t what) {
    auto& [cursor, output] = *static_cast<ZipSource*>(handle);
    const auto* seek = static_cast<const zip_source_args_seek_t*>(data);
    switch (what) {
      case ZIP_SOURCE_SUPPORTS:
        return output ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = cursor.source->size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_OPEN:
        return cursor.Seek(0, SEEK_SET);
      case ZIP_SOURCE_READ: {
        const int64_t count = cursor.Read(data, static_cast<int64_t>(length));
        return count == 0 && cursor.position < cursor.source->size() ? -1 : count;
      }
      case ZIP_SOURCE_SEEK:
        return std::min<int64_t>(cursor.Seek(seek->offset, seek->whence), 0);
      case ZIP_SOURCE_TELL:
        return cursor.position;
      case ZIP_SOURCE_WRITE:
        return std::fwrite(data, 1, length, output) == length ? static_cast<int64_t>(length) : -1;
      case ZIP_SOURCE_SEEK_WRITE:
        return sys::Seek(output, seek->offset, seek->whence);
      case ZIP_SOURCE_TELL_WRITE:
        return sys::Tell(output);
      case ZIP_SOURCE_ERROR:
        std::ranges::copy(std::array{ZIP_ER_READ, EIO}, static_cast<int*>(data));
        return 2 * sizeof(int);
      default:
        return 0;
    }
  }

  // Null for bytes that are no archive.
  ZipPtr OpenArchive(int flags) {
    zip_source_t* source = zip_source_function_create(Serve, this, nullptr);
    zip_t* zip = zip_open_from_source(source, flags, nullptr);
    if (zip == nullptr) zip_source_free(source);
    return {zip, zip_discard};
  }
};

absl::Status CheckCrc(const ByteSource& content, uint32_t stated) {
  uint32_t crc = 0;
  TFLQ_RETURN_IF_ERROR(ForEachChunk(content, [&](std::span<const uint8_t> chunk) {
    crc = libdeflate_crc32(crc, chunk.data(), chunk.size());
    return absl::OkStatus();
  }));
  TFLQ_ENSURE(crc == stated, "the data is damaged: its checksum is wrong");
  return absl::OkStatus();
}

// libdeflate is three times as fast as libzip's zlib, but works only from memory to memory.
absl::StatusOr<BytesPtr> InflateInMemory(const ByteSource& packed, int64_t size) {
  TFLQ_ASSIGN_OR_RETURN(const auto in, packed.Read(0, packed.size()));
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  std::vector<uint8_t> out(size);
  TFLQ_ENSURE(inflater && libdeflate_deflate_decompress(inflater.get(), in.data(), in.size(),
                                                        out.data(), size, nullptr) == 0,
              "the compressed data is damaged");
  return MemoryBytes(std::move(out));
}

absl::Status WriteMembers(std::FILE* stream, const NamedMembers& members, int alignment,
                          const std::function<absl::Status(int)>& write_error) {
  constexpr uint16_t kFirstOfJanuary1980 = 0x21;
  // A member's header without its name, and an extra field without its content.
  constexpr int64_t kHeaderBytes = 30;
  constexpr int64_t kFieldBytes = 4;
  // The field that Android's zipalign pads with: the alignment in 16 bits, then zeros.
  constexpr uint16_t kAlignmentField = 0xD935;
  ZipSource target = {{MemoryBytes({})}, stream};
  std::deque<ZipSource> sources;
  ZipPtr zip = target.OpenArchive(ZIP_CREATE | ZIP_TRUNCATE);
  if (!zip) return write_error(ENOMEM);
  int64_t offset = 0;
  for (const auto& [name, content] : members) {
    sources.push_back({{content}});
    zip_source_t* source = zip_source_function(zip.get(), ZipSource::Serve, &sources.back());
    const int64_t index = zip_file_add(zip.get(), name.c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(source);
    TFLQ_ENSURE(index >= 0, "'", name, "' cannot go into an archive: ", zip_strerror(zip.get()));
    zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0);
    zip_file_set_dostime(zip.get(), index, 0, kFirstOfJanuary1980, 0);
    if (alignment == 1) continue;
    offset += kHeaderBytes + std::ssize(name) + kFieldBytes;
    std::vector<uint8_t> padding = {static_cast<uint8_t>(alignment), 0};
    while ((offset + std::ssize(padding)) % alignment != 0) padding.push_back(0);
    zip_file_extra_field_set(zip.get(), index, kAlignmentField, ZIP_EXTRA_FIELD_NEW, padding.data(),
                             padding.size(), ZIP_FL_LOCAL);
    offset += std::ssize(padding) + content->size();
  }
  if (zip_close(zip.get()) != 0) return write_error(errno);
  static_cast<void>(zip.release());
  return absl::OkStatus();
}

}  // namespace

struct ZipMember::Archive {
  ZipSource source;
  ZipPtr zip = source.OpenArchive(ZIP_RDONLY);
  // libzip allows one thread at a time.
  std::mutex mutex;

  // The first `length` bytes of a member. The caller holds the mutex.
  absl::StatusOr<BytesPtr> Read(uint64_t index, int64_t length, zip_flags_t flags = 0) const {
    const ZipFilePtr file(zip_fopen_index(zip.get(), index, flags), zip_fclose);
    if (!file) return Unsupported("it cannot be unpacked: ", zip_strerror(zip.get()));
    Spool spool;
    std::vector<uint8_t> chunk;
    while (spool.size() < length) {
      chunk.resize(std::min(kChunkBytes, length - spool.size()));
      TFLQ_ENSURE(zip_fread(file.get(), chunk.data(), chunk.size()) == std::ssize(chunk),
                  "the archive is damaged or cut off");
      TFLQ_RETURN_IF_ERROR(spool.Append(chunk));
    }
    return std::move(spool).Finish();
  }

  // A member that is not compressed, to be read at any offset. The caller holds the mutex.
  static absl::StatusOr<BytesPtr> InPlace(const std::shared_ptr<Archive>& archive, uint64_t index,
                                          int64_t size) {
    zip_file_t* opened = zip_fopen_index(archive->zip.get(), index, 0);
    if (!opened) return Unsupported("it cannot be unpacked: ", zip_strerror(archive->zip.get()));
    const std::shared_ptr<zip_file_t> file(opened, [archive](zip_file_t* done) {
      const std::lock_guard lock(archive->mutex);
      zip_fclose(done);
    });
    return std::make_shared<ByteSource>(size, [=](int64_t offset, std::span<uint8_t> out) {
      const std::lock_guard lock(archive->mutex);
      TFLQ_ENSURE(zip_fseek(file.get(), offset, SEEK_SET) == 0 &&
                      zip_fread(file.get(), out.data(), out.size()) == std::ssize(out),
                  "the archive is damaged or cut off");
      return absl::OkStatus();
    });
  }
};

absl::StatusOr<std::vector<uint8_t>> ZipMember::Peek(int64_t length) const {
  const std::lock_guard lock(archive->mutex);
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr start, archive->Read(index, std::min(length, size)));
  return start->Peek(length);
}

absl::StatusOr<BytesPtr> ZipMember::Unpack(const Limits& limits) const {
  std::unique_lock lock(archive->mutex);
  zip_stat_t facts;
  TFLQ_ENSURE(size > 0 && zip_stat_index(archive->zip.get(), index, 0, &facts) == 0,
              "the file is empty");
  const bool stored = facts.comp_method == ZIP_CM_STORE;
  if (!stored && size > limits.archive_bytes) {
    return OverLimit("it unpacks to ", size, " bytes; raise " TFLQ_OPTION(limit) " archive-bytes ",
                     "from ", limits.archive_bytes, ", or save it without compression");
  }
  // Threads inflate small members side by side, without the lock.
  const bool inflates = facts.comp_method == ZIP_CM_DEFLATE &&
                        facts.encryption_method == ZIP_EM_NONE &&
                        std::max(facts.size, facts.comp_size) <= kResidentBytes;
  TFLQ_ASSIGN_OR_RETURN(
      BytesPtr content,
      stored     ? Archive::InPlace(archive, index, size)
      : inflates ? archive->Read(index, static_cast<int64_t>(facts.comp_size), ZIP_FL_COMPRESSED)
                 : archive->Read(index, size));
  lock.unlock();
  TFLQ_ASSIGN_OR_RETURN(content, inflates ? InflateInMemory(*content, size) : content);
  TFLQ_RETURN_IF_ERROR(CheckCrc(*content, facts.crc));
  return content;
}

absl::StatusOr<std::vector<ZipMember>> ListZip(BytesPtr file) {
  const std::shared_ptr<ZipMember::Archive> archive(new ZipMember::Archive{{{std::move(file)}}});
  TFLQ_ENSURE(archive->zip, "not a zip archive, or one that is damaged or cut off");
  std::vector<ZipMember> members;
  for (zip_stat_t facts; zip_stat_index(archive->zip.get(), members.size(), 0, &facts) == 0;) {
    TFLQ_ENSURE(facts.size <= INT64_MAX, "the archive's directory is damaged");
    members.push_back({archive, members.size(), facts.name, static_cast<int64_t>(facts.size)});
  }
  return members;
}

absl::Status WriteZip(const std::string& path, const NamedMembers& members) {
  TFLQ_ASSIGN_OR_RETURN(const auto file, PendingFile::Create(path));
  if (members.empty()) {
    // libzip would write nothing at all, but readers need the record that ends the directory.
    TFLQ_RETURN_IF_ERROR(file->Write(std::array<uint8_t, 22>{'P', 'K', 5, 6}));
  } else if (file->is_direct()) {
    // libzip goes back to fill in each member's header, which a pipe does not allow.
    TFLQ_ASSIGN_OR_RETURN(const BytesPtr draft, PackAlignedZip(members, 1));
    TFLQ_RETURN_IF_ERROR(ForEachChunk(*draft, [&](auto chunk) { return file->Write(chunk); }));
  } else {
    TFLQ_RETURN_IF_ERROR(
        WriteMembers(file->stream(), members, 1, [&](int error) { return file->Error(error); }));
  }
  return file->Publish();
}

absl::StatusOr<BytesPtr> PackAlignedZip(const NamedMembers& members, int alignment) {
  const auto write_error = [](int error) {
    return Invalid("a temporary file cannot be written: ", std::generic_category().message(error));
  };
  TFLQ_ASSIGN_OR_RETURN(const FilePtr draft, CreateNamelessFile());
  TFLQ_RETURN_IF_ERROR(WriteMembers(draft.get(), members, alignment, write_error));
  return WrittenBytes(draft);
}

}  // namespace tflq::data_io
