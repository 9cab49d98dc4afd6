#ifndef TFLQ_BASE_RANGE_H_
#define TFLQ_BASE_RANGE_H_

#include <algorithm>
#include <limits>

namespace tflq {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A closed interval of real values. The default one is empty.
struct Range {
  float lo = kInfinity;
  float hi = -kInfinity;

  bool empty() const { return !(lo <= hi); }
  float width() const { return empty() ? 0 : hi - lo; }
  float magnitude() const { return empty() ? 0 : std::max(-lo, hi); }
  float Clamp(float value) const { return std::min(std::max(value, lo), hi); }
  friend bool operator==(const Range&, const Range&) = default;
};

inline constexpr Range kAllReals = {-kInfinity, kInfinity};

inline Range Hull(Range a, Range b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }
inline Range WithZero(Range range) { return Hull(range, {0, 0}); }

// What is left of `range` once its values are clamped to `window`.
inline Range ClampTo(Range range, Range window) {
  return range.empty() ? range : Range{window.Clamp(range.lo), window.Clamp(range.hi)};
}

}  // namespace tflq

#endif  // TFLQ_BASE_RANGE_H_
