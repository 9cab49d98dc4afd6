#pragma once
#include <cstdlib>
inline double Tune(const char* n, double d) {
  const char* v = getenv(n);
  return v ? atof(v) : d;
}
