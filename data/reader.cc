#include "data/reader.h"

#include <algorithm>

#include "data/elements.h"
#include "data/image/decode.h"

namespace tflq::data_io {
namespace {

struct FunctionSource : SampleSource {
  int64_t size() const override { return count; }
  std::string Name(int64_t index) const override { return name(index); }
  absl::Status Read(int64_t index, Sample& sample) const override { return read(index, sample); }
  bool only_copies() const override { return copies; }

  int64_t count = 0;
  bool copies = false;
  SampleNamer name;
  SampleReader read;
};

absl::StatusOr<Opened> OpenByKind(const std::string& path, const RequestPtr& request) {
  FileKind kind = KindOfFile(path);
  if (kind == FileKind::kNpz || kind == FileKind::kSafetensors)
    return OpenNamedArrays(path, request);
  if (kind == FileKind::kTable || kind == FileKind::kText) return OpenCsvSamples(path, request);
  const ForeignFormat* foreign = FindForeignFormat(path);
  if (foreign == nullptr && (kind == FileKind::kRaw || kind == FileKind::kOther)) {
    TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, request->open(path));
    TFLQ_ASSIGN_OR_RETURN(const auto start, file->Peek(512));
    foreign = FindForeignContent(AsText(start));
  }
  if (foreign != nullptr) return Unsupported("tflq does not read ", foreign->advice);
  if (!IsSampleFile(path) && (kind = KindOfContent(request->open(path))) == FileKind::kOther) {
    return Unsupported("unknown kind of data file; tflq reads images, sound, .npy, .npz, ",
                       ".safetensors, .bin and .csv files, and folders, zips and lists of them");
  }
  TFLQ_ENSURE(request->inputs.size() == 1, "the model has the inputs ", InputList(request->inputs),
              "; give an .npz file with these keys, or a folder with a subfolder for each");
  if (kind == FileKind::kImage) return OpenImageSample(path, request);
  if (kind == FileKind::kSound) return OpenSoundSample(path, request);
  return kind == FileKind::kNpy ? OpenNpySamples(path, request) : OpenRawSamples(path, request);
}

}  // namespace

RequestPtr ForOneInput(const Request& request, size_t input) {
  auto one = std::make_shared<Request>(request);
  one->inputs = {request.inputs[input]};
  return one;
}

DataNotes NotesOnPixels(std::string kind, const InputSpec& input) {
  const PixelScale::Origin origin = input.scale.origin;
  DataNotes notes = {.kinds = {std::move(kind)},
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

DataNotes NotesOnStoredValues(std::string kind, const DataOptions& options) {
  DataNotes notes = {.kinds = {kind}, .normalizations = {"fed as stored"}};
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
    // Each input has its own columns and rate, so only the first one's are compared.
    if (i > 0) columns[i].notes.columns = columns[i].notes.sample_rates = {};
    whole.notes.Merge(columns[i].notes);
    TFLQ_ENSURE(sources[i]->size() == sources[0]->size(), "there are ", sources[0]->size(),
                " samples for input '", request.inputs[0].name, "', but ", sources[i]->size(),
                " for input '", request.inputs[i].name, "'");
  }
  const auto read = [sources](int64_t index, Sample& sample) {
    sample.resize(sources.size());
    Sample one(1);
    for (size_t i = 0; i < sources.size(); ++i) {
      std::swap(one[0], sample[i]);
      TFLQ_RETURN_IF_ERROR(sources[i]->Read(index, one));
      std::swap(one[0], sample[i]);
    }
    return absl::OkStatus();
  };
  whole.samples =
      MakeSource(sources[0]->size(), std::bind_front(&SampleSource::Name, sources[0]), read);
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

absl::Status FeedValues(DType type, std::span<const uint8_t> values, const Shape& shape,
                        const InputSpec& input, Array& out) {
  out.Reset(input.fed_type, shape);
  TFLQ_RETURN_IF_ERROR(ConvertElements(type, values, out));
  if (input.NormalizesArrays()) TFLQ_RETURN_IF_ERROR(Normalize(input, out));
  return CheckFinite(out);
}

SourcePtr MakeSource(int64_t size, SampleNamer name, SampleReader read, bool only_copies) {
  const auto source = std::make_shared<FunctionSource>();
  source->count = size;
  source->copies = only_copies;
  source->name = std::move(name);
  source->read = std::move(read);
  return source;
}

SourcePtr SamplesOfFile(int64_t size, const std::string& path, FeedSample feed,
                        const std::string& context, bool only_copies) {
  const auto name = [=](int64_t index) { return SampleName(path, index, size); };
  const auto read = [=](int64_t index, Sample& sample) {
    sample.resize(1);
    const absl::Status status = feed(index, sample[0]);
    return status.ok() ? status : Annotate(status, name(index) + context);
  };
  return MakeSource(size, name, read, only_copies);
}

FileKind KindOfContent(const absl::StatusOr<BytesPtr>& file) {
  const auto start = file.ok() ? (*file)->Peek(kImageSignatureBytes) : file.status();
  if (!start.ok()) return FileKind::kOther;
  const std::string_view text = AsText(*start);
  if (IsImage(*start)) return FileKind::kImage;
  if (text.find("WAVE") == 8 || text.starts_with("fLaC")) return FileKind::kSound;
  return text.starts_with("\x93NUMPY") ? FileKind::kNpy : FileKind::kOther;
}

absl::StatusOr<Opened> OpenSampleFile(const std::string& path, const RequestPtr& request) {
  return Named(OpenByKind(path, request), path);
}

}  // namespace tflq::data_io

void tflq::DataNotes::Merge(const DataNotes& other) {
  constexpr size_t kLongestList = 16;
  if (kinds.empty()) inputs_per_row = other.inputs_per_row;
  if (!other.kinds.empty() && inputs_per_row != other.inputs_per_row) inputs_per_row = 1;
  for (const auto field :
       {&DataNotes::kinds, &DataNotes::normalizations, &DataNotes::inferred, &DataNotes::warnings,
        &DataNotes::sample_rates, &DataNotes::columns, &DataNotes::options_used}) {
    std::vector<std::string>& list = this->*field;
    for (const std::string& text : other.*field) {
      if (list.size() < kLongestList && std::ranges::count(list, text) == 0) list.push_back(text);
    }
  }
  normalized |= other.normalized;
}
