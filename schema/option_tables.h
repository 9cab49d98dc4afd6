#ifndef TFLQ_SCHEMA_OPTION_TABLES_H_
#define TFLQ_SCHEMA_OPTION_TABLES_H_

#include "base/status.h"
#include "graph/attributes.h"
#include "schema/wire.h"

// Operator options are copied field by field through the schema's reflection data.

namespace tflq {

// A member of one of an operator's two option unions.
struct OptionTag {
  bool second_union = false;
  uint8_t value = 0;
};

// The table must have been verified. A table or field that the schema lacks is an error.
absl::StatusOr<Attributes> ReadOptions(OptionTag tag, const void* table, Copier& copier);

struct WrittenOptions {
  OptionTag tag;
  flatbuffers::Offset<void> table;
};

absl::StatusOr<WrittenOptions> WriteOptionTable(const Attributes& options,
                                                flatbuffers::FlatBufferBuilder& builder);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_OPTION_TABLES_H_
