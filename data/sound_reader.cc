#include <samplerate.h>
#include <sndfile.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "data/elements.h"
#include "data/reader.h"

namespace tflq::data_io {
namespace {

// A program that streams a WAV file cannot know its length. Where it states 0, libsndfile finds no
// sound, so it is shown the other usual placeholder instead: the largest size.
BytesPtr WithOpenLength(BytesPtr file) {
  constexpr std::string_view kEmptyData("data\0\0\0\0", 8);
  const auto start = file->Peek(256);
  const size_t at = start.ok() && AsText(*start).starts_with("RIFF")
                        ? AsText(*start).find(kEmptyData)
                        : std::string::npos;
  if (at == std::string::npos) return file;
  return std::make_shared<ByteSource>(file->size(), [=](int64_t offset, std::span<uint8_t> out) {
    const absl::Status status = file->ReadAt(offset, out);
    for (size_t i = std::max<size_t>(at + 4, offset); i < std::min(at + 8, offset + out.size());
         ++i)
      out[i - offset] = 0xff;
    return status;
  });
}

// A sound file that libsndfile has open.
class Clip {
 public:
  absl::Status Open(BytesPtr file) {
    static SF_VIRTUAL_IO io = {[](void* c) -> sf_count_t { return Cursor::Of(c).source->size(); },
                               [](sf_count_t to, int whence, void* c) -> sf_count_t {
                                 return Cursor::Of(c).Seek(to, whence);
                               },
                               [](void* out, sf_count_t size, void* c) -> sf_count_t {
                                 return Cursor::Of(c).Read(out, size);
                               },
                               nullptr,
                               [](void* c) -> sf_count_t { return Cursor::Of(c).position; }};
    // libsndfile keeps the reason for a failed open in a global variable.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    cursor_ = {WithOpenLength(std::move(file))};
    file_.reset(sf_open_virtual(&io, SFM_READ, &info_, &cursor_));
    TFLQ_ENSURE(file_, "the sound file cannot be decoded: ", sf_strerror(nullptr));
    TFLQ_ENSURE(info_.frames > 0, "the file holds no sound");
    return absl::OkStatus();
  }

  const SF_INFO& info() const { return info_; }

  // A FLAC file that was streamed does not state its length, so it is decoded once to count.
  int64_t CountFrames() {
    if (info_.frames != SF_COUNT_MAX) return info_.frames;
    std::vector<float> block(kFramesAtOnce * info_.channels);
    int64_t frames = 0;
    while (const int64_t count = sf_readf_float(file_.get(), block.data(), kFramesAtOnce))
      frames += count;
    return frames;
  }

  absl::Status Seek(int64_t frame) {
    TFLQ_ENSURE(frame == 0 || sf_seek(file_.get(), frame, SEEK_SET) == frame, kDamagedSound);
    return absl::OkStatus();
  }

  // Up to `most` frames, interleaved, with full scale at 1. Unless the file has as many channels as
  // are asked for, each gets their mean. A streamed file's header does not tell the true length.
  absl::StatusOr<std::vector<float>> Read(int64_t most, int64_t channels) {
    std::vector<float> block(kFramesAtOnce * info_.channels);
    std::vector<float> values;
    while (const int64_t count =
               sf_readf_float(file_.get(), block.data(), std::min(most, kFramesAtOnce))) {
      for (int64_t t = 0; t < count; ++t) {
        const auto frame = std::span(block).subspan(t * info_.channels, info_.channels);
        double mean = 0;
        for (const double value : frame) mean += value / info_.channels;
        for (int64_t c = 0; c < channels; ++c) {
          values.push_back(channels == info_.channels ? frame[c] : static_cast<float>(mean));
        }
      }
      most -= count;
    }
    TFLQ_ENSURE(sf_error(file_.get()) == 0 && !values.empty(), kDamagedSound);
    return values;
  }

 private:
  static constexpr int64_t kFramesAtOnce = 4096;
  static constexpr char kDamagedSound[] = "the sound is damaged or cut off";

  Cursor cursor_;
  SF_INFO info_ = {};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_ = {nullptr, sf_close};
};

// How an input holds a clip.
struct Waveform {
  size_t time_axis = 0;
  int64_t channels = 1;
  // Each channel's frames lie together.
  bool planar = false;
};

absl::StatusOr<Waveform> FindWaveform(const InputSpec& input) {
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
  if (axes.size() == 1) return Waveform{axes[0]};
  const bool planar = holds_channels(axes[0]);
  return Waveform{axes[planar ? 1 : 0], input.shape[axes[planar ? 0 : 1]], planar};
}

bool TakesIntegers(const InputSpec& input) { return BoundsOf(input.fed_type).hi > 0; }

// `ratio` is the new rate divided by the old one.
absl::StatusOr<std::vector<float>> Resampled(const std::vector<float>& in, int channels,
                                             double ratio) {
  SRC_DATA work = {.data_in = in.data(), .src_ratio = ratio};
  work.input_frames = static_cast<decltype(work.input_frames)>(std::ssize(in) / channels);
  work.output_frames = std::max(1L, std::lround(static_cast<double>(work.input_frames) * ratio));
  std::vector<float> out(work.output_frames * channels);
  work.data_out = out.data();
  const int error = src_simple(&work, SRC_SINC_MEDIUM_QUALITY, channels);
  TFLQ_ENSURE(error == 0, "the clip cannot be resampled: ", src_strerror(error));
  return out;
}

// Feeds the window that starts at frame `first`, counted at the model's `rate`.
absl::Status FeedWindow(const BytesPtr& file, const Waveform& form, int64_t rate, int64_t first,
                        const Request& request, Array& out) {
  // How far the resampling filter looks each way, in frames of the lower rate, with room to spare.
  constexpr double kFilterReach = 128;
  const InputSpec& input = request.inputs[0];
  const Limits& limits = request.options.limits;
  const bool any_length = input.pattern[form.time_axis] < 0;
  Shape shape = input.shape;
  // One frame more than the limit allows is enough to refuse the clip.
  const int64_t longest = std::min<int64_t>(limits.tensor_bytes / 4 / form.channels + 1, 1 << 30);
  const auto wanted = static_cast<double>(any_length ? longest : shape[form.time_axis]);
  Clip clip;
  TFLQ_RETURN_IF_ERROR(clip.Open(file));
  const int64_t own_rate = clip.info().samplerate;
  const double ratio = static_cast<double>(rate) / static_cast<double>(own_rate);
  const double reach = ratio == 1 ? 0 : kFilterReach * std::max(ratio, 1.0);
  // Reading starts early enough for the filter, at a moment where both rates have a frame. So the
  // window has the values that it would have if the whole clip were resampled.
  const int64_t period = rate / std::gcd(rate, own_rate);
  const int64_t periods = std::max<int64_t>(first - std::llround(reach), 0) / period;
  const int64_t lead = first - periods * period;
  TFLQ_RETURN_IF_ERROR(clip.Seek(periods * (own_rate / std::gcd(rate, own_rate))));
  const double needed = (static_cast<double>(lead) + wanted + reach) / ratio;
  TFLQ_ASSIGN_OR_RETURN(auto sound, clip.Read(static_cast<int64_t>(needed), form.channels));
  if (ratio != 1) {
    TFLQ_ASSIGN_OR_RETURN(sound, Resampled(sound, static_cast<int>(form.channels), ratio));
  }
  sound.erase(sound.begin(), sound.begin() + std::min(lead * form.channels, std::ssize(sound)));
  const int64_t held = std::ssize(sound) / form.channels;
  if (any_length) shape[form.time_axis] = static_cast<int32_t>(held);
  TFLQ_RETURN_IF_ERROR(CheckSampleSize(DType::kFloat32, shape, limits));
  const int64_t frames = shape[form.time_axis];
  Array real;
  real.Reset(DType::kFloat32, shape);
  for (int64_t t = 0; t < std::min(held, frames) && !real.bytes.empty(); ++t) {
    for (int64_t c = 0; c < form.channels; ++c) {
      const float value = sound[t * form.channels + c];
      real.As<float>()[form.planar ? c * frames + t : t * form.channels + c] =
          TakesIntegers(input) ? std::clamp(std::round(value * 32768), -32768.0F, 32767.0F) : value;
    }
  }
  return FeedValues(real.type, real.bytes, shape, input, out);
}

}  // namespace

absl::StatusOr<Opened> OpenSoundSample(const std::string& path, const RequestPtr& request) {
  const InputSpec& input = request->inputs[0];
  TFLQ_ASSIGN_OR_RETURN(const Waveform form, FindWaveform(input));
  TFLQ_ASSIGN_OR_RETURN(const BytesPtr file, request->open(path));
  Clip clip;
  TFLQ_RETURN_IF_ERROR(clip.Open(file));
  const SF_INFO& info = clip.info();
  TFLQ_ENSURE(form.channels == 1 || info.channels == 1 || info.channels == form.channels, "it has ",
              info.channels, " channels, and ", input.Text(), ", takes ", form.channels);
  const int64_t chosen = request->options.sample_rate;
  const int64_t rate = chosen > 0              ? chosen
                       : input.sample_rate > 0 ? input.sample_rate
                                               : info.samplerate;
  const double ratio = static_cast<double>(rate) / info.samplerate;
  TFLQ_ENSURE(src_is_valid_ratio(ratio), info.samplerate, " Hz cannot be resampled to ", rate);

  DataNotes notes = NotesOnStoredValues(Cat("clips at ", rate, " Hz"), request->options);
  if (ratio != 1) {
    notes.inferred = {Cat("resampled from ", info.samplerate, " Hz",
                          chosen > 0 ? "" : " to the rate in the model's metadata")};
  }
  if (input.sample_rate > 0 && rate != input.sample_rate) {
    notes.warnings.push_back(Cat(TFLQ_OPTION(sample_rate) " is ", rate,
                                 " Hz, but the model's metadata states ", input.sample_rate,
                                 " Hz"));
  }
  notes.preparations = {{input.name, kSampleRateAspect, Cat(rate, " Hz")}};
  notes.options_used = {TFLQ_OPTION(sample_rate)};
  notes.normalizations = {TakesIntegers(input) ? "16-bit PCM values" : "full scale is -1..1"};
  notes.normalized = input.NormalizesArrays() && input.scale.origin == PixelScale::Origin::kOptions;
  if (input.NormalizesArrays()) {
    TFLQ_RETURN_IF_ERROR(input.scale.problem);
    notes.normalizations[0] += Cat(", then ", input.scale.text);
  }
  notes.preparations.push_back(
      {input.name, "scaling of sound", input.NormalizesArrays() ? input.scale.Formula() : "none"});

  const double frames = std::round(static_cast<double>(clip.CountFrames()) * ratio);
  const int64_t length = input.pattern[form.time_axis];
  const double windows = length > 0 ? std::max(std::ceil(frames / length), 1.0) : 1;
  if (windows > kMostSamples) return OverLimit("it holds over ", kMostSamples, " windows");
  notes.has_windows = windows > 1;
  if (notes.has_windows)
    notes.inferred.push_back(Cat("long clips are cut into windows of ", length, " frames"));
  if (frames < length) {
    notes.warnings.push_back(Cat("shorter clips are padded with silence to the ", length,
                                 " frames of input '", input.name, "'"));
  }
  // The last window ends with the clip, so that all is heard and no silence is made up.
  const int64_t last_start = notes.has_windows ? std::llround(frames) - length : 0;
  const auto feed = [=](int64_t window, Array& out) {
    return FeedWindow(file, form, rate, std::min(window * length, last_start), *request, out);
  };
  return Opened{SamplesOfFile(std::llround(windows), path, feed), std::move(notes)};
}

}  // namespace tflq::data_io
