#ifndef TFLQ_DATA_READER_H_
#define TFLQ_DATA_READER_H_

#include "data/input_spec.h"
#include "data/names.h"
#include "data/open.h"

// What the readers of the different kinds of file share.

namespace tflq::data_io {

// That one path may give.
inline constexpr int64_t kMostSamples = int64_t{1} << 24;

// What the samples are wanted for.
struct Request {
  std::vector<InputSpec> inputs;
  DataOptions options;
  // Opens a sample file, which may lie in an archive.
  FileOpener open = OpenFile;
  // Whether opening an image looks at its depth. A folder does that for only a few of its files.
  bool probes_images = true;
};
using RequestPtr = std::shared_ptr<const Request>;

RequestPtr ForOneInput(const Request& request, size_t input);

DataNotes NotesOnPixels(std::string kind, const InputSpec& input);
// For pixels that go through FeedImage.
DataNotes NotesOnImages(std::string kind, const InputSpec& input, const DataOptions& options);
DataNotes NotesOnStoredValues(std::string kind, const DataOptions& options);

struct Opened {
  SourcePtr samples;
  DataNotes notes;
  // For a listing: the place in it of each sample's file.
  std::vector<int64_t> file_places = {};
};

// Puts together sources for one input each, which must have equally many samples. Beside clips that
// were cut into windows, a source may instead have one sample for each clip.
absl::StatusOr<Opened> SideBySide(std::vector<Opened> columns, const Request& request);

// Applies the input's mean and std to float32 values.
absl::Status Normalize(const InputSpec& input, Array& array);

// Converts values of any type to those that the input takes, and normalizes and checks them.
absl::Status FeedValues(DType type, std::span<const uint8_t> values, const Shape& shape,
                        const InputSpec& input, Array& out);

using SampleNamer = std::function<std::string(int64_t index)>;
using SampleReader = std::function<absl::Status(int64_t index, Sample&)>;
SourcePtr MakeSource(int64_t size, SampleNamer name, SampleReader read, bool only_copies = false);

inline std::string SampleName(const std::string& path, int64_t index, int64_t size) {
  return size == 1 ? path : Cat(path, "[", index, "]");
}
// The samples in one file, for a model with one input. `context` follows their names in errors.
using FeedSample = std::function<absl::Status(int64_t index, Array&)>;
SourcePtr SamplesOfFile(int64_t size, const std::string& path, FeedSample feed,
                        const std::string& context = "", bool only_copies = false);

// Tells images, sound and .npy arrays by their first bytes. Anything else is kOther.
FileKind KindOfContent(const absl::StatusOr<BytesPtr>& file);

// Errors name the path.
absl::StatusOr<Opened> OpenSampleFile(const std::string& path, const RequestPtr& request);

// These leave it to OpenSampleFile to name the path, except when a sample is read.
absl::StatusOr<Opened> OpenImageSample(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenNpySamples(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenNamedArrays(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenRawSamples(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenSoundSample(const std::string& path, const RequestPtr& request);
absl::StatusOr<Opened> OpenCsvSamples(const std::string& path, const RequestPtr& request);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_READER_H_
