#include "verification/litert/litert_process.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/system/paths.h"
#include "verification/litert/protocol.h"

namespace tflq {
namespace {

// Carrying the program along lets it work wherever tflq does: as one static file, in a wheel, or
// inside another project's build.
constexpr uint8_t kHostProgram[] = {
#include "litert_host.inc"
};

template <typename T>
std::span<const uint8_t> BytesOf(const T* values, size_t count) {
  return {reinterpret_cast<const uint8_t*>(values), count * sizeof(T)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<LiteRtProcess>> LiteRtProcess::Start(const LiteRtLibrary& library,
                                                                    const Job& job) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(sys::ToPath(library.path), error);
  TFLQ_ENSURE(std::filesystem::is_regular_file(path, error),
              "there is no such file. The package ai-edge-litert has a libLiteRt in its folder");
  TFLQ_ASSIGN_OR_RETURN(auto child, Conversation::Start(kHostProgram, job, "waiting for LiteRT"));
  std::unique_ptr<LiteRtProcess> process(new LiteRtProcess(std::move(child)));
  process->Send(litert_protocol::kOpen);
  process->Send(sys::PathText(path));
  process->Send(sys::PathText(path.parent_path()));
  process->Send(library.gpu ? 1 : 0);
  TFLQ_RETURN_IF_ERROR(process->AwaitAnswer());
  return process;
}

absl::Status LiteRtProcess::Load(std::span<const Bytes> pieces) {
  int64_t size = 0;
  for (const Bytes& piece : pieces) size += std::ssize(piece);
  Send(litert_protocol::kLoad);
  Send(size);
  for (const Bytes& piece : pieces) child_->Send(piece.span());
  TFLQ_RETURN_IF_ERROR(AwaitAnswer());
  TFLQ_ASSIGN_OR_RETURN(const int64_t all, ReceiveNumber());
  all_on_gpu_ = all != 0;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Array>> LiteRtProcess::Run(const Entry& entry,
                                                      std::span<const TensorView> inputs) {
  Send(litert_protocol::kRun);
  Send(entry.key);
  Send(std::ssize(inputs));
  for (size_t i = 0; i < inputs.size(); ++i) {
    Send(entry.inputs[i].name);
    Send(BytesOf(inputs[i].shape.data(), inputs[i].shape.size()));
    Send(BytesOf(inputs[i].As<uint8_t>(), inputs[i].bytes()));
  }
  Send(std::ssize(entry.outputs));
  for (const NamedTensor& output : entry.outputs) Send(output.name);
  TFLQ_RETURN_IF_ERROR(AwaitAnswer());
  std::vector<Array> outputs(entry.outputs.size());
  for (Array& output : outputs) {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> shape, ReceiveBytes());
    output.shape.resize(shape.size() / sizeof(int32_t));
    std::ranges::copy(shape, reinterpret_cast<uint8_t*>(output.shape.data()));
    TFLQ_ASSIGN_OR_RETURN(output.bytes, ReceiveBytes());
  }
  return outputs;
}

absl::StatusOr<double> LiteRtProcess::Seconds() {
  Send(litert_protocol::kTime);
  TFLQ_RETURN_IF_ERROR(AwaitAnswer());
  TFLQ_ASSIGN_OR_RETURN(const int64_t nanoseconds, ReceiveNumber());
  return static_cast<double>(nanoseconds) * 1e-9;
}

absl::Status LiteRtProcess::ResetState() {
  Send(litert_protocol::kReset);
  return AwaitAnswer();
}

void LiteRtProcess::Send(int64_t number) { child_->Send(BytesOf(&number, 1)); }

void LiteRtProcess::Send(std::span<const uint8_t> bytes) {
  Send(std::ssize(bytes));
  child_->Send(bytes);
}

void LiteRtProcess::Send(std::string_view text) { Send(BytesOf(text.data(), text.size())); }

absl::StatusOr<int64_t> LiteRtProcess::ReceiveNumber() {
  int64_t number = 0;
  TFLQ_RETURN_IF_ERROR(
      Explained(child_->Receive({reinterpret_cast<uint8_t*>(&number), sizeof(number)})));
  return number;
}

absl::StatusOr<std::vector<uint8_t>> LiteRtProcess::ReceiveBytes() {
  TFLQ_ASSIGN_OR_RETURN(const int64_t size, ReceiveNumber());
  std::vector<uint8_t> bytes(size);
  TFLQ_RETURN_IF_ERROR(Explained(child_->Receive(bytes)));
  return bytes;
}

absl::Status LiteRtProcess::AwaitAnswer() {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<uint8_t> error, ReceiveBytes());
  return error.empty() ? absl::OkStatus()
                       : Explained(Invalid(std::string(error.begin(), error.end())));
}

// The first error in the log is the cause, and those after it pass it on. An abort may leave only a
// line without a level.
absl::Status LiteRtProcess::Explained(const absl::Status& status) {
  if (status.ok() || absl::IsCancelled(status)) return status;
  failed_ = true;
  constexpr size_t kLongestQuote = 300;
  const std::vector<std::string> lines =
      absl::StrSplit(child_->Log(), absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  auto cause = std::ranges::find_if(
      lines, [](const std::string& line) { return line.starts_with("ERROR"); });
  if (cause == lines.end() && !lines.empty() && !lines.back().starts_with("INFO") &&
      !lines.back().starts_with("WARNING"))
    --cause;
  if (cause == lines.end()) return status;
  return Invalid(std::string(status.message()), "; it said \"", cause->substr(0, kLongestQuote),
                 "\"");
}

}  // namespace tflq
