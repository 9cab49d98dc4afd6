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

absl::StatusOr<std::unique_ptr<Conversation>> Conversation::Start(std::span<const uint8_t> program,
                                                                  Job job, std::string stage) {
  TFLQ_ASSIGN_OR_RETURN(TemporaryFolder folder, TemporaryFolder::Create());
  // Windows needs the ending, and other systems ignore it.
  const std::string path = folder.Path("tflq-child.exe");
  TFLQ_ASSIGN_OR_RETURN(const std::unique_ptr<PendingFile> file, PendingFile::Create(path));
  sys::SetPermissions(file->stream(), 0700);
  TFLQ_RETURN_IF_ERROR(file->Write(program));
  TFLQ_RETURN_IF_ERROR(file->Publish());
  std::unique_ptr<Conversation> made(
      new Conversation(std::move(folder), std::move(job), std::move(stage)));
  sys::Child child = 0;
  sys::Channel channel = 0;
  const std::error_code error = sys::Spawn({path}, made->folder_.Path("output"),
                                           made->folder_.Path("errors"), child, &channel);
  TFLQ_ENSURE(!error, "no child process can be started: ", error.message(), ". Check that ",
              sys::kTemporaryFolderVariable, " names a folder from which programs may run");
  made->child_ = child;
  made->channel_ = channel;
  return made;
}

Conversation::~Conversation() {
  if (channel_) sys::Close(*channel_);
  if (child_) sys::Kill(*child_);
}

void Conversation::Send(std::span<const uint8_t> bytes) const {
  for (int64_t sent = 0; !bytes.empty() && (sent = sys::Send(*channel_, bytes)) >= 0;)
    bytes = bytes.subspan(sent);
}

absl::Status Conversation::Receive(std::span<uint8_t> bytes) {
  // Shorter waits would make a progress bar flicker between stages.
  const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (!bytes.empty()) {
    const int64_t received = sys::Receive(*channel_, bytes);
    if (received < 0) {
      TFLQ_ENSURE(child_, "its process has ended");
      const sys::Child child = *std::exchange(child_, std::nullopt);
      TFLQ_ASSIGN_OR_RETURN(const sys::Ending ending, AwaitExit(child, job_, stage_));
      // Ctrl-C ends the child too, which is no fault of its own.
      TFLQ_RETURN_IF_ERROR(job_.Report(stage_, 0, 1));
      if (ending.signal != 0) return Invalid("its process crashed with signal ", ending.signal);
      return Invalid("its process ended with status ", ending.exit_status);
    }
    if (received == 0 && std::chrono::steady_clock::now() > patience)
      TFLQ_RETURN_IF_ERROR(job_.Report(stage_, 0, 1));
    bytes = bytes.subspan(received);
  }
  return absl::OkStatus();
}

std::string Conversation::Log() const { return CapturedText(folder_.Path("errors")).value_or(""); }

}  // namespace tflq
