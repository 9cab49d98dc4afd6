#ifndef TFLQ_API_OUTPUT_FILE_H_
#define TFLQ_API_OUTPUT_FILE_H_

#include <functional>

#include "api/bridge.h"
#include "schema/litertlm.h"
#include "verification/report.h"

namespace tflq::api {

// The container with new contents. A large one is put together on disk, and mapped.
absl::StatusOr<Bytes> WithSections(const Bytes& container, const SectionContents& contents);

// The file that a quantized model goes into: one of its own, or the .litertlm that it came from.
class OutputFile {
 public:
  using Converter = std::function<absl::StatusOr<Report>(const Blob&, const Options&)>;

  // Unless --member is given, this converts the container's models that are not linked, such as a
  // vision encoder. No data reaches them, so they get 8-bit weights and keep float activations.
  static absl::StatusOr<OutputFile> For(const Blob& input, const Options& options,
                                        const Converter& convert, tflq::Report& findings);

  // At most so many are not the model's.
  int64_t other_bytes() const { return other_bytes_; }
  absl::StatusOr<Bytes> With(Model model) const;

 private:
  // Empty for a plain model.
  Bytes container_;
  // The places of the linked sections, by the roles that Unlink gives.
  std::map<std::string, size_t> linked_;
  SectionContents others_;
  int64_t other_bytes_ = 0;
};

}  // namespace tflq::api

#endif  // TFLQ_API_OUTPUT_FILE_H_
