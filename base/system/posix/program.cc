#include "base/system/program.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace tflq::sys {
namespace {

std::atomic<int> caught_signal = 0;

void OnSignal(int number) {
  // A terminal that closes can send SIGHUP twice, and each write to a closed pipe raises SIGPIPE.
  // Neither means that the user insists.
  if (Interrupted() && (number == SIGHUP || number == SIGPIPE)) return;
  ExitIfInterrupted();
  caught_signal = number;
  std::signal(SIGALRM, OnSignal);
  alarm(kGraceSeconds);
}

}  // namespace

std::vector<std::string> Arguments(int argc, char** argv) { return {argv, argv + argc}; }

void CatchInterrupts() {
  for (int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    // A background job was told to ignore Ctrl-C, or by nohup a hangup, and goes on doing so.
    if (std::signal(number, OnSignal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  // A file size limit is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool Interrupted() { return caught_signal != 0; }

void ExitIfInterrupted() {
  if (!Interrupted()) return;
  std::signal(caught_signal, SIG_DFL);
  std::raise(caught_signal);
}

void ExitOnLostMapping(std::string_view message, int status) {
  static std::string_view text;
  static int exit_status;
  text = message;
  exit_status = status;
  std::signal(SIGBUS, [](int) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    _exit(exit_status);
  });
}

bool IsTerminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool WriteText(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace tflq::sys
