#include "kernels/simd/band.h"

#include <algorithm>
#include <cstring>

namespace tflq::simd {
namespace {

// Of a band's input or output, whichever is larger.
constexpr int64_t kBandBytes = 64 << 10;
constexpr int64_t kMinBandPixels = 64;

int64_t ValueBytes(Word word) { return kWordBytes / ValuesPerWord(word); }

int64_t InputRows(const WindowGeometry& w, int64_t output_rows) {
  return w.input_row(output_rows - 1, w.filter_h - 1) + w.pad_top + 1;
}

int64_t PaddedWidth(const WindowGeometry& w) {
  return w.pad_left + std::max<int64_t>(w.in_w, w.input_column(w.out_w - 1, w.filter_w - 1) + 1);
}

bool IsPadded(const WindowGeometry& w) {
  return PaddedWidth(w) > w.in_w || w.pad_top > 0 || InputRows(w, w.out_h) > w.in_h;
}

int64_t RowsPerBand(const ConvolutionShape& shape, int64_t pitch) {
  const WindowGeometry& w = shape.window;
  const int64_t output_pitch = int64_t{w.out_w} * shape.out_c * kWordBytes;
  // Enough to fill tiles, and that neighbouring bands stage few rows twice.
  const int64_t rows =
      std::max({kBandBytes / std::max(pitch * w.stride_h, output_pitch),
                (kMinBandPixels + w.out_w - 1) / w.out_w, InputRows(w, 1) / w.stride_h});
  const int64_t bands = (w.out_h + rows - 1) / rows;
  const int64_t even = (w.out_h + bands - 1) / bands;
  return std::min<int64_t>(w.out_w == 1 ? RoundUp(even, 8) : even, w.out_h);
}

void ListOffsets(const ConvolutionShape& shape, int64_t pitch, int64_t pixel_bytes,
                 BandLayout& layout) {
  const WindowGeometry& w = shape.window;
  layout.pixel_offsets.reserve(layout.rows * w.out_w);
  for (int64_t y = 0; y < layout.rows; ++y) {
    for (int64_t x = 0; x < w.out_w; ++x) {
      layout.pixel_offsets.push_back(y * w.stride_h * pitch + x * w.stride_w * pixel_bytes);
    }
  }
  const int64_t rows_per_run = shape.depthwise() ? ValuesPerWord(layout.word) : 1;
  for (int64_t ky = 0; ky < w.filter_h; ky += rows_per_run) {
    for (int64_t kx = 0; kx < w.filter_w; kx += layout.run_taps) {
      layout.run_offsets.push_back(ky * w.dilation_h * pitch + kx * w.dilation_w * pixel_bytes);
    }
  }
}

std::vector<int32_t> ListStrips(const WindowGeometry& w, const BandLayout& layout) {
  std::vector<bool> needed(InputRows(w, layout.rows));
  for (int64_t y = 0; y < layout.rows; ++y) {
    for (int64_t ky = 0; ky < w.filter_h; ky += ValuesPerWord(layout.word)) {
      needed[w.input_row(y, ky) + w.pad_top] = true;
    }
  }
  std::vector<int32_t> strips;
  for (int32_t row = 0; row < needed.size(); ++row) {
    if (needed[row]) strips.push_back(row);
  }
  return strips;
}

void TakePart(const int16_t* from, int64_t count, Part part, int16_t* to) {
  for (int64_t i = 0; i < count; ++i) {
    to[i] = part == Part::kLow ? static_cast<int8_t>(from[i]) : (from[i] + 128) >> 8;
  }
}

void Convert(const Microkernels& kernels, ElementFormat format, Word word, Part part,
             const uint8_t* from, int64_t count, uint8_t* to) {
  const uint8_t flip = format.type == Element::kInt8 ? 0x80 : 0;
  if (word == Word::kQuad) {
    kernels.flip_bytes(from, count, flip, to);
  } else if (ElementBytes(format.type) == 1) {
    kernels.widen_bytes(from, count, flip, format.zero_point + flip,
                        reinterpret_cast<int16_t*>(to));
  } else if (part == Part::kWhole) {
    std::memcpy(to, from, count * ElementBytes(format.type));
  } else {
    TakePart(reinterpret_cast<const int16_t*>(from), count, part, reinterpret_cast<int16_t*>(to));
  }
}

void InterleaveStrips(const Microkernels& kernels, const WindowGeometry& w,
                      const BandLayout& layout, int64_t staged_rows, uint8_t* scratch) {
  for (const int64_t strip : layout.strips) {
    if (strip >= staged_rows) break;
    // Rows below the window meet weights of zero, so any row will do for those below the band.
    const uint8_t* rows[4];
    for (int64_t i = 0; i < 4; ++i) {
      rows[i] = scratch + std::min(strip + i * w.dilation_h, staged_rows - 1) * layout.pitch;
    }
    kernels.interleave(
        layout.word, rows, layout.pitch,
        scratch + layout.staged_bytes + strip * layout.pitch * ValuesPerWord(layout.word));
  }
}

}  // namespace

std::optional<BandLayout> LayOutBands(const ConvolutionShape& shape, Word word) {
  const WindowGeometry& w = shape.window;
  constexpr double kMaxWords = 1 << 26;
  const double image = static_cast<double>(w.in_h) * w.in_w * w.in_c;
  const double padded_row = static_cast<double>(PaddedWidth(w)) * w.in_c;
  if (padded_row > kMaxWords) return std::nullopt;

  const bool interleaved = shape.depthwise() && word != Word::kFloat;
  const int64_t pixel_bytes = w.in_c * ValueBytes(word);
  // Depthwise kernels read whole vectors, which could pass the end of the input.
  const bool overreads = shape.depthwise() && w.in_c % kNarrowPanelWords != 0;
  BandLayout layout{.word = word, .staged = IsPadded(w) || overreads || word != Word::kFloat};
  const bool aligned = layout.staged && shape.depthwise();
  layout.pitch = RoundUp(PaddedWidth(w) * pixel_bytes, aligned ? kVectorBytes : 1);
  layout.rows = RowsPerBand(shape, layout.pitch);
  const int64_t input_rows = InputRows(w, layout.rows);
  const double band = static_cast<double>(layout.pitch) * input_rows / ValueBytes(word);
  if (band > std::min(kMaxWords, 64 * image + (1 << 20))) return std::nullopt;

  if (layout.staged) {
    layout.staged_bytes = RoundUp(input_rows * layout.pitch, kVectorBytes) + kVectorBytes;
  }
  const int64_t growth = interleaved ? ValuesPerWord(word) : 1;
  layout.scratch_bytes = layout.staged_bytes * (interleaved ? 1 + growth : 1);
  if (interleaved) layout.strips = ListStrips(w, layout);
  if (shape.groups == 1 && w.dilation_w == 1) layout.run_taps = w.filter_w;
  layout.group_pitch = shape.group_inputs() * ValueBytes(word) * growth;
  layout.run_words = RoundUp(layout.run_taps * layout.group_pitch, kWordBytes) / kWordBytes;
  ListOffsets(shape, layout.pitch * growth, pixel_bytes * growth, layout);
  return layout;
}

int32_t StagedZero(ElementFormat input, Word word) {
  if (word != Word::kQuad) return 0;
  return input.zero_point + (input.type == Element::kInt8 ? 128 : 0);
}

const uint8_t* StageBand(const Microkernels& kernels, const ConvolutionSpec& spec,
                         const BandLayout& layout, const Band& band, uint8_t* scratch) {
  const WindowGeometry& w = spec.shape.window;
  const int64_t row_values = int64_t{w.in_w} * w.in_c;
  const int64_t input_pitch = row_values * ElementBytes(spec.input.type);
  const int64_t top = w.input_row(band.first_row, 0);
  if (!layout.staged) return band.image + top * input_pitch;

  const int64_t rows = InputRows(w, band.rows);
  const int64_t row_bytes = row_values * ValueBytes(layout.word);
  const int64_t left = int64_t{w.pad_left} * w.in_c * ValueBytes(layout.word);
  const int64_t end = std::min<int64_t>(top + rows, w.in_h);
  const int zero = StagedZero(spec.input, layout.word);
  uint8_t* filled = scratch;
  for (int64_t row = std::max<int64_t>(top, 0); row < end;) {
    const int64_t together = row_bytes == layout.pitch ? end - row : 1;
    uint8_t* start = scratch + (row - top) * layout.pitch + left;
    std::memset(filled, zero, start - filled);
    Convert(kernels, spec.input, layout.word, band.part, band.image + row * input_pitch,
            together * row_values, start);
    filled = start + together * row_bytes;
    row += together;
  }
  std::memset(filled, zero, scratch + rows * layout.pitch + kVectorBytes - filled);
  if (layout.strips.empty()) return scratch;
  InterleaveStrips(kernels, w, layout, rows, scratch);
  return scratch + layout.staged_bytes;
}

}  // namespace tflq::simd
