#ifndef TFLQ_SCHEMA_MODEL_FILE_H_
#define TFLQ_SCHEMA_MODEL_FILE_H_

#include <vector>

#include "base/bytes.h"
#include "base/limits.h"
#include "base/status.h"
#include "graph/signature_repair.h"

namespace tflq {

// Verifies the FlatBuffer, then every index, shape and buffer length. Constants point into `file`.
// Signatures that do not fit their subgraphs are repaired, and `repairs` tells how.
absl::StatusOr<Model> ReadModel(const Bytes& file, const Limits& limits = {},
                                std::vector<SignatureRepair>* repairs = nullptr);

struct WriteOptions {
  // Past this size, constants go after the FlatBuffer, which cannot address more than 2 GB.
  int64_t inline_limit = (int64_t{2} << 30) - (64 << 20);
};

// The file as pieces to be written one after another, so that large constants are not copied.
// Constants with equal bytes are stored once.
absl::StatusOr<std::vector<Bytes>> WriteModel(const Model& model, const WriteOptions& options = {});
Bytes Join(const std::vector<Bytes>& pieces);

// The scalar fields of a custom operator's options, where those are a FlexBuffer map.
absl::StatusOr<Attributes> ReadFlexOptions(const Bytes& custom_options);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_MODEL_FILE_H_
