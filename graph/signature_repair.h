#ifndef TFLQ_GRAPH_SIGNATURE_REPAIR_H_
#define TFLQ_GRAPH_SIGNATURE_REPAIR_H_

#include <string>
#include <vector>

#include "graph/model.h"

// Tools that cut or renumber a graph often leave its signatures behind, and LiteRT never checks
// them. Everything in tflq goes by signatures, so it works on repaired ones, and puts the file's
// own names and ends back into its result.

namespace tflq {

struct SignatureRepair {
  // As the file has them.
  Signature stated;
  size_t subgraph_outputs = 0;
  // Whole sentences.
  std::vector<std::string> warnings;
};

// Afterwards each signature names all inputs of its subgraph, and only inputs and outputs. A stray
// name goes to the unnamed end that it evidently means. Failing that, a tensor with a value becomes
// a further output, and any other name is set aside. The model need not be valid.
std::vector<SignatureRepair> RepairSignatures(Model& model);

// For a model that was made from the repaired one, just before it is written.
void RestoreSignatures(const std::vector<SignatureRepair>& repairs, Model& model);

}  // namespace tflq

#endif  // TFLQ_GRAPH_SIGNATURE_REPAIR_H_
