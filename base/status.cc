#include "base/status.h"

namespace tflq {

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok() || absl::IsCancelled(status)) return status;
  return {status.code(), absl::StrCat(Piece(context), ": ", status.message())};
}

}  // namespace tflq
