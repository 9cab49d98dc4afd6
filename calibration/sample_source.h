#ifndef TFLQ_CALIBRATION_SAMPLE_SOURCE_H_
#define TFLQ_CALIBRATION_SAMPLE_SOURCE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "graph/types.h"

namespace tflq {

// One array for each input of an entry, in the order of Entry::inputs. Float and quantized inputs
// get float32, and the others their own type.
using Sample = std::vector<Array>;

// Samples that are read when they are needed, from any thread and any number of times.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual int64_t size() const = 0;
  // Reuses the memory that `sample` has. Errors name the sample.
  virtual absl::Status Read(int64_t index, Sample& sample) const = 0;
  // For messages: "cats/17.jpg", "calib.npz[17]".
  virtual std::string Name(int64_t index) const = 0;
  // Whether reading only copies stored values, so that a cache would gain nothing.
  virtual bool only_copies() const { return false; }
};

using SourcePtr = std::shared_ptr<const SampleSource>;

SourcePtr InMemorySource(std::vector<Sample> samples);
SourcePtr SubsetSource(SourcePtr source, std::vector<int64_t> indices);
// The samples of each source, one source after another.
SourcePtr JoinedSource(std::vector<SourcePtr> sources);
// Keeps samples until they fill `budget` bytes: those of EvenSubset(size, expected) when they are
// first read, and the others when they are read again. Filling fresh memory costs about as much as
// decoding an image, so keeping what is read only once would slow the work down.
SourcePtr CachedSource(SourcePtr source, int64_t budget, int64_t expected);

// `count` rising indices below `size`, one from each of as many equal stretches, drawn by the seed.
// All indices where count >= size.
std::vector<int64_t> EvenSubset(int64_t size, int64_t count, uint64_t seed = 0);

// The data for one way to call a model.
struct Feed {
  // Entry::key; empty for the only entry.
  std::string signature;
  SourcePtr samples;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_SAMPLE_SOURCE_H_
