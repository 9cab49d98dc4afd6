#ifndef TFLQ_SCHEMA_ARCHIVE_H_
#define TFLQ_SCHEMA_ARCHIVE_H_

#include "base/status.h"
#include "graph/model.h"

namespace tflq {

// The zip archive at the end of a file, if there is one at or after `from`.
absl::StatusOr<AppendedArchive> FindArchive(const Bytes& file, size_t from);

// The archive's bytes as they must be at `position` in a file.
absl::StatusOr<Bytes> MoveArchive(const AppendedArchive& archive, uint64_t position);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_ARCHIVE_H_
