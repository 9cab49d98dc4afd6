#ifndef TFLQ_DATA_OPTIONS_H_
#define TFLQ_DATA_OPTIONS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/limits.h"

namespace tflq {

enum class ResizeMode { kStretch, kCrop, kLetterbox };
enum class ColorOrder { kRgb, kBgr };
// kAuto takes the channels to be last, unless only the first image axis can hold them.
enum class ImageLayout { kAuto, kNhwc, kNchw };

struct DataOptions {
  // Pixels become (pixel - mean) / stddev. One value, or one for each channel in the order fed.
  // With neither these nor a preset, the model's metadata gives them.
  std::vector<float> mean;
  std::vector<float> stddev;
  // One of PresetNames().
  std::string preset;
  // Arrays are fed as they are, unless this is set: then they are treated as pixels are, and uint8
  // images of another size are resized.
  bool normalize_arrays = false;
  ResizeMode resize = ResizeMode::kStretch;
  // The pixel value of a letterbox's margins.
  uint8_t letterbox_fill = 0;
  ColorOrder color_order = ColorOrder::kRgb;
  ImageLayout layout = ImageLayout::kAuto;
  // The element type of raw .bin files, such as "uint8". Empty: the input's own.
  std::string raw_type;
  // The columns of a table that are fed: titles, numbers from 1 and ranges, with commas between.
  std::string columns;
  // The arrays of an .npz or .safetensors file that are fed, each as "KEY" or "INPUT=KEY".
  std::vector<std::string> arrays;
  // Clips are resampled to this rate. With 0, to the one in the model's metadata, if any.
  int sample_rate = 0;
  // Files that will be written. It is an error if the data includes one, now or once it exists.
  std::vector<std::string> output_paths;

  // 0 keeps every sample.
  int64_t max_samples = 0;
  uint64_t seed = 0;
  // Keeps the shard_index-th (from 0) of shard_count equal stretches of the chosen samples.
  int64_t shard_index = 0;
  int64_t shard_count = 1;
  bool skip_bad_samples = false;
  Limits limits;
};

// Named normalizations, such as "imagenet".
std::vector<std::string> PresetNames();

}  // namespace tflq

#endif  // TFLQ_DATA_OPTIONS_H_
