#ifndef TFLQ_API_LITERT_H_
#define TFLQ_API_LITERT_H_

#include <functional>

#include "api/reporting.h"

// What --litert does. Models are timed on the first sample of the feeds, or on zeros without any.

namespace tflq::api {

// Runs the reference once, so that a library which is of no use shows before any long work. Does
// nothing without the option.
absl::Status CheckLiteRt(const Model& reference, const Blob& file, std::span<const Feed> feeds,
                         const Options& options, const RunSettings& settings);

// The time of one inference of a finished model that stands for `reference`.
absl::StatusOr<double> SecondsInLiteRt(const Model& reference, const Model& finished,
                                       std::span<const Feed> feeds, const Options& options,
                                       const RunSettings& settings);

// Hands `compare` the trial with models that run in LiteRT, and the settings that those need. Then
// it times the reference and the candidate. If LiteRT fails on the candidate, that goes into the
// record and is no error, since a conversion's result must not be lost.
absl::StatusOr<LiteRtRecord> TryInLiteRt(
    const Trial& trial, const Options& options, const RunSettings& settings,
    const std::function<absl::Status(const Trial&, const RunSettings&)>& compare);

// Adds a note with the times in `findings.litert`, or a failed gate.
void JudgeLiteRtRecord(tflq::Report& findings);

}  // namespace tflq::api

#endif  // TFLQ_API_LITERT_H_
