#include "api/debugging.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "base/system/processes.h"
#include "graph/print.h"

namespace tflq {

void AddDebugging(ConverterOptions& options) {
  options.check_rewrites = sys::EnvironmentVariable("TFLQ_CHECK_REWRITES").has_value();
  const std::optional<std::string> folder = sys::EnvironmentVariable("TFLQ_DUMP_GRAPHS");
  if (!folder) return;
  options.after_pass = [folder = *folder, count = 0](std::string_view pass,
                                                     const Model& model) mutable {
    const std::string name = absl::StrReplaceAll(Piece(pass), {{" ", "_"}});
    return WriteFileAtomically(absl::StrFormat("%s/%02d_%s.txt", folder, ++count, name),
                               PrintModel(model));
  };
}

}  // namespace tflq
