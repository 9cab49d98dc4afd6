#include "kernels/simd/packed_weights.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <type_traits>

namespace tflq::simd {
namespace {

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
  const PanelKind kind{layout.word, shape.depthwise(), rescales};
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

  storage_.resize(total + kVectorBytes / kWordBytes);
  void* start = storage_.data();
  size_t space = storage_.size() * kWordBytes;
  words_ = static_cast<int32_t*>(std::align(kVectorBytes, total * kWordBytes, start, space));
  if (!rescales) return;
  for (Panel& panel : panels_) WriteRescaling(requantizer, panel);
}

void PackedWeights::WriteRescaling(const Requantizer& requantizer, Panel& panel) {
  const int32_t zero_point = spec_.output.zero_point;
  panel.general_rescaling = spec_.clamp.lo < static_cast<float>(zero_point);
  for (int64_t lane = 0; lane < panel.channels; ++lane) {
    const auto header = [&](HeaderRow row) -> int32_t& {
      return words_[panel.start + int64_t{row} * panel.kernel.width + lane];
    };
    const Multiplier& multiplier = requantizer.multiplier(panel.first_channel + lane);
    const bool shifts_right = multiplier.exponent < 0;
    panel.general_rescaling |= multiplier.exponent > 0;
    header(kLeftShift) = std::max(multiplier.exponent, 0);
    header(kMantissa) = multiplier.mantissa;
    header(kNegativeBelow) = shifts_right ? 0 : std::numeric_limits<int32_t>::min();
    header(kFirstShift) = shifts_right ? -multiplier.exponent - 1 : 0;
    header(kOffset) = shifts_right ? 2 * zero_point + 1 : zero_point;
    header(kSecondShift) = shifts_right ? 1 : 0;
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

  int64_t sum = 0, magnitude = 0;
  for (int64_t tap = 0; tap < tap_places_.size(); ++tap) {
    const Stored* from = weights + channel * strides.out + tap * strides.tap;
    uint64_t place = tap_places_[tap];
    for (int64_t i = 0; i < inputs; ++i, ++place) {
      Packed value = static_cast<Packed>(from[i * strides.in]);
      if constexpr (std::is_integral_v<Packed>) {
        value = static_cast<Packed>(value - zero_point);
        sum += value;
        magnitude += std::abs(value);
      }
      std::memcpy(first + place / kValues * pitch + place % kValues * sizeof(Packed), &value,
                  sizeof(Packed));
    }
  }

  if constexpr (std::is_integral_v<Packed>) {
    max_magnitude_ = std::max(max_magnitude_, magnitude);
    bias = static_cast<int32_t>((rescales_ ? spec_.integer_bias[channel] : 0) -
                                sum * StagedZero(spec_.input, layout_.word));
  } else {
    bias = std::bit_cast<int32_t>(spec_.float_bias[channel]);
  }
}

template <typename Packed, typename Stored>
void PackedWeights::PackAs(const Stored* weights) {
  max_magnitude_ = 0;
  for (const Panel& panel : panels_) {
    for (int64_t lane = 0; lane < panel.channels; ++lane) PackChannel<Packed>(weights, panel, lane);
  }
}

void PackedWeights::Pack(const void* weights) {
  if (layout_.word == Word::kFloat) return PackAs<float>(static_cast<const float*>(weights));
  if (layout_.word == Word::kQuad) return PackAs<int8_t>(static_cast<const int8_t*>(weights));
  VisitInteger(spec_.weights.type,
               [&]<typename T>(T) { PackAs<int16_t>(static_cast<const T*>(weights)); });
}

}  // namespace tflq::simd
