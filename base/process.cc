#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/file.h"

namespace tflq {
namespace {

// How soon the end of a program, or a wish to cancel, is noticed.
constexpr std::chrono::milliseconds kPollInterval(10);

absl::Status ProcessError(std::string_view what, int error) {
  return Invalid(what, ": ", std::generic_category().message(error));
}

// Its output goes to files, which unlike pipes cannot fill up and block it.
absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& arguments, const std::string& output,
                            const std::string& errors) {
  std::vector<char*> pointers;
  for (const std::string& argument : arguments) {
    pointers.push_back(const_cast<char*>(argument.c_str()));
  }
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &files, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return ProcessError("it cannot be run", error);
  return child;
}

absl::StatusOr<int> AwaitExit(pid_t child, const Job& job, std::string_view stage) {
  while (true) {
    int status = 0;
    const pid_t ended = waitpid(child, &status, WNOHANG);
    if (ended < 0 && errno != EINTR) return ProcessError("its end cannot be awaited", errno);
    if (ended == child) return status;
    if (absl::Status wanted = job.Report(stage, 0, 1); !wanted.ok()) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return wanted;
    }
    std::this_thread::sleep_for(kPollInterval);
  }
}

absl::StatusOr<std::string> CapturedText(const std::string& path) {
  TFLQ_ASSIGN_OR_RETURN(const Bytes bytes, ReadFile(path));
  return std::string(bytes.span().begin(), bytes.span().end());
}

}  // namespace

absl::StatusOr<TemporaryFolder> TemporaryFolder::Create() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "tflq-XXXXXX";
  if (error || mkdtemp(path.data()) == nullptr) {
    return ProcessError("no temporary folder can be made; check TMPDIR",
                        error ? error.value() : errno);
  }
  return TemporaryFolder(std::move(path));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code error;
  if (!path_.empty()) std::filesystem::remove_all(path_, error);
}

absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& arguments, const Job& job,
                                         std::string_view stage) {
  TFLQ_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
  const std::string output = folder.Path("output");
  const std::string errors = folder.Path("errors");
  TFLQ_ASSIGN_OR_RETURN(const pid_t child, Spawn(arguments, output, errors));
  TFLQ_ASSIGN_OR_RETURN(const int status, AwaitExit(child, job, stage));
  ProgramResult result = {.exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                          .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0};
  TFLQ_ASSIGN_OR_RETURN(result.standard_output, CapturedText(output));
  TFLQ_ASSIGN_OR_RETURN(result.standard_error, CapturedText(errors));
  return result;
}

}  // namespace tflq
