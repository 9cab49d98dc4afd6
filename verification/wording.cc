#include "verification/wording.h"

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "graph/names.h"

namespace tflq {

std::string Fixed(double value, int decimals) { return absl::StrFormat("%.*f", decimals, value); }

std::string Brief(double value) { return absl::StrFormat("%.4g", value == 0 ? 0.0 : value); }

std::string Decibels(double value) { return Fixed(value, 1) + " dB"; }

std::string Percentage(double value) {
  if (value == 0 || value == 100) return Brief(value) + "%";
  if (value < 0.05) return "<0.1%";
  return value >= 99.95 ? ">99.9%" : Fixed(value, 1) + "%";
}

std::string ByteCount(int64_t bytes) {
  if (bytes < 1024) return Counted(bytes, "byte");
  if (bytes < 1024 * 1024) return Fixed(bytes / 1024.0, 1) + " KiB";
  return Fixed(bytes / (1024.0 * 1024), 2) + " MiB";
}

std::string RangeText(Range range) {
  return range.empty() ? "no values" : Cat(Brief(range.lo), " to ", Brief(range.hi));
}

std::string Counted(int64_t count, std::string_view noun) {
  return Cat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Quoted(std::string_view name) { return Cat("'", ShortName(name), "'"); }

}  // namespace tflq
