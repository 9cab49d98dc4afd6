#include "tools/time_left.h"

#include <cmath>

namespace tflq::cli {

bool TimeLeft::Update(std::string_view stage, int64_t done, int64_t total, Clock::time_point now) {
  const bool begins = stage != stage_ || total != total_ || done < done_;
  if (begins) {
    stage_ = stage;
    total_ = total;
    first_done_ = done;
    start_ = now;
  }
  done_ = done;
  now_ = now;
  return begins;
}

std::string TimeLeft::Text() const {
  // Threads take their first samples all at once, so an earlier estimate would be far too low.
  constexpr double kLeastSecondsSeen = 1;
  // The first steps can be the longest by far, as a language model's table is among its layers.
  constexpr int64_t kFirstPart = 20;
  constexpr double kEnoughSecondsSeen = 15;
  const double seen = std::chrono::duration<double>(now_ - start_).count();
  if (seen < kLeastSecondsSeen || done_ == first_done_ || done_ >= total_) return "";
  if (seen < kEnoughSecondsSeen && done_ - first_done_ < total_ / kFirstPart) return "";
  const auto seconds = static_cast<int64_t>(std::ceil(seen * static_cast<double>(total_ - done_) /
                                                      static_cast<double>(done_ - first_done_)));
  if (seconds < 100) return std::to_string(seconds) + " s left";
  const int64_t minutes = (seconds + 30) / 60;
  return (minutes < 60 ? "" : std::to_string(minutes / 60) + " h ") + std::to_string(minutes % 60) +
         " min left";
}

}  // namespace tflq::cli
