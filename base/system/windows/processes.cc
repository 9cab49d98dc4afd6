#include "base/system/processes.h"

#include <algorithm>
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
                      const std::string& errors, Child& child) {
  std::wstring line;
  for (const std::string& argument : arguments) {
    line += (line.empty() ? L"" : L" ") + Quoted(Widen(argument));
  }
  const OwnedHandle input_file = OpenForChild(L"NUL", GENERIC_READ, OPEN_EXISTING);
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

}  // namespace tflq::sys
