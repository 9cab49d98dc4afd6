#include "base/system/processes.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "base/system/windows/win32.h"

namespace tflq::sys {
namespace {

std::error_code LastError() { return {static_cast<int>(GetLastError()), std::system_category()}; }

// A program gets one line, and splits it again. Backslashes are special there only before a quote.
std::wstring Quoted(const std::wstring& argument) {
  if (!argument.empty() && argument.find_first_of(L" \t\n\"") == argument.npos) return argument;
  std::wstring quoted = L"\"";
  size_t backslashes = 0;
  for (const wchar_t c : argument) {
    if (c == L'"') quoted.append(backslashes + 1, L'\\');
    backslashes = c == L'\\' ? backslashes + 1 : 0;
    quoted += c;
  }
  return quoted.append(backslashes, L'\\') + L'"';
}

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

OwnedHandle OpenForChild(const std::wstring& path, DWORD access, DWORD disposition) {
  SECURITY_ATTRIBUTES inherited = {sizeof(inherited), nullptr, TRUE};
  HANDLE handle =
      CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                  &inherited, disposition, 0, nullptr);
  return OwnedHandle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

}  // namespace

int ProcessId() { return static_cast<int>(GetCurrentProcessId()); }

std::optional<std::string> EnvironmentVariable(const char* name) {
  const std::wstring wide_name = Widen(name);
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), 0);
  if (value.empty()) return std::nullopt;
  value.resize(
      GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size())));
  return Narrow(value);
}

int ProcessorCount() { return std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }

void ReturnFreedMemory() {}

std::error_code Spawn(const std::vector<std::string>& arguments, const std::string& output,
                      const std::string& errors, Child& child, Channel* channel) {
  std::wstring line;
  for (const std::string& argument : arguments) {
    line += (line.empty() ? L"" : L" ") + Quoted(Widen(argument));
  }
  // Only a named pipe goes both ways. It has one instance, which is opened at once.
  static std::atomic<int> pipes = 0;
  const std::wstring name =
      L"\\\\.\\pipe\\tflq-" + std::to_wstring(ProcessId()) + L"-" + std::to_wstring(pipes++);
  OwnedHandle pipe;
  if (channel != nullptr) {
    HANDLE made = CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE,
                                   PIPE_REJECT_REMOTE_CLIENTS, 1, 1 << 20, 1 << 20, 0, nullptr);
    if (made == INVALID_HANDLE_VALUE) return LastError();
    pipe.reset(made);
  }
  const OwnedHandle input_file =
      pipe ? OpenForChild(name, GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING)
           : OpenForChild(L"NUL", GENERIC_READ, OPEN_EXISTING);
  if (!input_file) return LastError();
  const OwnedHandle output_file = OpenForChild(Widen(output), GENERIC_WRITE, CREATE_ALWAYS);
  if (!output_file) return LastError();
  const OwnedHandle error_file = OpenForChild(Widen(errors), GENERIC_WRITE, CREATE_ALWAYS);
  if (!error_file) return LastError();

  STARTUPINFOW start = {};
  start.cb = sizeof(start);
  start.dwFlags = STARTF_USESTDHANDLES;
  start.hStdInput = input_file.get();
  start.hStdOutput = output_file.get();
  start.hStdError = error_file.get();
  PROCESS_INFORMATION process = {};
  if (!CreateProcessW(nullptr, line.data(), nullptr, nullptr, /*bInheritHandles=*/TRUE, 0, nullptr,
                      nullptr, &start, &process)) {
    return LastError();
  }
  CloseHandle(process.hThread);
  if (channel != nullptr) *channel = reinterpret_cast<Channel>(pipe.release());
  child = reinterpret_cast<Child>(process.hProcess);
  return {};
}

std::error_code Poll(Child child, std::optional<Ending>& ending) {
  const auto handle = reinterpret_cast<HANDLE>(child);
  const DWORD state = WaitForSingleObject(handle, 0);
  if (state == WAIT_TIMEOUT) return {};
  const OwnedHandle ended(handle);
  DWORD status = 0;
  if (state != WAIT_OBJECT_0 || !GetExitCodeProcess(handle, &status)) return LastError();
  ending = {.exit_status = static_cast<int>(status)};
  return {};
}

void Kill(Child child) {
  const OwnedHandle process(reinterpret_cast<HANDLE>(child));
  if (TerminateProcess(process.get(), 1)) WaitForSingleObject(process.get(), INFINITE);
}

int64_t Send(Channel channel, std::span<const uint8_t> bytes) {
  DWORD sent = 0;
  const auto size = static_cast<DWORD>(std::min<size_t>(bytes.size(), 1 << 20));
  return WriteFile(reinterpret_cast<HANDLE>(channel), bytes.data(), size, &sent, nullptr)
             ? int64_t{sent}
             : -1;
}

int64_t Receive(Channel channel, std::span<uint8_t> bytes) {
  const auto pipe = reinterpret_cast<HANDLE>(channel);
  DWORD size = 0;
  if (!PeekNamedPipe(pipe, nullptr, 0, nullptr, &size, nullptr)) return -1;
  if (size == 0) {
    Sleep(1);
    return 0;
  }
  const auto wanted = static_cast<DWORD>(std::min<size_t>(bytes.size(), size));
  return ReadFile(pipe, bytes.data(), wanted, &size, nullptr) ? int64_t{size} : -1;
}

void Close(Channel channel) { CloseHandle(reinterpret_cast<HANDLE>(channel)); }

}  // namespace tflq::sys
