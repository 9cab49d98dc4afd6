#ifndef TFLQ_DATA_OPEN_H_
#define TFLQ_DATA_OPEN_H_

#include "base/job.h"
#include "calibration/provenance.h"
#include "calibration/sample_source.h"
#include "data/byte_source.h"
#include "data/options.h"
#include "graph/query.h"

namespace tflq {

// What a reader has to tell the user. No list holds a text twice.
struct DataNotes {
  // "images", "arrays", "CSV rows"
  std::vector<std::string> kinds;
  // "(pixel - 127.5) / 127.5, from the model's metadata", or "fed as stored".
  std::vector<std::string> normalizations;
  // What was inferred about the data, as phrases for the summary.
  std::vector<std::string> inferred;
  std::vector<std::string> warnings;
  // To compare with other data.
  std::vector<Preparation> preparations;
  // The mentions of those of DataOptions::columns, arrays and sample_rate that this data took.
  std::vector<std::string> options_used;
  // Whether any sample was normalized. Arrays are not, unless DataOptions::normalize_arrays is set.
  // Stated values that no data set of a command uses deserve an error: see CheckOptionsWereUsed.
  bool normalized = false;
  // Above 1 where each row of an array, and so each of its labels, stands for several samples.
  int64_t inputs_per_row = 1;
  // Whether a clip was cut into several samples.
  bool has_windows = false;

  void Merge(const DataNotes& other);
};

struct DataDescription : DataNotes {
  // The path that was opened.
  std::string path;
  // Samples at the path, before subsets, shards and skips.
  int64_t found = 0;
  // For each kept sample, its index among those found.
  std::vector<int64_t> origins;
  // For each sample found, its file as the folder or list names it. Empty for a single file.
  std::vector<std::string> files;
  // With `has_windows`: for each sample found, the place of its clip among all clips.
  std::vector<int64_t> clips;
  // Hidden files and files that are not data, and one of them that is not hidden.
  int64_t ignored_files = 0;
  std::string ignored_example;
  // One message for each damaged sample that was left out.
  std::vector<std::string> skipped;
  // The top-level subfolders in sorted order, where each sample lies in one of at least two.
  std::vector<std::string> classes;
  // The top-level subfolders that are named like "train" and "val", and so are not classes.
  std::vector<std::string> splits;
  // Opens a sample's file by the sample's name, where the samples lie in an archive or a folder.
  data_io::FileOpener open_file;

  // What labels in order count: clips or the rows of an array, which may hold several samples each.
  int64_t Records() const { return clips.empty() ? found / inputs_per_row : clips.back() + 1; }
  int64_t RecordOf(int64_t origin) const {
    return clips.empty() ? origin / inputs_per_row : clips[origin];
  }
};

struct DataSet {
  SourcePtr samples;
  DataDescription description;
};

// Opens a folder, a zip archive, a list file or a data file as samples for one entry of a model.
// Samples are read when they are needed; with skip_bad_samples each is also read once here. The
// result does not refer to `model`.
absl::StatusOr<DataSet> OpenData(const std::string& path, const Model& model, const Entry& entry,
                                 const DataOptions& options = {}, const Job& job = {});

// (pixel - mean) / std, with constants in a shape that broadcasts against an input.
struct PixelNormalization {
  size_t input = 0;
  Shape shape;
  std::vector<float> mean;
  std::vector<float> std;
  // The formula and where it is from, for reports.
  std::string text;
};

// What images get on their way to each float32 input of an entry that takes a picture.
absl::StatusOr<std::vector<PixelNormalization>> FindPixelNormalizations(const Model& model,
                                                                        const Entry& entry,
                                                                        const DataOptions& options);

// Fails as wrong usage if a mean, std or preset was given and none of a command's data sets took
// it. `any_normalized` is the "or" of their DataDescription::normalized.
absl::Status CheckOptionsWereUsed(const DataOptions& options, bool any_normalized);

}  // namespace tflq

#endif  // TFLQ_DATA_OPEN_H_
