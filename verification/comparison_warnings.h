#ifndef TFLQ_VERIFICATION_COMPARISON_WARNINGS_H_
#define TFLQ_VERIFICATION_COMPARISON_WARNINGS_H_

#include <string>
#include <vector>

#include "verification/comparison.h"

namespace tflq {

// What in a comparison the user should look into, each with its remedy.
std::vector<std::string> ComparisonWarnings(const Comparison& comparison);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_COMPARISON_WARNINGS_H_
