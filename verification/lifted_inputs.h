#ifndef TFLQ_VERIFICATION_LIFTED_INPUTS_H_
#define TFLQ_VERIFICATION_LIFTED_INPUTS_H_

#include <span>
#include <string>
#include <vector>

#include "graph/query.h"

namespace tflq {

// An input that takes (x - mean) / std, since that step was lifted out of the model.
struct LiftedInput {
  // Entry::key, and a position among that entry's inputs.
  std::string signature;
  size_t position = 0;
  // Of the mean and the deviation, with the input's rank. It has the input's extents on some
  // neighbouring axes, and 1 on the others.
  Shape shape;
  std::vector<float> mean;
  std::vector<float> std;
  // A camera's bytes are these values as the input stores them, so no caller computes them.
  bool takes_bytes = false;

  // Element i of an input with this shape belongs to the channel i / RunLength % mean.size().
  int64_t RunLength(const Shape& input) const;
  void Normalize(Array& values) const;
};

// The model's metadata keeps them, so that the file alone says how it is fed. Records that do not
// fit the entry's inputs are not read.
void StoreLiftedInputs(std::span<const LiftedInput> inputs, Model& model);
std::vector<LiftedInput> LiftedInputsOf(const Model& model, const Entry& entry);

// "takes (x - mean) / std, with mean [0, 1] and std [2, 3] along axis 1"
std::string DescribeLifted(const LiftedInput& input);

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_LIFTED_INPUTS_H_
