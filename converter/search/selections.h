#ifndef TFLQ_CONVERTER_SEARCH_SELECTIONS_H_
#define TFLQ_CONVERTER_SEARCH_SELECTIONS_H_

#include <set>
#include <vector>

#include "converter/plan/crossings.h"
#include "converter/ranges/ranges.h"

// An operator such as non-maximum suppression reorders its results when two near-equal scores swap
// places, so the error after it says little about quantization. Its inputs are judged instead.

namespace tflq {

struct Selections {
  std::vector<NodeId> nodes;
  // The tensors that depend on them.
  std::set<TensorId> downstream;
};

// In the entries of a float model.
Selections FindSelections(const Model& model, const RuntimeOptions& runtime);

// Makes their computed inputs further outputs, in the float model or in a candidate of it.
Model WithSelectionInputs(Model model, const Model& reference, const Selections& selections);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SEARCH_SELECTIONS_H_
