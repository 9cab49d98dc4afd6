#ifndef TFLQ_DATA_NPZ_WRITER_H_
#define TFLQ_DATA_NPZ_WRITER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/job.h"
#include "calibration/sample_source.h"
#include "graph/query.h"

namespace tflq {

// Writes an .npz file with one array for each name, whose first axis is the sample. Samples go to
// disk as they come. The same samples give the same bytes, in whatever order they are put.
//
// Where the samples of a name differ in shape, each becomes an array of its own, "NAME/INDEX".
class NpzWriter {
 public:
  static absl::StatusOr<std::unique_ptr<NpzWriter>> Create(const std::string& path,
                                                           std::vector<std::string> names,
                                                           int64_t samples);
  virtual ~NpzWriter() = default;

  // May be called from several threads, once for each sample and name.
  virtual absl::Status Put(int64_t sample, size_t name, DType type, std::span<const int32_t> shape,
                           std::span<const uint8_t> bytes) = 0;
  // The file appears, whole, only when this succeeds.
  virtual absl::Status Finish() = 0;
};

// Saves the samples as they are fed, under the entry's input names.
absl::Status DumpSamples(const SampleSource& samples, const Entry& entry, const std::string& path,
                         const Job& job = {});

}  // namespace tflq

#endif  // TFLQ_DATA_NPZ_WRITER_H_
