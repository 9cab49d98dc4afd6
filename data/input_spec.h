#ifndef TFLQ_DATA_INPUT_SPEC_H_
#define TFLQ_DATA_INPUT_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/options.h"
#include "data/pixel_scale.h"
#include "graph/query.h"

namespace tflq::data_io {

// How an input holds a picture.
struct ImageForm {
  // 0 where the model takes any extent, so that each image keeps its own.
  int32_t height = 0;
  int32_t width = 0;
  int32_t channels = 0;
  size_t height_axis = 0;
  // Each channel is a plane of its own: NCHW.
  bool planar = false;
};

// What a reader has to know of one input of a model.
struct InputSpec {
  std::string name;
  std::string tensor_name;
  DType stored_type = DType::kFloat32;
  // Float32 for a quantized input, else stored_type.
  DType fed_type = DType::kFloat32;
  Shape shape;
  // Like `shape`, with -1 for extents that may change.
  Shape pattern;
  bool has_rank = true;
  std::optional<ImageForm> image;
  // It has colours, or is the only input with an image's axes, so it is no mask beside a picture.
  bool is_main_picture = false;
  PixelScale scale;
  // What the model's metadata states, in Hz, or 0.
  int64_t sample_rate = 0;

  // "input 'x', float32 [-1, 8]"
  std::string Text() const;
  // Whether a key or a file name stands for this input, with some latitude in its spelling.
  bool AnswersTo(std::string_view key) const;
  bool NormalizesArrays() const {
    return scale.covers_arrays && (fed_type == DType::kFloat32 || fed_type == DType::kFloat16);
  }
};

absl::StatusOr<std::vector<InputSpec>> DescribeInputs(const Model& model, const Entry& entry,
                                                      const DataOptions& options);
// "'a', 'b'", for messages.
std::string InputList(std::span<const InputSpec> inputs);

// An array, cut into samples.
struct Cut {
  int64_t samples = 0;
  Shape shape;
};

// Finds the samples in an array: a stack of them or just one, with or without axes of extent 1, or
// flattened. Where the shape could be either, `stack_first` takes it for a stack.
absl::StatusOr<Cut> CutIntoSamples(const Shape& array, const InputSpec& input, bool stack_first);
bool IsOneSample(const Shape& array, const InputSpec& input);

absl::Status CheckSampleSize(DType type, const Shape& shape, const Limits& limits);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_INPUT_SPEC_H_
