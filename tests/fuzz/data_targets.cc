#include <filesystem>
#include <fstream>

#include "base/system/files.h"
#include "base/system/paths.h"
#include "base/system/processes.h"
#include "data/annotations/annotations.h"
#include "data/byte_source.h"
#include "data/labels.h"
#include "tests/fuzz/targets.h"
#include "tests/support/model_builder.h"

namespace tflq::fuzz {
namespace {

// The readers choose by extension, so the input has to be a file.
class ScratchFile {
 public:
  ScratchFile(Input content, std::string_view extension)
      : path_(sys::JoinPath(sys::PathText(std::filesystem::temp_directory_path()),
                            Cat("tflq_fuzz_", sys::ProcessId(), extension))) {
    std::ofstream(sys::ToPath(path_), std::ios::binary) << data_io::AsText(content);
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { sys::Remove(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Extents of -1 are free.
Model WithInputs(const std::vector<Shape>& patterns, DType type = DType::kFloat32) {
  testing::ModelBuilder builder;
  for (const Shape& pattern : patterns) {
    Shape shape = pattern;
    std::ranges::replace(shape, -1, 1);
    const std::string name(1, static_cast<char>('x' + builder.graph().inputs.size()));
    builder.tensor(builder.Input(name, shape, type)).shape_signature = pattern;
  }
  return builder.Build();
}

void ReadSamples(Input input, std::string_view extension, const std::vector<Model>& models) {
  const ScratchFile file(input, extension);
  // The length of the input chooses the options.
  DataOptions options = {.preset = "symmetric",
                         .normalize_arrays = input.size() % 2 == 1,
                         .resize = static_cast<ResizeMode>(input.size() % 3),
                         .max_samples = 4,
                         .limits = kLimits};
  if (input.size() % 5 == 0) options.columns = "x,2-3";
  if (input.size() % 7 == 0) options.sample_rate = 8000;
  for (const Model& model : models) {
    const absl::StatusOr<DataSet> data = OpenData(file.path(), model, Entries(model)[0], options);
    Sample sample;
    for (int64_t i = 0; data.ok() && i < data->samples->size(); ++i) {
      data->samples->Read(i, sample).IgnoreError();
    }
  }
}

std::vector<Model> ArrayModels() {
  return {WithInputs({{}}),
          WithInputs({{1, 3}}),
          WithInputs({{-1, -1}}, DType::kInt32),
          WithInputs({{-1, -1, -1}}, DType::kUint64),
          WithInputs({{-1}}, DType::kFloat16),
          WithInputs({{1, 4, 5, 3}}),
          WithInputs({{1, 3, -1, -1}}),
          WithInputs({{-1, 2}, {1}})};
}

void ReadLabelsFrom(Input input, std::string_view extension) {
  const ScratchFile file(input, extension);
  DataDescription data = {.found = 3, .origins = {0, 1, 2}};
  ReadLabels(file.path(), data, {.limits = kLimits}).IgnoreError();
  data.files = {"cat/a.npy", "cat/b c.npy", "dog/d.npy"};
  data.classes = {"cat", "dog"};
  ReadLabels(file.path(), data, {.offset = -1, .limits = kLimits}).IgnoreError();
  std::string reading;
  const LabelOptions options = {.limits = kLimits,
                                .column = input.size() % 2 == 0 ? "2" : "",
                                .classes = 3,
                                .reading = &reading};
  ReadLabels(file.path(), data, options).IgnoreError();
}

// Three samples, as image files of their own and as one stack.
void ReadBoxesFrom(const std::string& path, size_t choice) {
  const Model model = WithInputs({{1, 4, 6, 3}});
  const SourcePtr samples = InMemorySource(std::vector<Sample>(3));
  const DataOptions options = {.resize = static_cast<ResizeMode>(choice % 3), .limits = kLimits};
  DataDescription data = {.found = 3, .origins = {0, 1, 2}};
  for (const bool has_files : {false, true}) {
    if (has_files) {
      data.files = {"a.pgm", "val/b.pgm", "val/c.pgm"};
      data.open_file = [](const std::string&) {
        const Input image = data_io::AsBytes("P2 2 1 255 7 9\n");
        return data_io::MemoryBytes({image.begin(), image.end()});
      };
    }
    const absl::StatusOr<Labels> labels = ReadAnnotations(
        LabelKind::kBoxes, {path, "", data, *samples, model, Entries(model)[0], options, {}});
    for (int64_t i = 0; labels.ok() && i < samples->size(); ++i) labels->read(i).IgnoreError();
  }
}

}  // namespace

void ReadNpy(Input input) {
  ReadSamples(input, ".npy", ArrayModels());
  ReadLabelsFrom(input, ".npy");
}

void ReadNpz(Input input) {
  ReadSamples(input, ".npz", ArrayModels());
  ReadLabelsFrom(input, ".npz");
}

void ReadSafetensors(Input input) {
  ReadSamples(input, ".safetensors", ArrayModels());
  ReadLabelsFrom(input, ".safetensors");
}

void ReadZip(Input input) {
  ReadSamples(input, ".zip", {WithInputs({{1, 4, 5, 3}}), WithInputs({{1, 3}, {1}})});
}

void ReadCsv(Input input) {
  ReadSamples(input, ".csv",
              {WithInputs({{1, 3}}), WithInputs({{1, -1, 2}}, DType::kInt64), WithInputs({{2}, {}}),
               WithInputs({{1, 2, 3}}), WithInputs({{1, 3, -1}}), WithInputs({{1, -1}})});
}

void ReadWav(Input input) {
  ReadSamples(
      input, ".wav",
      {WithInputs({{1, 40}}, DType::kInt16), WithInputs({{-1, 2}}), WithInputs({{1, 2, 9}})});
}

void ReadImage(Input input) {
  ReadSamples(input, ".bmp", {WithInputs({{1, 9, 11, 4}}), WithInputs({{1, 1, -1, 7}})});
}

void ReadLabelFile(Input input) { ReadLabelsFrom(input, ".csv"); }

void ReadLabelJson(Input input) { ReadLabelsFrom(input, ".json"); }

void ReadCoco(Input input) {
  const ScratchFile file(input, ".json");
  GuessLabelKind(file.path());
  ReadBoxesFrom(file.path(), input.size());
}

// The input serves as one sample's boxes, and as the names of the classes.
void ReadYolo(Input input) {
  const ScratchFile file(input, ".txt");
  const std::filesystem::path folder = sys::ToPath(file.path() + ".labels");
  std::filesystem::create_directory(folder);
  for (const char* name : {"a.txt", "classes.txt"})
    std::filesystem::copy_file(sys::ToPath(file.path()), folder / name);
  ReadBoxesFrom(sys::PathText(folder), input.size());
  std::filesystem::remove_all(folder);
}

}  // namespace tflq::fuzz
