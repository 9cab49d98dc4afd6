#ifndef TFLQ_DATA_PROSE_H_
#define TFLQ_DATA_PROSE_H_

#include "data/reader.h"

// Text in a human language, which no model takes before it has been tokenized.

namespace tflq::data_io {

// Whether a file that gave no samples as a table is mostly words, and the model may be one for
// text.
bool HoldsProse(const std::string& path, const Request& request);

// What to run in order to turn texts into samples for these inputs.
std::string AdviceOnText(std::span<const InputSpec> inputs);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_PROSE_H_
