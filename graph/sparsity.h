#ifndef TFLQ_GRAPH_SPARSITY_H_
#define TFLQ_GRAPH_SPARSITY_H_

#include <functional>

#include "base/status.h"
#include "graph/model.h"

namespace tflq {

// Checks the description against the dense shape, and gives the number of values it stores.
absl::StatusOr<int64_t> CountStoredValues(const Sparsity& sparsity, const Shape& shape);

// Calls visit(stored index, dense index) for each stored value. CountStoredValues must have passed.
void ForEachStoredValue(const Sparsity& sparsity, const Shape& shape,
                        const std::function<void(int64_t, int64_t)>& visit);

}  // namespace tflq

#endif  // TFLQ_GRAPH_SPARSITY_H_
