#ifndef TFLQ_VERIFICATION_JSON_VALUES_H_
#define TFLQ_VERIFICATION_JSON_VALUES_H_

#include <nlohmann/json.hpp>
#include <string>

#include "verification/report.h"

// What the JSON documents have in common. Only their own source files include this.

namespace tflq {

using Json = nlohmann::ordered_json;

// With the fewest digits that give the same float again.
Json FloatJson(float value);
// {"min", "max"}, or null for an empty range.
Json RangeJson(Range range);
Json FileJson(const ModelFileFacts& file);
// The number of operators at each precision.
Json CensusJson(const Census& census);

// ASCII whatever the names hold; bytes that are not UTF-8 become U+FFFD. A negative indent gives
// one line.
std::string JsonText(const Json& document, int indent = 2);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_JSON_VALUES_H_
