#ifndef TFLQ_GRAPH_PRINT_H_
#define TFLQ_GRAPH_PRINT_H_

#include <string>

#include "graph/model.h"

namespace tflq {

// A listing for people who work on tflq, with one line for each node. Its form may change.
std::string PrintModel(const Model& model);

}  // namespace tflq

#endif  // TFLQ_GRAPH_PRINT_H_
