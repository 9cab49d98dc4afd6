#include "kernels/simd/packed_weights.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>

#include "kernels/matrix.h"

namespace tflq::simd {
namespace {

// The result must land in the upper word, which takes one more bit where nothing shifts right.
int LeftShift(const Multiplier& multiplier) {
  return multiplier.exponent < 0 || multiplier.mantissa == 0 ? 0 : multiplier.exponent + 1;
}

std::vector<int64_t> TapPlaces(const ConvolutionShape& shape, const BandLayout& layout) {
  const int64_t values = ValuesPerWord(layout.word), columns = shape.window.filter_w;
  std::vector<int64_t> places(shape.window.taps());
  for (int64_t tap = 0; tap < places.size(); ++tap) {
    const int64_t row = tap / columns;
    places[tap] = shape.depthwise()
                      ? (row / values * columns + tap % columns) * values + row % values
                      : tap / layout.run_taps * layout.run_words * values +
                            tap % layout.run_taps * shape.group_inputs();
  }
  return places;
}

}  // namespace

PackedWeights::PackedWeights(const Microkernels& kernels, const ConvolutionSpec& spec,
                             const BandLayout& layout, const Requantizer& requantizer,
                             bool rescales)
    : spec_(spec),
      layout_(layout),
      rescales_(rescales),
      tap_places_(TapPlaces(spec.shape, layout)) {
  const ConvolutionShape& shape = spec.shape;
  const PanelKind kind{layout.word, shape.depthwise(),
                       rescales ? ElementBytes(spec.output.type) : kWordBytes};
  const int64_t rows = (rescales ? kHeaderRows : 1) + layout.run_offsets.size() * layout.run_words;
  const int32_t together = kind.depthwise ? shape.out_c : shape.group_outputs();
  int64_t total = 0;
  for (int32_t channel = 0; channel < shape.out_c; channel += panels_.back().channels) {
    const int32_t left = together - channel % together;
    const PanelKernel kernel = kernels.choose(kind, left);
    const int64_t group = channel / shape.group_outputs();
    panels_.push_back(
        {kernel, channel, std::min(left, kernel.width), group * layout.group_pitch, total});
    total += RoundUp(rows * kernel.width, kVectorBytes / kWordBytes);
  }

  size_t space = total * kWordBytes + kVectorBytes;
  storage_ = std::make_unique<int32_t[]>(space / kWordBytes);
  void* start = storage_.get();
  words_ = static_cast<int32_t*>(std::align(kVectorBytes, total * kWordBytes, start, space));
  if (!rescales) return;
  for (Panel& panel : panels_) WriteRescaling(requantizer, panel);
}

bool PackedWeights::CanRescale(const ConvolutionSpec& spec, const Requantizer& requantizer) {
  if (spec.rescaling == Rescaling::kExact || spec.input.type != spec.output.type) return false;
  const auto max_value = [](Element type) -> int64_t {
    return type == Element::kInt16 ? 1 << 15 : 255;
  };
  const int64_t depth = std::min<int64_t>(spec.shape.depth(), int64_t{1} << 31);
  const int64_t max_products = depth * max_value(spec.input.type) * max_value(spec.weights.type);
  for (int32_t channel = 0; channel < spec.shape.out_c; ++channel) {
    const Multiplier& multiplier = requantizer.multiplier(channel);
    const int shift = LeftShift(multiplier);
    if (multiplier.mantissa < 0 || shift > 14) return false;
    // Only there do the panels wrap just as the definition does.
    if (shift == 0 && spec.rescaling == Rescaling::kDoubleRounding) continue;
    if ((max_products + std::abs(spec.integer_bias[channel])) >> (31 - shift) != 0) return false;
  }
  return true;
}

void PackedWeights::WriteRescaling(const Requantizer& requantizer, Panel& panel) {
  const auto row = [&](HeaderRow index) {
    return words_ + panel.start + int64_t{index} * panel.kernel.width;
  };
  for (int64_t lane = 0; lane < panel.channels; ++lane) {
    const Multiplier& multiplier = requantizer.multiplier(panel.first_channel + lane);
    const int right = -multiplier.exponent;
    panel.shifts_left |= LeftShift(multiplier) > 0;
    row(kLeftShift)[lane] = LeftShift(multiplier);
    row(kRightShift)[lane] = std::max(right - 1, 0);
    int64_t rounding = int64_t{1} << (30 + std::max(right, 1));
    if (spec_.rescaling == Rescaling::kWide) {
      row(kMantissa)[lane] = ShortMantissa(multiplier) * (1 << 16);
    } else {
      row(kMantissa)[lane] = multiplier.mantissa;
      row(kTieBreak)[lane] = right > 0 ? std::numeric_limits<int32_t>::min() : 0;
      rounding += right > 0 ? 1 << 30 : 0;
    }
    std::memcpy(row(lane % 2 == 0 ? kEvenRounding : kOddRounding) + lane / 2 * 2, &rounding,
                sizeof(rounding));
  }
}

template <typename Packed, typename Stored>
void PackedWeights::PackChannel(const Stored* weights, const Panel& panel, int64_t lane) {
  constexpr uint64_t kValues = kWordBytes / sizeof(Packed);
  const int64_t channel = panel.first_channel + lane, inputs = spec_.shape.group_inputs();
  const WeightStrides strides = spec_.shape.strides;
  const int32_t zero_point = spec_.weights.zero_point;
  const int64_t pitch = int64_t{panel.kernel.width} * kWordBytes;
  int32_t& bias = words_[panel.start + lane];
  uint8_t* first = reinterpret_cast<uint8_t*>(&bias) + (rescales_ ? kHeaderRows : 1) * pitch;

  // Quads need the sum of the weights, to cancel the staged zero. Pairs need that of their sizes.
  int64_t total = 0;
  const auto pack = [&](Stored stored, uint8_t* to) {
    auto value = static_cast<Packed>(stored);
    if constexpr (kValues == 4) total += value;
    if constexpr (kValues == 2) {
      value = static_cast<Packed>(value - zero_point);
      total += std::abs(value);
    }
    std::memcpy(to, &value, sizeof(value));
  };
  for (size_t tap = 0; tap < tap_places_.size(); ++tap) {
    const Stored* from = weights + channel * strides.out + tap * strides.tap;
    uint64_t place = tap_places_[tap];
    int64_t i = 0;
    if (place % kValues == 0) {
      for (uint8_t* to = first + place / kValues * pitch; i + kValues <= inputs;
           i += kValues, to += pitch) {
#pragma GCC unroll 4
        for (uint64_t part = 0; part < kValues; ++part)
          pack(from[(i + part) * strides.in], to + part * sizeof(Packed));
      }
    }
    for (place += i; i < inputs; ++i, ++place) {
      pack(from[i * strides.in],
           first + place / kValues * pitch + place % kValues * sizeof(Packed));
    }
  }

  if (kValues == 2) max_magnitude_ = std::max(max_magnitude_, total);
  bias = static_cast<int32_t>((rescales_ ? spec_.integer_bias[channel] : 0) -
                              total * StagedZero(spec_.input, layout_.word));
}

template <typename Packed, typename Stored>
void PackedWeights::PackAs(const Stored* weights) {
  max_magnitude_ = 0;
  for (const Panel& panel : panels_) {
    for (int64_t lane = 0; lane < panel.channels; ++lane) PackChannel<Packed>(weights, panel, lane);
  }
}

void PackedWeights::PackFloats(const float* weights) {
  const int64_t inputs = spec_.shape.group_inputs();
  const WeightStrides strides = spec_.shape.strides;
  for (const Panel& panel : panels_) {
    const int64_t pitch = panel.kernel.width;
    auto* biases = reinterpret_cast<float*>(&words_[panel.start]);
    std::memcpy(biases, &spec_.float_bias[panel.first_channel], panel.channels * sizeof(float));
    for (size_t tap = 0; tap < tap_places_.size(); ++tap) {
      const float* from = weights + panel.first_channel * strides.out + tap * strides.tap;
      CopyMatrix({from, inputs, panel.channels, strides.in, strides.out},
                 {biases + (1 + tap_places_[tap]) * pitch, inputs, panel.channels, pitch});
    }
  }
}

void PackedWeights::Pack(const void* weights) {
  if (layout_.word == Word::kFloat) return PackFloats(static_cast<const float*>(weights));
  if (layout_.word == Word::kQuad) return PackAs<int8_t>(static_cast<const int8_t*>(weights));
  VisitInteger(spec_.weights.type,
               [&]<typename T>(T) { PackAs<int16_t>(static_cast<const T*>(weights)); });
}

}  // namespace tflq::simd
