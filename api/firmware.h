#ifndef TFLQ_API_FIRMWARE_H_
#define TFLQ_API_FIRMWARE_H_

#include "api/bridge.h"
#include "converter/targets/target.h"
#include "verification/report.h"

// The notes and C sources that a firmware build needs beside the model.

namespace tflq::api {

void AddTarget(const TargetReport& target, tflq::Report& findings);

// Tells the caller of its duty to reset the LSTMs that were fused on request, or that none was.
void NoteFusedLstms(const Model& given, const Model& written, tflq::Report& findings);

// Adds the C array and the golden vectors, where they are asked for. `written` is report.output.
absl::Status AddCSources(const Model& written, std::span<const Feed> feeds, const Options& options,
                         const RuntimeOptions& runtime, Report& report);

}  // namespace tflq::api

#endif  // TFLQ_API_FIRMWARE_H_
