// MinGW's functions that round halves away from zero also round the largest value under one half to
// 1, so kernels would differ from the runtimes'. The linker takes these in their place.
#ifdef __MINGW32__

#include <cmath>

namespace {

template <typename Real>
Real RoundHalfAway(Real value) {
  const Real whole = std::trunc(value);
  return std::abs(value - whole) >= Real{0.5} ? whole + std::copysign(Real{1}, value) : whole;
}

}  // namespace

extern "C" {
float roundf(float value) { return RoundHalfAway(value); }
double round(double value) { return RoundHalfAway(value); }
long lroundf(float value) { return static_cast<long>(RoundHalfAway(value)); }
long lround(double value) { return static_cast<long>(RoundHalfAway(value)); }
long long llroundf(float value) { return static_cast<long long>(RoundHalfAway(value)); }
long long llround(double value) { return static_cast<long long>(RoundHalfAway(value)); }
}

#endif  // __MINGW32__
