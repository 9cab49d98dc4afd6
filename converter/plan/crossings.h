#ifndef TFLQ_CONVERTER_PLAN_CROSSINGS_H_
#define TFLQ_CONVERTER_PLAN_CROSSINGS_H_

#include <map>
#include <vector>

#include "runtime/kernel.h"

// Where values cross from one subgraph to another, or from one sample to the next.

namespace tflq {

// An input or output of a called subgraph.
struct CalleeEnd {
  int32_t subgraph = 0;
  bool is_output = false;
  int32_t position = 0;
};

// Operands of a call that hold the same value at some time, and so must be stored alike.
struct Crossing {
  int32_t input = -1;
  int32_t output = -1;
  std::vector<CalleeEnd> ends;
};

std::vector<Crossing> CrossingsOf(const Model& model, const Node& call, const OpDef& def);

// Numbers the variables, and gives each node that reads or writes one its number. If any handle
// cannot be traced to its origin, all nodes get the same number.
std::map<NodeId, int32_t> FindVariables(const Model& model, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_CROSSINGS_H_
