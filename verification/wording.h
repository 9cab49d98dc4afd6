#ifndef TFLQ_VERIFICATION_WORDING_H_
#define TFLQ_VERIFICATION_WORDING_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "base/range.h"

// How reports write numbers and names.

namespace tflq {

std::string Fixed(double value, int decimals);
// With four significant digits.
std::string Brief(double value);
std::string Decibels(double value);    // "21.3 dB"
std::string Percentage(double value);  // "98.5%"; "100%" and "0%" only where exact
std::string ByteCount(int64_t bytes);  // "312.4 KiB"
std::string RangeText(Range range);    // "-1 to 0.9922"
// "1 sample", "2 samples".
std::string Counted(int64_t count, std::string_view noun);
// In single quotes. A long name loses its middle, since names differ at either end.
std::string Quoted(std::string_view name);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_WORDING_H_
