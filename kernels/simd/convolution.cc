#include "kernels/simd/convolution.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "base/idle_threads.h"
#include "kernels/reference/convolution.h"
#include "kernels/requantizer.h"
#include "kernels/simd/band.h"
#include "kernels/simd/own_scratch.h"
#include "kernels/simd/packed_weights.h"
#include "kernels/simd/winograd.h"

namespace tflq::simd {
namespace {

constexpr int64_t kSumLimit = int64_t{1} << 31;

// The sums need more than 32 bits.
bool HasLongSums(const ConvolutionSpec& spec) {
  return spec.input.type == Element::kInt16 && spec.rescaling != Rescaling::kDoubleRounding;
}

class BandedConvolution final : public Convolution {
 public:
  BandedConvolution(const Microkernels& kernels, ConvolutionSpec spec, BandLayout layout)
      : kernels_(kernels),
        spec_(std::move(spec)),
        layout_(std::move(layout)),
        requantizer_(spec_),
        writes_output_(spec_.is_float() || PackedWeights::CanRescale(spec_, requantizer_)),
        weights_(kernels, spec_, layout_, requantizer_, writes_output_ && !spec_.is_float()) {
    if (writes_output_) return;
    const int64_t sums = layout_.pixel_offsets.size() * spec_.shape.out_c;
    sums_bytes_ = RoundUp(sums * kWordBytes, kVectorBytes);
    ListDoubles();
  }

  void SetWeights(const void* weights) override {
    weights_.Pack(weights);
    const int64_t max_sum = weights_.max_magnitude() << 15;
    splits_input_ = HasLongSums(spec_) && max_sum >= kSumLimit;
    doubles_suffice_ = !writes_output_ && DoublesSuffice(max_sum);
  }

  bool CopiesWeights() const override { return true; }

  int64_t ScratchBytes() const override {
    if (writes_output_) return layout_.scratch_bytes;
    return layout_.scratch_bytes + 2 * sums_bytes_ + spec_.shape.out_c * sizeof(int64_t);
  }

  void Run(const void* input, void* output, void* scratch) const override {
    RunFirstRows(spec_.shape.window.out_h, input, output, scratch);
  }

  // A piece is one panel of one band, or a whole band where the panels leave sums to rescale.
  void RunFirstRows(int64_t height, const void* input, void* output, void* scratch) const override {
    const WindowGeometry& w = spec_.shape.window;
    const int64_t image_bytes = int64_t{w.in_h} * w.in_w * w.in_c * ElementBytes(spec_.input.type);
    const int64_t row_bytes =
        int64_t{w.out_w} * spec_.shape.out_c * ElementBytes(spec_.output.type);
    const int64_t bands = (height + layout_.rows - 1) / layout_.rows;
    const int64_t pieces = writes_output_ ? std::ssize(weights_.panels()) : 1;
    const int64_t work = w.batch * height * w.out_w * spec_.shape.out_c * spec_.shape.depth();
    SplitAmongIdleThreads(w.batch * bands * pieces, work, [&](int64_t first, int64_t end) {
      const OwnScratch own(first == 0 ? scratch : nullptr, ScratchBytes());
      for (int64_t index = first / pieces; first < end; ++index) {
        const int64_t image = index / bands, row = index % bands * layout_.rows;
        const int64_t count = std::min(end, (index + 1) * pieces) - first;
        const Band band{static_cast<const uint8_t*>(input) + image * image_bytes, row,
                        std::min(layout_.rows, height - row)};
        uint8_t* rows = static_cast<uint8_t*>(output) + (image * w.out_h + row) * row_bytes;
        if (writes_output_) {
          RunPanels(band, weights_.panels().subspan(first - index * pieces, count), own.data(),
                    rows);
        } else {
          SumAndRescale(band, own.data(), rows);
        }
        first += count;
      }
    });
  }

 private:
  void ListDoubles() {
    const int64_t channels = spec_.shape.out_c;
    for (int64_t i = 0; i < channels + kVectorBytes / sizeof(double); ++i) {
      const int64_t channel = i < channels ? i : i % channels;
      const Multiplier& m = requantizer_.multiplier(channel);
      bias_.push_back(static_cast<double>(spec_.integer_bias[channel]));
      multipliers_.push_back(spec_.rescaling == Rescaling::kWide
                                 ? std::ldexp(ShortMantissa(m), std::min(m.exponent, 14) - 15)
                                 : spec_.multipliers[channel]);
    }
  }

  // MultiplyWide's product is exact in a double if it has up to 52 bits. With an exponent of -20 or
  // more, a longer one is clamped anyway.
  bool DoublesSuffice(int64_t max_sum) const {
    if (spec_.rescaling != Rescaling::kWide) return spec_.rescaling == Rescaling::kExact;
    for (int32_t channel = 0; channel < spec_.shape.out_c; ++channel) {
      const bool short_sum = max_sum + std::abs(spec_.integer_bias[channel]) < int64_t{1} << 37;
      if (!short_sum && requantizer_.multiplier(channel).exponent < -20) return false;
    }
    return true;
  }

  void RunPanels(const Band& band, std::span<const PackedWeights::Panel> panels, uint8_t* scratch,
                 void* output) const {
    const int64_t value_bytes = writes_output_ ? ElementBytes(spec_.output.type) : kWordBytes;
    const uint8_t* input = StageBand(kernels_, spec_, layout_, band, scratch);
    PanelJob job{.pixel_offsets =
                     std::span(layout_.pixel_offsets).first(band.rows * spec_.shape.window.out_w),
                 .run_offsets = layout_.run_offsets,
                 .run_words = layout_.run_words,
                 .output_pitch = spec_.shape.out_c * value_bytes,
                 .clamp = spec_.clamp,
                 .zero_point = spec_.output.zero_point,
                 // Ties differ only in negative results, which a ReLU clamps away.
                 .breaks_ties = spec_.rescaling == Rescaling::kDoubleRounding &&
                                spec_.clamp.lo < static_cast<float>(spec_.output.zero_point)};
    for (const PackedWeights::Panel& panel : panels) {
      job.input = input + panel.input_offset;
      job.panel = weights_.words(panel);
      job.output = static_cast<uint8_t*>(output) + panel.first_channel * value_bytes;
      job.channels = panel.channels;
      job.shifts_left = panel.shifts_left;
      panel.kernel.run(job);
    }
  }

  void SumAndRescale(Band band, uint8_t* scratch, void* output) const {
    uint8_t* free = scratch + layout_.scratch_bytes;
    RescaleJob job{.sums = reinterpret_cast<int32_t*>(free),
                   .count = band.rows * spec_.shape.window.out_w * spec_.shape.out_c,
                   .channels = spec_.shape.out_c,
                   .bias = bias_.data(),
                   .multipliers = multipliers_.data(),
                   .ties_up = spec_.rescaling == Rescaling::kWide,
                   .zero_point = spec_.output.zero_point,
                   .clamp = spec_.clamp};
    if (splits_input_) {
      band.part = Part::kHigh;
      RunPanels(band, weights_.panels(), scratch, free + sums_bytes_);
      job.high_sums = reinterpret_cast<const int32_t*>(free + sums_bytes_);
      band.part = Part::kLow;
    }
    RunPanels(band, weights_.panels(), scratch, job.sums);
    if (!doubles_suffice_) {
      return RescaleSingly(job, reinterpret_cast<int64_t*>(free + 2 * sums_bytes_), output);
    }
    kernels_.rescale(job);
    kernels_.narrow(job.sums, job.count, spec_.output.type, output);
  }

  void RescaleSingly(const RescaleJob& job, int64_t* pixel, void* output) const {
    for (int64_t first = 0; first < job.count; first += job.channels) {
      for (int64_t c = 0; c < job.channels; ++c) {
        pixel[c] =
            job.sums[first + c] + (splits_input_ ? int64_t{256} * job.high_sums[first + c] : 0);
      }
      output = requantizer_.WritePixel(pixel, output);
    }
  }

  const Microkernels kernels_;
  const ConvolutionSpec spec_;
  const BandLayout layout_;
  const Requantizer requantizer_;
  // Otherwise the panels write 32-bit sums, and the members after `weights_` say what follows.
  const bool writes_output_;
  PackedWeights weights_;

  int64_t sums_bytes_ = 0;
  std::vector<double> bias_;
  std::vector<double> multipliers_;
  bool splits_input_ = false;
  bool doubles_suffice_ = false;
};

// A single row uses each weight once, so packing would only cost time and memory.
bool IsOneRow(const ConvolutionShape& shape) {
  const WindowGeometry& w = shape.window;
  return w.batch == 1 && w.in_h == 1 && w.in_w == 1 && w.out_h == 1 && w.out_w == 1 &&
         w.taps() == 1 && shape.groups == 1 && shape.strides.in == 1;
}

class RowTimesMatrix final : public Convolution {
 public:
  static bool Suits(const ConvolutionSpec& spec) {
    const ConvolutionShape& shape = spec.shape;
    const int32_t depth = shape.window.in_c;
    return spec.is_float() && IsOneRow(shape) &&
           (shape.out_c == 1 || (depth >= 128 && shape.strides.out == depth));
  }

  RowTimesMatrix(const Microkernels& kernels, ConvolutionSpec spec)
      : kernels_(kernels), spec_(std::move(spec)) {}

  void SetWeights(const void* weights) override { weights_ = static_cast<const float*>(weights); }

  void Run(const void* input, void* output, void* /*scratch*/) const override {
    auto* products = static_cast<float*>(output);
    const int64_t depth = spec_.shape.depth(), units = spec_.shape.out_c;
    // Memory limits the speed, so each product counts as several.
    SplitAmongIdleThreads(units, 8 * units * depth, [&](int64_t first, int64_t end) {
      kernels_.dot_rows(static_cast<const float*>(input), weights_ + first * depth, end - first,
                        depth, products + first);
    });
    for (int32_t c = 0; c < spec_.shape.out_c; ++c) {
      products[c] = spec_.clamp.Clamp(products[c] + spec_.float_bias[c]);
    }
  }

 private:
  const Microkernels kernels_;
  const ConvolutionSpec spec_;
  const float* weights_ = nullptr;
};

// One row times one column of bytes, which a transformer's norm takes for each token.
class ByteDotProduct final : public Convolution {
 public:
  static bool Suits(const ConvolutionSpec& spec) {
    return spec.input.type == Element::kInt8 && spec.weights.type == Element::kInt8 &&
           IsOneRow(spec.shape) && spec.shape.out_c == 1 &&
           spec.shape.depth() < kSumLimit / (int64_t{255} * 255);
  }

  ByteDotProduct(const Microkernels& kernels, ConvolutionSpec spec)
      : kernels_(kernels), spec_(std::move(spec)), requantizer_(spec_) {}

  void SetWeights(const void* weights) override { weights_ = static_cast<const int8_t*>(weights); }

  void Run(const void* input, void* output, void* /*scratch*/) const override {
    const int64_t sum =
        kernels_.dot_bytes(static_cast<const int8_t*>(input), spec_.input.zero_point, weights_,
                           spec_.weights.zero_point, spec_.shape.depth());
    requantizer_.WritePixel(&sum, output);
  }

 private:
  const Microkernels kernels_;
  const ConvolutionSpec spec_;
  const Requantizer requantizer_;
  const int8_t* weights_ = nullptr;
};

Word ChooseWord(const Microkernels& kernels, const ConvolutionSpec& spec) {
  if (spec.is_float()) return Word::kFloat;
  const bool bytes = ElementBytes(spec.input.type) == 1 && spec.weights.type == Element::kInt8 &&
                     spec.weights.zero_point == 0;
  return bytes && kernels.has_quads ? Word::kQuad : Word::kPair;
}

// Even split into two parts, the input could overflow the panels' sums.
bool IsTooDeep(const ConvolutionSpec& spec) {
  const int64_t max_weight = int64_t{1} << (spec.weights.type == Element::kInt16 ? 15 : 8);
  return HasLongSums(spec) && spec.shape.depth() >= kSumLimit / (128 * max_weight);
}

// A window of one pixel needs no rows: as one long column, a whole batch is tiled without waste.
void FlattenPointwise(WindowGeometry& w) {
  const int64_t pixels = int64_t{w.batch} * w.in_h * w.in_w;
  if (w.taps() > 1 || w.stride_h > 1 || w.stride_w > 1 || w.in_h != w.out_h || w.in_w != w.out_w ||
      pixels >= kSumLimit) {
    return;
  }
  w = DenseShape(static_cast<int32_t>(pixels), w.in_c, 1).window;
}

}  // namespace

std::unique_ptr<Convolution> MakeConvolution(ConvolutionSpec spec, const Microkernels& kernels) {
  if (kernels.choose != nullptr && !IsTooDeep(spec)) {
    if (SuitsWinograd(spec)) return MakeWinogradConvolution(std::move(spec), kernels);
    FlattenPointwise(spec.shape.window);
    if (RowTimesMatrix::Suits(spec)) {
      return std::make_unique<RowTimesMatrix>(kernels, std::move(spec));
    }
    if (ByteDotProduct::Suits(spec)) {
      return std::make_unique<ByteDotProduct>(kernels, std::move(spec));
    }
    if (auto layout = LayOutBands(spec.shape, ChooseWord(kernels, spec))) {
      return std::make_unique<BandedConvolution>(kernels, std::move(spec), *std::move(layout));
    }
  }
  return reference::MakeConvolution(std::move(spec));
}

}  // namespace tflq::simd
