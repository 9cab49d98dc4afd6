#include "converter/ranges/headroom.h"

#include <algorithm>
#include <cmath>

namespace tflq {

Range WithHeadroom(Range observed, const TensorStatistics& seen, double values) {
  constexpr double kSquaredSteps = 12 * 255 * 255;
  const double width = WithZero(observed).width();
  if (values < 2 || !(width > 0) || !(seen.peaks[0].magnitude > 0)) return observed;
  const double relative_gap = 1 - seen.peaks[1].magnitude / seen.peaks[0].magnitude;
  const double relative_excess = (1 / (2 * std::log(values + 2)) + relative_gap) / 2;
  const auto extended = [&](float end) {
    const double excess = relative_excess * std::abs(end);
    const double room = excess * std::log(std::max(kSquaredSteps * excess / (values * width), 1.0));
    return end + static_cast<float>(std::copysign(std::min<double>(room, std::abs(end)), end));
  };
  return {observed.lo < 0 ? extended(observed.lo) : observed.lo,
          observed.hi > 0 ? extended(observed.hi) : observed.hi};
}

}  // namespace tflq
