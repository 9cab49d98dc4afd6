#ifndef TFLQ_DATA_IMAGE_FEED_H_
#define TFLQ_DATA_IMAGE_FEED_H_

#include "data/image/image.h"
#include "data/input_spec.h"

namespace tflq::data_io {

// Fails if no image could be fed to this input.
absl::Status CheckTakesImages(const InputSpec& input);

// Converts, resizes and normalizes an image into the input's values. A fixed batch is filled with
// copies. A flat input takes images that have its number of values.
absl::Status FeedImage(Image image, const InputSpec& input, const DataOptions& options, Array& out);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_IMAGE_FEED_H_
