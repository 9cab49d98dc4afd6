#ifndef TFLQ_VERIFICATION_PARTS_H_
#define TFLQ_VERIFICATION_PARTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "graph/query.h"
#include "runtime/kernel.h"

namespace tflq {

// An output that joins unlike things, such as boxes and scores, can look healthy as a whole while
// one scale has wiped out a part. So the parts are judged by themselves.
struct OutputParts {
  // The tensors that were joined. Fewer than two: the output is of one piece.
  std::vector<std::string> names;
  // For each element of the output at its declared shape: an index into `names`, or -1 for padding
  // and constants.
  std::vector<int32_t> part_of;
};

// Follows an output back through copies and elementwise operators to the tensors that were joined.
OutputParts FindParts(const Model& model, int32_t subgraph, int32_t output,
                      const RuntimeOptions& options);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_PARTS_H_
