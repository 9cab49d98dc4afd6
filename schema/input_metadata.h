#ifndef TFLQ_SCHEMA_INPUT_METADATA_H_
#define TFLQ_SCHEMA_INPUT_METADATA_H_

#include <vector>

#include "base/status.h"
#include "graph/model.h"

namespace tflq {

// An input takes (value - mean) / std. Each list has one entry, or one for each channel. Both are
// empty where the metadata says nothing.
struct InputNormalization {
  std::vector<float> mean;
  std::vector<float> std;
};

// One entry for each input of subgraph 0, from the model's TFLITE_METADATA. Fails if that entry is
// damaged, or holds a value that is not finite or a deviation of zero.
absl::StatusOr<std::vector<InputNormalization>> ReadInputNormalization(const Model& model);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_INPUT_METADATA_H_
