#ifndef TFLQ_BASE_SYSTEM_FILES_H_
#define TFLQ_BASE_SYSTEM_FILES_H_

#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>

// What stdio lacks, or spells differently on each system. Paths are UTF-8. As in the C library, a
// failure gives null, nothing, false or -1, and leaves its reason in errno.

namespace tflq::sys {

enum class Access {
  kRead,
  kReadWithoutWaiting,  // does not wait for the writer of a pipe
  kOverwrite,
  kCreate,  // fails with EEXIST if the path is taken
};

// Streams are binary, and other programs that this one starts do not get them.
std::FILE* OpenStream(const std::string& path, Access access);
// Writes to a copy of an open descriptor.
std::FILE* OpenDescriptor(int descriptor);
// A file for writing and reading in the temporary folder, which goes away when it is closed.
std::FILE* OpenNamelessFile();

struct FileFacts {
  bool is_regular = false;
  int64_t size = 0;
  unsigned permissions = 0;
};

std::optional<FileFacts> FactsOf(std::FILE* file);
std::optional<FileFacts> FactsOf(const std::string& path);

// Reads up to out.size() bytes, and returns their number. Any thread may call it at any time, but
// the stream's own position is undefined afterwards.
int64_t ReadAt(std::FILE* file, int64_t offset, std::span<uint8_t> out);
// fseek and ftell, also beyond 2 GB.
int Seek(std::FILE* file, int64_t offset, int whence);
int64_t Tell(std::FILE* file);

// Whether this process may write to the file, or make files in the folder.
bool MayWrite(const std::string& path);
// Does nothing on a file system without permissions.
void SetPermissions(std::FILE* file, unsigned permissions);
// Replaces `to` in one step, if it exists.
bool Rename(const std::string& from, const std::string& to);
bool Remove(const std::string& path);

// Makes a folder in the temporary one that only this user can enter, and returns its path.
std::optional<std::string> MakePrivateFolder();
// The environment variable that names the temporary folder, for messages.
extern const char kTemporaryFolderVariable[];

}  // namespace tflq::sys

#endif  // TFLQ_BASE_SYSTEM_FILES_H_
