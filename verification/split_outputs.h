#ifndef TFLQ_VERIFICATION_SPLIT_OUTPUTS_H_
#define TFLQ_VERIFICATION_SPLIT_OUTPUTS_H_

#include <span>
#include <string>
#include <vector>

#include "graph/query.h"

namespace tflq {

// An output that was cut along one axis. Its parts are outputs in its place, in their order.
struct SplitOutput {
  // Entry::key, and the name that the output had there.
  std::string signature;
  std::string name;
  int32_t axis = 0;
  // The parts' extents along that axis.
  std::vector<int32_t> extents;

  std::string PartName(size_t part) const { return Cat(name, "_", part); }
};

// The model's metadata keeps them, so that the file alone says how it is read.
void StoreSplitOutputs(std::span<const SplitOutput> outputs, Model& model);
bool HasSplitOutputs(const Model& model);

// Puts other outputs in the place of a run of an entry's outputs.
void ReplaceOutputs(const Entry& entry, std::span<const NamedTensor> old,
                    std::span<const NamedTensor> others, Model& model);

// The model with the outputs that it had before, joined in float.
Model WithJoinedOutputs(Model model);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_SPLIT_OUTPUTS_H_
