#ifndef TFLQ_BASE_FILE_H_
#define TFLQ_BASE_FILE_H_

#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/status.h"

namespace tflq {

// From this size on, bytes are better kept in a file, whose pages the system can drop and read
// again.
inline constexpr int64_t kMappedBytes = int64_t{256} << 20;

// Reads a file or a pipe to its end. Under kMappedBytes the bytes are a copy, because a mapped file
// that another program shortens kills its reader with SIGBUS. Errors name the path.
absl::StatusOr<Bytes> ReadFile(const std::string& path);

// The pieces, one after another, as a mapping of a nameless temporary file. Nothing where the
// temporary folder has no room; the caller then keeps them in memory.
std::optional<Bytes> SpillToDisk(std::span<const Bytes> pieces);

// A file that appears whole or not at all. It is written under a hidden name beside its path, and
// Publish renames it. An earlier file stays whole until then, and passes on its permissions;
// symbolic links are followed. A device or a pipe cannot be replaced, so it is written directly.
class PendingFile {
 public:
  static absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::string& path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  // Removes the file unless it was published.
  ~PendingFile();

  bool is_direct() const { return hidden_path_.empty(); }
  // For libraries that write through stdio. It can seek unless is_direct().
  std::FILE* stream() const { return stream_; }
  // The status for an errno that writing to stream() met.
  absl::Status Error(int number) const;

  absl::Status Write(std::span<const uint8_t> bytes);
  // Ends the writing. A full disk shows here at the latest.
  absl::Status Close();
  // Closes the file if it is still open, and puts it in place.
  absl::Status Publish();

 private:
  explicit PendingFile(std::string path) : path_(std::move(path)) {}
  // Returns an errno, or 0.
  int Open();

  std::string path_;
  // Where path_ leads.
  std::string target_;
  std::string hidden_path_;
  std::FILE* stream_ = nullptr;
};

// Writes the pieces one after another through a PendingFile.
absl::Status WriteFileAtomically(const std::string& path, std::span<const Bytes> pieces);
absl::Status WriteFileAtomically(const std::string& path, std::string_view content);

}  // namespace tflq

#endif  // TFLQ_BASE_FILE_H_
