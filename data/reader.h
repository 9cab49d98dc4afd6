#ifndef TFLQ_DATA_READER_H_
#define TFLQ_DATA_READER_H_

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "calibration/sample_source.h"
#include "data/input_spec.h"

// What the readers of the different kinds of file share.

namespace tflq::data_io {

// What the samples are wanted for.
struct Request {
  std::vector<InputSpec> inputs;
  DataOptions options;
  // Every sample will be read, so a checksum can be verified along the way.
  bool reads_all = false;
};
using RequestPtr = std::shared_ptr<const Request>;

RequestPtr ForOneInput(const Request& request, size_t input);

// What a reader has to tell the user. No list holds a text twice.
struct Notes {
  std::vector<std::string> kinds;
  std::vector<std::string> normalizations;
  std::vector<std::string> warnings;
  std::set<int64_t> sample_rates;
  bool normalized = false;
  int64_t inputs_per_row = 1;

  void Merge(const Notes& other);
};

Notes NotesOnPixels(std::string kind, const InputSpec& input);
Notes NotesOnStoredValues(std::string kind, const DataOptions& options);

struct Opened {
  SourcePtr samples;
  Notes notes;
};

// Puts together sources for one input each, which must have equally many samples.
absl::StatusOr<Opened> SideBySide(std::vector<Opened> columns, const Request& request);

// Applies the input's mean and std to float32 values.
absl::Status Normalize(const InputSpec& input, Array& array);

enum class FileKind { kOther, kImage, kNpy, kNpz, kRaw, kWav, kTable, kText, kUnsupportedMedia };
// By the extension, in any case.
FileKind KindOfFile(std::string_view name);
// Whether a folder or a list can hold such a file as a sample.
bool IsSampleFile(std::string_view name);

// Errors name the path.
absl::StatusOr<Opened> OpenSampleFile(const std::string& path, const RequestPtr& request);

// These leave it to OpenSampleFile to name the path, except when a sample is read.
absl::StatusOr<Opened> OpenImageSample(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenNpySamples(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenNpzSamples(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenRawSamples(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenWavSample(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenCsvSamples(const std::string& path, const RequestPtr& request);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_READER_H_
