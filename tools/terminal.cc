#include "tools/terminal.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include "base/system/program.h"

namespace tflq::cli {
namespace {

constexpr int kBarWidth = 16;
constexpr std::chrono::milliseconds kRedrawInterval{100};

}  // namespace

void Complain(std::string_view message) {
  std::string line(message);
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  sys::WriteText(stderr, "quantize_model: " + line + "\n");
}

ProgressBar::ProgressBar(bool wanted) : enabled_(wanted && sys::IsTerminal(stderr)) {}

void ProgressBar::Update(std::string_view stage, int64_t done, int64_t total) {
  if (!enabled_) return;
  const auto now = std::chrono::steady_clock::now();
  // A new stage may not report again for a long time, so it is drawn at once.
  if (!time_left_.Update(stage, done, total, now) && now < next_draw_) return;
  next_draw_ = now + kRedrawInterval;
  drawn_ = true;
  std::string bar(total > 0 ? std::clamp<int64_t>(done, 0, total) * kBarWidth / total : 0, '#');
  bar.resize(kBarWidth, '.');
  const std::string left = time_left_.Text();
  std::fprintf(stderr, "\r[%s] %.24s %lld/%lld%s%s\x1b[K", bar.c_str(), std::string(stage).c_str(),
               static_cast<long long>(done), static_cast<long long>(total),
               left.empty() ? "" : ", ", left.c_str());
}

void ProgressBar::Clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace tflq::cli
