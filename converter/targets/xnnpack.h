#ifndef TFLQ_CONVERTER_TARGETS_XNNPACK_H_
#define TFLQ_CONVERTER_TARGETS_XNNPACK_H_

#include <string>

#include "graph/model.h"

// What XNNPACK takes in LiteRT 2.3.0. A node that it leaves out runs in a slower kernel, and splits
// the graph. The table comes from probing the delegate, and tests/oracle/test_delegation.py holds
// both it and these functions against the delegate.

namespace tflq {

// Why XNNPACK leaves out a float or quantized node, or "".
std::string XnnpackObstacle(const Subgraph& graph, const Node& node);
inline bool XnnpackTakes(const Subgraph& graph, const Node& node) {
  return XnnpackObstacle(graph, node).empty();
}
// Whether it would take the node in float.
bool XnnpackTakesInFloat(const Subgraph& graph, const Node& node);

// Two of its limits in int8: a LEAKY_RELU's slope and the step of an ADD's term, in steps of the
// output.
float XnnpackLeastSlope();
float XnnpackLeastTermStep();

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_XNNPACK_H_
