#ifndef TFLQ_CONVERTER_TRANSFORMER_FILE_REGIONS_H_
#define TFLQ_CONVERTER_TRANSFORMER_FILE_REGIONS_H_

#include "runtime/kernel.h"

namespace tflq {

// The user's file, with its operators in the regions that they become a part of. `normalized` is
// what normalization made of it.
Model WithTransformerRegions(const Model& original, Model normalized,
                             const RuntimeOptions& runtime);

// Whether RegionKindName gives this for one of those kinds.
bool IsRegionKindName(std::string_view name);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_FILE_REGIONS_H_
