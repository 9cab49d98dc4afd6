#ifndef TFLQ_DATA_PACKED_FILES_H_
#define TFLQ_DATA_PACKED_FILES_H_

#include "base/status.h"
#include "calibration/model_card.h"
#include "graph/query.h"

namespace tflq {

// Reads the metadata and the zip archive after the model. The classes are those of the output with
// this name, or without a name of the first that has any. Fails if one of the files is damaged.
absl::StatusOr<ModelCard> ReadModelCard(const Model& model, const Entry& entry,
                                        const std::string& output = "");

}  // namespace tflq

#endif  // TFLQ_DATA_PACKED_FILES_H_
