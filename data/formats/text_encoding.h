#ifndef TFLQ_DATA_FORMATS_TEXT_ENCODING_H_
#define TFLQ_DATA_FORMATS_TEXT_ENCODING_H_

#include "data/byte_source.h"

namespace tflq::data_io {

// A text file without its byte-order mark, transcoded if it is UTF-16.
absl::StatusOr<BytesPtr> AsUtf8(BytesPtr file);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_TEXT_ENCODING_H_
