#ifndef TFLQ_BASE_PROCESS_H_
#define TFLQ_BASE_PROCESS_H_

#include <memory>
#include <optional>
#include <span>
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

// A child process that answers requests on a channel in the place of its input. It is killed when
// this object ends.
class Conversation {
 public:
  // `program` is the content of an executable file. `job` is told of `stage` during long waits.
  static absl::StatusOr<std::unique_ptr<Conversation>> Start(std::span<const uint8_t> program,
                                                             Job job, std::string stage);
  ~Conversation();

  // If the child has ended, the next Receive says so.
  void Send(std::span<const uint8_t> bytes) const;
  // Fills `bytes`. The error says how the child ended, or that the job was cancelled.
  absl::Status Receive(std::span<uint8_t> bytes);
  // What it has written to its standard error so far.
  std::string Log() const;

 private:
  Conversation(TemporaryFolder folder, Job job, std::string stage)
      : folder_(std::move(folder)), job_(std::move(job)), stage_(std::move(stage)) {}

  TemporaryFolder folder_;
  Job job_;
  std::string stage_;
  // Empty unless they are running, and open.
  std::optional<intptr_t> child_;
  std::optional<intptr_t> channel_;
};

}  // namespace tflq

#endif  // TFLQ_BASE_PROCESS_H_
