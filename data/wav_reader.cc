#include <algorithm>
#include <cmath>

#include "data/elements.h"
#include "data/formats/wav.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

// How an input holds a clip.
struct Waveform {
  Shape shape;
  int64_t frames = 0;
  int64_t channels = 1;
  // Each channel's frames lie together.
  bool planar = false;
};

absl::StatusOr<Waveform> FindWaveform(const InputSpec& input, const Wav& wav) {
  constexpr int32_t kMostChannels = 8;
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < input.pattern.size(); ++axis) {
    if (input.pattern[axis] != 1) axes.push_back(axis);
  }
  if (axes.size() > 1 && axes[0] == 0 && input.pattern[0] < 0 && input.pattern[axes[1]] != 2) {
    axes.erase(axes.begin());  // The batch.
  }
  const auto holds_channels = [&](size_t axis) {
    return input.pattern[axis] > 1 && input.pattern[axis] <= kMostChannels;
  };
  TFLQ_ENSURE(
      axes.size() == 1 || (axes.size() == 2 && holds_channels(axes[0]) != holds_channels(axes[1])),
      input.Text(), ", does not take a waveform; compute its features and save them as .npy");
  Waveform form = {.shape = input.shape, .planar = axes.size() == 2 && holds_channels(axes[0])};
  const size_t time = axes[form.planar ? 1 : 0];
  if (axes.size() == 2) form.channels = input.shape[axes[form.planar ? 0 : 1]];
  TFLQ_ENSURE(form.channels == 1 || wav.channels == 1 || wav.channels == form.channels, "it has ",
              wav.channels, " channels, and ", input.Text(), ", takes ", form.channels);
  TFLQ_ENSURE(wav.frames <= INT32_MAX, "the clip is too long");
  if (input.pattern[time] < 0) form.shape[time] = static_cast<int32_t>(wav.frames);
  form.frames = form.shape[time];
  return form;
}

bool TakesIntegers(const InputSpec& input) { return BoundsOf(input.fed_type).hi > 0; }

class WavFile : public SampleSource {
 public:
  WavFile(std::string path, Wav wav, Waveform form, RequestPtr request)
      : path_(std::move(path)),
        wav_(std::move(wav)),
        form_(std::move(form)),
        request_(std::move(request)) {}

  int64_t size() const override { return 1; }
  std::string Name(int64_t) const override { return path_; }
  absl::Status Read(int64_t, Sample& sample) const override {
    sample.resize(1);
    return Annotate(Feed(sample[0]), path_);
  }

 private:
  double Mixed(std::span<const double> frame, int64_t channel) const {
    if (std::ssize(frame) == form_.channels) return frame[channel];
    double sum = 0;
    for (const double value : frame) sum += value;
    return sum / static_cast<double>(frame.size());
  }

  absl::Status Feed(Array& out) const {
    const InputSpec& input = request_->inputs[0];
    const int64_t frames = std::min(wav_.frames, form_.frames);
    TFLQ_ASSIGN_OR_RETURN(const std::vector<double> stored, ReadFrames(wav_, frames));
    Array real;
    real.Reset(DType::kFloat64, form_.shape);
    const std::span<double> values = real.As<double>();
    for (int64_t t = 0; t < frames && !values.empty(); ++t) {
      for (int64_t c = 0; c < form_.channels; ++c) {
        const double value = Mixed(std::span(stored).subspan(t * wav_.channels, wav_.channels), c);
        values[form_.planar ? c * form_.frames + t : t * form_.channels + c] =
            TakesIntegers(input) ? std::clamp(std::round(value * 32768), -32768.0, 32767.0) : value;
      }
    }
    out.Reset(input.fed_type, form_.shape);
    TFLQ_RETURN_IF_ERROR(ConvertElements(real.type, real.bytes, out));
    if (input.NormalizesArrays()) TFLQ_RETURN_IF_ERROR(Normalize(input, out));
    return CheckFinite(out);
  }

  std::string path_;
  Wav wav_;
  Waveform form_;
  RequestPtr request_;
};

}  // namespace

absl::StatusOr<Opened> OpenWavSample(const std::string& path, const RequestPtr& request) {
  const InputSpec& input = request->inputs[0];
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, OpenFile(path));
  TFLQ_ASSIGN_OR_RETURN(Wav wav, OpenWav(file));
  TFLQ_ASSIGN_OR_RETURN(Waveform form, FindWaveform(input, wav));
  TFLQ_RETURN_IF_ERROR(CheckSampleSize(DType::kFloat64, form.shape, request->options.limits));
  Notes notes = NotesOnStoredValues(Cat("WAV clips at ", wav.rate, " Hz"), request->options);
  notes.sample_rates = {wav.rate};
  notes.normalizations = {TakesIntegers(input) ? "16-bit PCM values" : "full scale is -1..1"};
  notes.normalized = input.NormalizesArrays() && input.scale.origin == PixelScale::Origin::kOptions;
  if (input.NormalizesArrays()) notes.normalizations[0] += Cat(", then ", input.scale.text);
  if (wav.frames != form.frames) {
    notes.warnings.push_back(Cat(
        wav.frames < form.frames ? "shorter clips are padded with silence" : "longer clips are cut",
        " to the ", form.frames, " frames of input '", input.name, "'"));
  }
  return Opened{std::make_shared<WavFile>(path, std::move(wav), std::move(form), request),
                std::move(notes)};
}

}  // namespace tflq::data_io
