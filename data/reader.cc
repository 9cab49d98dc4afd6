#include "data/reader.h"

#include <algorithm>

#include "data/elements.h"
#include "data/image/decode.h"
#include "data/prose.h"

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
  if (kind == FileKind::kProse)
    return Unsupported("it is no table. ", AdviceOnText(request->inputs));
  if (kind == FileKind::kTable || kind == FileKind::kText) {
    absl::StatusOr<Opened> table = OpenCsvSamples(path, request);
    if (table.ok() || !HoldsProse(path, *request)) return table;
    return absl::Status(table.status().code(), Cat(std::string(table.status().message()), ". ",
                                                   AdviceOnText(request->inputs)));
  }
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
                     .preparations = {{input.name, "normalization", input.scale.Formula()}},
                     .normalized = origin != PixelScale::Origin::kNone};
  if (origin == PixelScale::Origin::kNone && input.fed_type != DType::kUint8) {
    notes.warnings.push_back(Cat("raw pixels (0..255) go into ", input.Text(),
                                 ", since it holds whole numbers and has no scale"));
  }
  return notes;
}

DataNotes NotesOnImages(std::string kind, const InputSpec& input, const DataOptions& options) {
  DataNotes notes = NotesOnPixels(std::move(kind), input);
  if (!input.image) return notes;
  const auto add = [&](const char* aspect, std::string value) {
    notes.preparations.push_back({input.name, aspect, std::move(value)});
  };
  add("resizing", options.resize == ResizeMode::kStretch ? "stretch"
                  : options.resize == ResizeMode::kCrop
                      ? "crop"
                      : Cat("letterbox on ", options.letterbox_fill));
  if (input.image->channels == 1) return notes;
  add("color order", ChooseColorOrder(options) == ColorOrder::kBgr ? "bgr" : "rgb");
  add("layout", input.image->planar ? "nchw" : "nhwc");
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
  const auto windows =
      std::ranges::find_if(columns, [](const Opened& column) { return column.notes.has_windows; });
  Opened whole = {.file_places = (windows == columns.end() ? columns[0] : *windows).file_places};
  std::vector<SourcePtr> sources;
  for (size_t i = 0; i < columns.size(); ++i) {
    sources.push_back(columns[i].samples);
    if (windows != columns.end() && columns[i].notes.has_windows) {
      TFLQ_ENSURE(columns[i].file_places == whole.file_places, "the clips for input '",
                  request.inputs[i].name, "' do not give as many windows each as those for input '",
                  request.inputs[windows - columns.begin()].name, "'; cut each pair to one length");
    } else if (windows != columns.end() && sources[i]->size() == whole.file_places.back() + 1) {
      sources[i] = SubsetSource(sources[i], whole.file_places);
    }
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
  out.Reset(input.NormalizesArrays() ? DType::kFloat32 : input.fed_type, shape);
  TFLQ_RETURN_IF_ERROR(ConvertElements(type, values, out));
  if (input.NormalizesArrays()) TFLQ_RETURN_IF_ERROR(Normalize(input, out));
  if (out.type != input.fed_type) {
    const Array normalized = out;
    out.Reset(input.fed_type, shape);
    TFLQ_RETURN_IF_ERROR(ConvertElements(normalized.type, normalized.bytes, out));
  }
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
  TFLQ_ASSIGN_OR_RETURN(Opened opened, Named(OpenByKind(path, request), path));
  for (Preparation& preparation : opened.notes.preparations) preparation.file = path;
  return opened;
}

}  // namespace tflq::data_io

void tflq::DataNotes::Merge(const DataNotes& other) {
  constexpr size_t kLongestList = 16;
  if (kinds.empty()) inputs_per_row = other.inputs_per_row;
  if (!other.kinds.empty() && inputs_per_row != other.inputs_per_row) inputs_per_row = 1;
  for (const auto field : {&DataNotes::kinds, &DataNotes::normalizations, &DataNotes::inferred,
                           &DataNotes::warnings, &DataNotes::options_used}) {
    std::vector<std::string>& list = this->*field;
    for (const std::string& text : other.*field) {
      if (list.size() < kLongestList && std::ranges::count(list, text) == 0) list.push_back(text);
    }
  }
  for (const Preparation& added : other.preparations) {
    size_t values = 0;
    bool known = false;
    for (const Preparation& held : preparations) {
      values += held.IsAbout(added) ? 1 : 0;
      known |= held.IsAbout(added) && held.value == added.value;
    }
    if (!known && values < kLongestList) preparations.push_back(added);
  }
  normalized |= other.normalized;
  has_windows |= other.has_windows;
}
