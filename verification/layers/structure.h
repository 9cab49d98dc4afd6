#ifndef TFLQ_VERIFICATION_LAYERS_STRUCTURE_H_
#define TFLQ_VERIFICATION_LAYERS_STRUCTURE_H_

#include <cstdint>
#include <vector>

#include "graph/model.h"

namespace tflq {

// Finds counterparts that names did not give, as in models from different converters: where just
// one operator of the reference does the same thing to the same tensors, their outputs match.
void MatchStructure(const Subgraph& reference, const Subgraph& candidate,
                    std::vector<int32_t>& counterpart);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LAYERS_STRUCTURE_H_
