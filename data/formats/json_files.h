#ifndef TFLQ_DATA_FORMATS_JSON_FILES_H_
#define TFLQ_DATA_FORMATS_JSON_FILES_H_

#include "data/formats/npy.h"
#include "data/formats/table.h"

namespace tflq::data_io {

// The tensors of a .safetensors file, which begins with a directory in JSON.
absl::StatusOr<std::vector<NamedArray>> ListSafetensors(const BytesPtr& file);

// A JSON list or map as the rows of a table. A map's keys become the first column, and the keys of
// a list's objects become a header.
absl::StatusOr<std::vector<Cells>> ReadJsonRows(BytesPtr file);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_FORMATS_JSON_FILES_H_
