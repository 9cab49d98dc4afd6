#include "api/debugging.h"

#include <cstdlib>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "graph/print.h"

namespace tflq {

void AddDebugging(ConverterOptions& options) {
  options.check_rewrites = std::getenv("TFLQ_CHECK_REWRITES") != nullptr;
  const char* folder = std::getenv("TFLQ_DUMP_GRAPHS");
  if (folder == nullptr) return;
  options.after_pass = [folder = std::string(folder), count = 0](std::string_view pass,
                                                                 const Model& model) mutable {
    const std::string name = absl::StrReplaceAll(Piece(pass), {{" ", "_"}});
    return WriteFileAtomically(absl::StrFormat("%s/%02d_%s.txt", folder, ++count, name),
                               PrintModel(model));
  };
}

}  // namespace tflq
