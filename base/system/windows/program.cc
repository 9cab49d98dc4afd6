#include "base/system/program.h"

#include <atomic>

#include "base/system/windows/win32.h"
// Needs windows.h before it.
#include <shellapi.h>

namespace tflq::sys {
namespace {

std::atomic<bool> interrupted = false;

// Windows calls this on a new thread, so it can wait for the work to stop.
BOOL WINAPI OnConsoleEvent(DWORD) {
  if (!interrupted.exchange(true)) Sleep(kGraceSeconds * 1000);
  ExitIfInterrupted();
  return TRUE;
}

}  // namespace

// Those of main have already been through the user's code page.
std::vector<std::string> Arguments(int, char**) {
  int count = 0;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 0; i < count; ++i) arguments.push_back(Narrow(wide[i]));
  LocalFree(wide);
  return arguments;
}

void TuneHeap() {}

void CatchInterrupts() { SetConsoleCtrlHandler(OnConsoleEvent, TRUE); }

bool Interrupted() { return interrupted; }

void ExitIfInterrupted() {
  if (Interrupted()) TerminateProcess(GetCurrentProcess(), CONTROL_C_EXIT);
}

// Windows lets no program shorten a file that is mapped.
void ExitOnLostMapping(std::string_view, int) {}

bool IsTerminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(HandleOf(stream), &mode) &&
         SetConsoleMode(HandleOf(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

bool WriteText(std::FILE* stream, std::string_view text) {
  DWORD unused = 0;
  if (GetConsoleMode(HandleOf(stream), &unused)) {
    const std::wstring wide = Widen(text);
    return WriteConsoleW(HandleOf(stream), wide.data(), static_cast<DWORD>(wide.size()), &unused,
                         nullptr);
  }
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace tflq::sys
