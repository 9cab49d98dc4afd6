#ifndef TFLQ_VERIFICATION_PAGE_PAGE_H_
#define TFLQ_VERIFICATION_PAGE_PAGE_H_

#include <string>

#include "verification/report.h"

namespace tflq {

// What report.js reads: the JSON report with histograms added, `operators` cut down to the
// exceptional ones, and names fit to show. It is safe inside a script element.
std::string PageData(const Report& report);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_PAGE_PAGE_H_
