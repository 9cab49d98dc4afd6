#ifndef TFLQ_TOOLS_TERMINAL_H_
#define TFLQ_TOOLS_TERMINAL_H_

#include <chrono>
#include <cstdint>
#include <string_view>

#include "tools/time_left.h"

namespace tflq::cli {

// One line on standard error, after the program's name, with control characters made harmless.
void Complain(std::string_view message);

// Draws on standard error, and only if that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted);

  void Update(std::string_view stage, int64_t done, int64_t total);
  void Clear();

 private:
  bool enabled_;
  bool drawn_ = false;
  TimeLeft time_left_;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_TERMINAL_H_
