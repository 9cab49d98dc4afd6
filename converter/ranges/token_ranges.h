#ifndef TFLQ_CONVERTER_RANGES_TOKEN_RANGES_H_
#define TFLQ_CONVERTER_RANGES_TOKEN_RANGES_H_

#include "converter/ranges/ranges.h"

namespace tflq {

// Changes the ranges that the rewritten parts of a transformer depend on. Some must have room for
// rounding errors that calibration in float never sees, and some must be equal, so that most values
// pass an operator without being rounded again.
void AdjustTransformerRanges(const Subgraph& graph, const GraphStatistics& statistics, bool wide,
                             GraphRanges& ranges);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RANGES_TOKEN_RANGES_H_
