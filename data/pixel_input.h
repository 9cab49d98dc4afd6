#ifndef TFLQ_DATA_PIXEL_INPUT_H_
#define TFLQ_DATA_PIXEL_INPUT_H_

#include "calibration/pixel_input.h"
#include "data/open.h"

namespace tflq {

// For an entry whose only input is an image, and whose normalization is known. The error for any
// other says what kind of input it has.
absl::StatusOr<PixelInput> DescribePixelInput(const Model& model, const Entry& entry,
                                              const DataOptions& options, DataNotes& notes);

}  // namespace tflq

#endif  // TFLQ_DATA_PIXEL_INPUT_H_
