#ifndef TFLQ_API_LIFTING_H_
#define TFLQ_API_LIFTING_H_

#include "api/opened_model.h"
#include "api/reporting.h"

// With --lift-normalization, all samples are normalized as the firmware will do it. The converter
// gets the model without that step. The reference keeps it, behind its inverse, so verification
// also checks the constants.

namespace tflq::api {

absl::Status LiftIfAsked(const Options& options, const RunSettings& settings, OpenedModel& opened,
                         std::initializer_list<Feeds*> data);

// --fold-normalization goes the other way, by the same means: the model gets the step that the
// caller did, and the samples become the real values of bytes.
absl::Status FoldIfAsked(const Options& options, const RunSettings& settings, OpenedModel& opened,
                         std::initializer_list<Feeds*> data, tflq::Report& findings);

// Makes the reference and the data fit a model that may have had its normalization lifted.
absl::Status FeedAsLifted(const Model& lifted, Model& reference,
                          std::initializer_list<Feeds*> data);

// A recipe decides the inputs' type only during the conversion.
absl::Status CheckLiftedAreIntegers(const Model& written);

// Adds a failed gate for each integer input whose one scale ruins the result, where lifting its
// normalization would cure that. It is only a warning where the user's own gates judge accuracy.
absl::Status JudgeInputScales(const Trial& trial, bool only_warn, const RunSettings& settings,
                              tflq::Report& findings);

}  // namespace tflq::api

#endif  // TFLQ_API_LIFTING_H_
