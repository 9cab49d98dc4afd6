#include "data/formats/wav.h"

#include <algorithm>

namespace tflq::data_io {
namespace {

constexpr uint16_t kPcm = 1;
constexpr uint16_t kFloat = 3;
constexpr uint16_t kExtensible = 0xfffe;
constexpr int64_t kExtensibleBytes = 26;
// What programs write for a size that they do not know yet, as when writing to a pipe.
constexpr int64_t kUnknownSize = 0x7ffff000;

absl::Status ReadFormat(std::span<const uint8_t> chunk, Wav& wav) {
  TFLQ_ENSURE(chunk.size() >= 16, "the WAV format chunk is damaged");
  uint16_t code = LoadAt<uint16_t>(chunk, 0);
  if (code == kExtensible && chunk.size() >= kExtensibleBytes) code = LoadAt<uint16_t>(chunk, 24);
  const int bits = LoadAt<uint16_t>(chunk, 14);
  wav.is_float = code == kFloat;
  wav.channels = LoadAt<uint16_t>(chunk, 2);
  wav.rate = LoadAt<uint32_t>(chunk, 4);
  wav.sample_bytes = (bits + 7) / 8;
  if (wav.is_float ? bits != 32 && bits != 64 : code != kPcm || bits < 8 || bits > 32) {
    return Unsupported("WAV encoding ", code, " with ", bits,
                       " bits is not supported; convert it to PCM");
  }
  TFLQ_ENSURE(wav.channels > 0 && LoadAt<uint16_t>(chunk, 12) == wav.channels * wav.sample_bytes,
              "the WAV format chunk is damaged");
  return absl::OkStatus();
}

double ValueAt(const Wav& wav, std::span<const uint8_t> bytes, size_t at) {
  if (wav.is_float)
    return wav.sample_bytes == 4 ? LoadAt<float>(bytes, at) : LoadAt<double>(bytes, at);
  if (wav.sample_bytes == 1) return (bytes[at] - 128) / 128.0;
  uint32_t bits = 0;
  for (int i = 0; i < wav.sample_bytes; ++i) bits = bits >> 8 | uint32_t{bytes[at + i]} << 24;
  return static_cast<int32_t>(bits) * 0x1p-31;
}

}  // namespace

absl::StatusOr<Wav> OpenWav(const BytesPtr& file) {
  TFLQ_ASSIGN_OR_RETURN(const auto start, file->Read(0, std::min<int64_t>(file->size(), 12)));
  TFLQ_ENSURE(
      start.size() == 12 && AsText(start).starts_with("RIFF") && AsText(start).ends_with("WAVE"),
      "not a WAV file");
  Wav wav;
  for (int64_t offset = 12; offset < file->size();) {
    TFLQ_ASSIGN_OR_RETURN(const auto header, file->Read(offset, 8));
    int64_t size = LoadAt<uint32_t>(header, 4);
    offset += 8;
    if (AsText(header).starts_with("fmt ")) {
      TFLQ_ASSIGN_OR_RETURN(const auto chunk, file->Read(offset, std::min(size, kExtensibleBytes)));
      TFLQ_RETURN_IF_ERROR(ReadFormat(chunk, wav));
    } else if (AsText(header).starts_with("data")) {
      TFLQ_ENSURE(wav.channels > 0, "the WAV file has no format chunk before its sound");
      if (size >= kUnknownSize) size = std::min(size, file->size() - offset);
      TFLQ_ASSIGN_OR_RETURN(wav.data, SliceBytes(file, offset, size));
      wav.frames = size / (int64_t{wav.channels} * wav.sample_bytes);
      break;
    }
    offset += size + size % 2;
  }
  TFLQ_ENSURE(wav.frames > 0, "the WAV file holds no sound");
  return wav;
}

absl::StatusOr<std::vector<double>> ReadFrames(const Wav& wav, int64_t frames) {
  TFLQ_ASSIGN_OR_RETURN(const auto bytes,
                        wav.data->Read(0, frames * wav.channels * wav.sample_bytes));
  std::vector<double> values(frames * wav.channels);
  for (size_t i = 0; i < values.size(); ++i) values[i] = ValueAt(wav, bytes, i * wav.sample_bytes);
  return values;
}

}  // namespace tflq::data_io
