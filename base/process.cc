#include "base/process.h"

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <thread>

#include "base/file.h"
#include "base/system/files.h"
#include "base/system/paths.h"
#include "base/system/processes.h"

namespace tflq {
namespace {

// How soon the end of a program, or a wish to cancel, is noticed.
constexpr std::chrono::milliseconds kPollInterval(10);

absl::StatusOr<sys::Ending> AwaitExit(sys::Child child, const Job& job, std::string_view stage) {
  while (true) {
    std::optional<sys::Ending> ending;
    const std::error_code error = sys::Poll(child, ending);
    TFLQ_ENSURE(!error, "its end cannot be awaited: ", error.message());
    if (ending) return *ending;
    if (absl::Status wanted = job.Report(stage, 0, 1); !wanted.ok()) {
      sys::Kill(child);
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
  std::optional<std::string> path = sys::MakePrivateFolder();
  TFLQ_ENSURE(path, "no temporary folder can be made; check ", sys::kTemporaryFolderVariable, ": ",
              std::generic_category().message(errno));
  return TemporaryFolder(*std::move(path));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code error;
  if (!path_.empty()) std::filesystem::remove_all(sys::ToPath(path_), error);
}

absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& arguments, const Job& job,
                                         std::string_view stage) {
  TFLQ_ASSIGN_OR_RETURN(const TemporaryFolder folder, TemporaryFolder::Create());
  const std::string output = folder.Path("output");
  const std::string errors = folder.Path("errors");
  // Unlike pipes, files cannot fill up and block the program.
  sys::Child child = 0;
  const std::error_code error = sys::Spawn(arguments, output, errors, child);
  TFLQ_ENSURE(!error, "it cannot be run: ", error.message());
  TFLQ_ASSIGN_OR_RETURN(const sys::Ending ending, AwaitExit(child, job, stage));
  ProgramResult result = {.exit_status = ending.exit_status, .signal = ending.signal};
  TFLQ_ASSIGN_OR_RETURN(result.standard_output, CapturedText(output));
  TFLQ_ASSIGN_OR_RETURN(result.standard_error, CapturedText(errors));
  return result;
}

}  // namespace tflq
