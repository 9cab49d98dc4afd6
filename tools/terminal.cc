#include "tools/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <string>

namespace tflq::cli {
namespace {

constexpr int kGraceSeconds = 2;
constexpr int kBarWidth = 24;
constexpr std::chrono::milliseconds kRedrawInterval{100};

std::atomic<int> caught_signal = 0;

void OnSignal(int number) {
  ExitIfInterrupted();
  caught_signal = number;
  std::signal(SIGALRM, OnSignal);
  alarm(kGraceSeconds);
}

}  // namespace

void Complain(std::string_view message) {
  std::string line(message);
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  std::fflush(stdout);
  std::fprintf(stderr, "quantize_model: %s\n", line.c_str());
}

void CatchInterrupts() {
  for (int number : {SIGINT, SIGTERM}) {
    // A background job was told to ignore Ctrl-C, and goes on doing so.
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

ProgressBar::ProgressBar(bool wanted) : enabled_(wanted && isatty(STDERR_FILENO)) {}

void ProgressBar::Update(std::string_view stage, int64_t done, int64_t total) {
  if (!enabled_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + kRedrawInterval;
  drawn_ = true;
  std::string bar(total > 0 ? std::clamp<int64_t>(done, 0, total) * kBarWidth / total : 0, '#');
  bar.resize(kBarWidth, '.');
  std::fprintf(stderr, "\r[%s] %.30s %lld/%lld\x1b[K", bar.c_str(), std::string(stage).c_str(),
               static_cast<long long>(done), static_cast<long long>(total));
}

void ProgressBar::Clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace tflq::cli
