#ifndef TFLQ_CONVERTER_NARROW_LOWER_LOOKUPS_H_
#define TFLQ_CONVERTER_NARROW_LOWER_LOOKUPS_H_

#include "converter/core/request.h"
#include "runtime/kernel.h"

namespace tflq {

// GATHER takes only int8 tables with one scale. Where activations stay float, this makes it an
// EMBEDDING_LOOKUP if its table is large and is to have under 8 bits, or is also the weights of a
// layer. Returns how many it changed.
int64_t LowerLookups(Model& model, const Request& request, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_NARROW_LOWER_LOOKUPS_H_
