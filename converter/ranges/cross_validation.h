#ifndef TFLQ_CONVERTER_RANGES_CROSS_VALIDATION_H_
#define TFLQ_CONVERTER_RANGES_CROSS_VALIDATION_H_

#include <set>
#include <span>

#include "converter/ranges/ranges.h"

namespace tflq {

// The tensors whose range should not be clipped. The method picks a range on each half of the
// samples, which then rounds and clips the values of the other half. It loses where the
// whole range gives a clearly smaller squared error, both ways round.
std::set<TensorId> FindLosingRanges(const RangeOptions& options, const Ranges& ranges,
                                    std::span<const Statistics> halves);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RANGES_CROSS_VALIDATION_H_
