#include "data/reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "data/byte_source.h"

namespace tflq::data_io {
namespace {

void AddNew(const std::vector<std::string>& texts, std::vector<std::string>& list) {
  constexpr size_t kLongestList = 16;
  for (const std::string& text : texts) {
    if (list.size() < kLongestList && std::ranges::count(list, text) == 0) list.push_back(text);
  }
}

class Columns : public SampleSource {
 public:
  explicit Columns(std::vector<SourcePtr> columns) : columns_(std::move(columns)) {}

  int64_t size() const override { return columns_[0]->size(); }
  std::string Name(int64_t index) const override { return columns_[0]->Name(index); }

  absl::Status Read(int64_t index, Sample& sample) const override {
    sample.resize(columns_.size());
    Sample one(1);
    for (size_t i = 0; i < columns_.size(); ++i) {
      std::swap(one[0], sample[i]);
      TFLQ_RETURN_IF_ERROR(columns_[i]->Read(index, one));
      std::swap(one[0], sample[i]);
    }
    return absl::OkStatus();
  }

 private:
  std::vector<SourcePtr> columns_;
};

absl::StatusOr<Opened> OpenByKind(const std::string& path, const RequestPtr& request) {
  const FileKind kind = KindOfFile(path);
  if (kind == FileKind::kNpz) return OpenNpzSamples(path, request);
  if (kind == FileKind::kTable || kind == FileKind::kText) return OpenCsvSamples(path, request);
  if (!IsSampleFile(path)) {
    return Unsupported("unknown kind of data file; tflq reads .jpg, .png, .bmp, .npy, .npz, .bin, ",
                       ".wav and .csv files, folders of them, and lists of them in a .txt file");
  }
  TFLQ_ENSURE(request->inputs.size() == 1, "the model has the inputs ", InputList(request->inputs),
              "; give an .npz file with these keys, or a folder with a subfolder for each");
  if (kind == FileKind::kImage) return OpenImageSample(path, request);
  if (kind == FileKind::kWav) return OpenWavSample(path, request);
  return kind == FileKind::kNpy ? OpenNpySamples(path, request) : OpenRawSamples(path, request);
}

}  // namespace

RequestPtr ForOneInput(const Request& request, size_t input) {
  return std::make_shared<Request>(
      Request{{request.inputs[input]}, request.options, request.reads_all});
}

void Notes::Merge(const Notes& other) {
  if (kinds.empty()) inputs_per_row = other.inputs_per_row;
  if (inputs_per_row != other.inputs_per_row) inputs_per_row = 1;
  AddNew(other.kinds, kinds);
  AddNew(other.normalizations, normalizations);
  AddNew(other.warnings, warnings);
  sample_rates.insert(other.sample_rates.begin(), other.sample_rates.end());
  normalized |= other.normalized;
}

Notes NotesOnPixels(std::string kind, const InputSpec& input) {
  const PixelScale::Origin origin = input.scale.origin;
  Notes notes = {.kinds = {std::move(kind)},
                 .normalizations = {input.scale.text},
                 .normalized = origin != PixelScale::Origin::kNone};
  if (origin == PixelScale::Origin::kNone && input.fed_type != DType::kUint8) {
    notes.warnings.push_back(
        Cat("raw pixels (0..255) go into input '", input.name, "', since no normalization was ",
            "stated; give " TFLQ_OPTION(mean) " and " TFLQ_OPTION(std) " or " TFLQ_OPTION(
                preset) ", or " TFLQ_OPTION(preset) " raw if the model wants these"));
  }
  return notes;
}

Notes NotesOnStoredValues(std::string kind, const DataOptions& options) {
  Notes notes = {.kinds = {kind}, .normalizations = {"fed as stored"}};
  if (StatesNormalization(options) && !options.normalize_arrays) {
    notes.warnings.push_back(Cat(kind, " are fed as stored; " TFLQ_OPTION(
                                           normalize_arrays) " applies the stated normalization"));
  }
  return notes;
}

absl::StatusOr<Opened> SideBySide(std::vector<Opened> columns, const Request& request) {
  if (columns.size() == 1) return std::move(columns[0]);
  Opened whole;
  std::vector<SourcePtr> sources;
  for (size_t i = 0; i < columns.size(); ++i) {
    sources.push_back(columns[i].samples);
    whole.notes.Merge(columns[i].notes);
    TFLQ_ENSURE(sources[i]->size() == sources[0]->size(), "there are ", sources[0]->size(),
                " samples for input '", request.inputs[0].name, "', but ", sources[i]->size(),
                " for input '", request.inputs[i].name, "'");
  }
  whole.samples = std::make_shared<Columns>(std::move(sources));
  return whole;
}

absl::Status Normalize(const InputSpec& input, Array& array) {
  const std::span<float> values = array.As<float>();
  if (values.empty()) return absl::OkStatus();
  size_t channels = array.shape.empty() ? 1 : array.shape.back();
  size_t run = 1;
  if (input.image && input.image->planar) {
    channels = input.image->channels;
    run = NumElements(std::span(array.shape).last(2));
  }
  TFLQ_RETURN_IF_ERROR(input.scale.CheckChannels(channels));
  for (size_t at = 0; at < values.size();) {
    for (size_t c = 0; c < channels && at < values.size(); ++c, at += run) {
      for (float& value : values.subspan(at, run)) value = input.scale.Apply(value, c);
    }
  }
  return absl::OkStatus();
}

FileKind KindOfFile(std::string_view name) {
  using enum FileKind;
  static constexpr std::pair<FileKind, std::string_view> kExtensions[] = {
      {kImage, ".jpg.jpeg.jpe.jfif.png.bmp."},
      {kNpy, ".npy."},
      {kNpz, ".npz."},
      {kRaw, ".bin.raw."},
      {kWav, ".wav.wave."},
      {kTable, ".csv.tsv."},
      {kText, ".txt.lst.list."},
      {kUnsupportedMedia, ".webp.gif.tif.tiff.heic.avif.ppm.pgm.mp3.flac.ogg.m4a."}};
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return kOther;
  const std::string extension = absl::AsciiStrToLower(Piece(name.substr(dot))) + ".";
  for (const auto& [kind, extensions] : kExtensions) {
    if (extensions.find(extension) != std::string_view::npos) return kind;
  }
  return kOther;
}

bool IsSampleFile(std::string_view name) {
  using enum FileKind;
  const FileKind kind = KindOfFile(name);
  return kind == kImage || kind == kNpy || kind == kNpz || kind == kRaw || kind == kWav;
}

absl::StatusOr<Opened> OpenSampleFile(const std::string& path, const RequestPtr& request) {
  return Named(OpenByKind(path, request), path);
}

}  // namespace tflq::data_io
