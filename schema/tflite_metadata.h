#ifndef TFLQ_SCHEMA_TFLITE_METADATA_H_
#define TFLQ_SCHEMA_TFLITE_METADATA_H_

#include <string>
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

// What else TFLITE_METADATA says. The lists follow the inputs and outputs of subgraph 0.
struct MetadataNotes {
  std::string author;
  // In Hz; 0 where none is stated.
  std::vector<int64_t> sample_rates;
  // The member of the appended archive that names the output's classes, or empty. Of several
  // languages, the first.
  std::vector<std::string> class_files;
};

// Fails if the entry is damaged.
absl::StatusOr<MetadataNotes> ReadMetadataNotes(const Model& model);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_TFLITE_METADATA_H_
