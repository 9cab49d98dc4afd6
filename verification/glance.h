#ifndef TFLQ_VERIFICATION_GLANCE_H_
#define TFLQ_VERIFICATION_GLANCE_H_

#include <string>
#include <utility>
#include <vector>

#include "verification/report.h"

// What a reader wants to know first. The summary and the HTML page both start with it.

namespace tflq {

// "OK", "PASSED 2 gates" or "FAILED: output 'y' has only 3.1 dB", with the number of warnings.
std::string VerdictLine(const Report& report);

// Size, speed, accuracy in the terms of each output's kind, and the next step: a label and a text
// for each.
std::vector<std::pair<std::string, std::string>> RowsAtAGlance(const Report& report);

// Those, and as many notes as fit 24 lines of 100 columns. It does not hold the warnings.
std::string RenderGlance(const Report& report);

// The rows of a table of what --mode auto has tried.
std::vector<std::string> CandidateLines(const Report& report);
// "1.2 MiB -> 312.4 KiB (3.93x smaller)"
std::string SizeText(const Report& report);
// "top-1 agreement 98.5%", for an output that has an agreement.
std::string AgreementText(const OutputComparison& output);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_GLANCE_H_
