#ifndef TFLQ_DATA_ANNOTATIONS_READERS_H_
#define TFLQ_DATA_ANNOTATIONS_READERS_H_

#include <optional>
#include <string>
#include <vector>

#include "data/annotations/annotations.h"
#include "data/formats/npy.h"

// What the readers of annotations share.

namespace tflq::data_io {

// In lower case, with its dot.
std::string LabelFileType(const std::string& path);

// The files of this type under a folder, relative to it and sorted. Hidden ones are left out.
absl::StatusOr<std::vector<std::string>> LabelFilesIn(const std::string& folder,
                                                      std::string_view type);

struct Pairs {
  // For each kept sample, the place of its label among the names, or -1.
  std::vector<int64_t> places;
  // Among all that were found, kept or not.
  std::vector<std::string> samples_without_label = {};
  std::vector<std::string> labels_without_sample = {};
};

// Samples with a file of their own go by name, whatever the extension or the letter case; other
// samples go in order. With `allow_suffix`, "7_mask.png" also serves "7.jpg".
absl::StatusOr<Pairs> PairWithSamples(const std::vector<std::string>& names,
                                      const DataDescription& data, bool allow_suffix = false);

// `left_out` are the samples that do not count because of those files.
void WarnOfUnusedLabels(const std::vector<std::string>& files,
                        const std::vector<std::string>& left_out, const AnnotationRequest& request);

// How images are fitted to the model's input.
struct ImageFit {
  // 0 where the model takes any size.
  int32_t width = 0;
  int32_t height = 0;
  ResizeMode mode = ResizeMode::kStretch;

  Rectangle View(int32_t image_width, int32_t image_height) const;
};
absl::StatusOr<ImageFit> FitOf(const AnnotationRequest& request);

absl::StatusOr<Labels> ReadCocoBoxes(const AnnotationRequest& request);
absl::StatusOr<Labels> ReadYoloBoxes(const AnnotationRequest& request);
// Masks or tokens.
absl::StatusOr<Labels> ReadLabelArrays(LabelKind kind, const AnnotationRequest& request);
// An .npy file, or the array of an .npz or .safetensors file that has this key or else is named
// like labels.
absl::StatusOr<StoredArray> OpenLabelArray(const std::string& path, const std::string& key = "");

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_ANNOTATIONS_READERS_H_
