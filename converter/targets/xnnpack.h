#ifndef TFLQ_CONVERTER_TARGETS_XNNPACK_H_
#define TFLQ_CONVERTER_TARGETS_XNNPACK_H_

#include "graph/model.h"

namespace tflq {

// Whether XNNPACK in LiteRT 2.3.0 takes a float or quantized node. Those that it leaves out run in
// slower kernels, and each one splits the graph. tests/oracle/test_delegation.py holds this against
// the delegate.
bool XnnpackTakes(const Subgraph& graph, const Node& node);
// Whether it would take the node in float.
bool XnnpackTakesInFloat(const Subgraph& graph, const Node& node);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_XNNPACK_H_
