#ifndef TFLQ_BASE_PROCESS_H_
#define TFLQ_BASE_PROCESS_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/job.h"

namespace tflq {

// A new folder that only this user can enter. It is removed with all that it holds.
class TemporaryFolder {
 public:
  static absl::StatusOr<TemporaryFolder> Create();
  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ~TemporaryFolder();

  std::string Path(std::string_view name) const { return Cat(path_, "/", name); }

 private:
  explicit TemporaryFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

struct ProgramResult {
  int exit_status = 0;
  // The signal that ended it, or 0.
  int signal = 0;
  std::string standard_output;
  std::string standard_error;
};

// Runs a program without a shell and without input, and waits for it. A name without a slash is
// looked up in PATH. If the job is cancelled meanwhile, the program is killed.
absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& arguments, const Job& job,
                                         std::string_view stage);

}  // namespace tflq

#endif  // TFLQ_BASE_PROCESS_H_
