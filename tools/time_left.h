#ifndef TFLQ_TOOLS_TIME_LEFT_H_
#define TFLQ_TOOLS_TIME_LEFT_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace tflq::cli {

// Estimates how long the current stage will still take, from its pace so far. Which stages follow
// depends on what this one finds, so there is no estimate for the whole run.
class TimeLeft {
 public:
  using Clock = std::chrono::steady_clock;

  // Returns whether a stage began: another one, or the same one anew.
  bool Update(std::string_view stage, int64_t done, int64_t total, Clock::time_point now);
  // "12 s left", "3 min left" or "1 h 20 min left". Empty until the pace is known.
  std::string Text() const;

 private:
  std::string stage_;
  int64_t total_ = 0;
  int64_t first_done_ = 0;
  int64_t done_ = 0;
  Clock::time_point start_;
  Clock::time_point now_;
};

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_TIME_LEFT_H_
