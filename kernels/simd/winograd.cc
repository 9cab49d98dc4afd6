#include "kernels/simd/winograd.h"

#include <algorithm>
#include <array>

#include "base/idle_threads.h"
#include "kernels/simd/band.h"
#include "kernels/simd/convolution.h"
#include "kernels/simd/own_scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using TileLanes = hn::CappedTag<float, 16>;
using TileVector = hn::Vec<TileLanes>;

// From six inputs along one axis to their values at the six points.
template <typename Load>
HWY_INLINE void EvaluateInputs(Load load, float* to, int64_t pitch) {
  const TileLanes d;
  const TileVector two = hn::Set(d, 2), four = hn::Set(d, 4);
  const TileVector x0 = load(0), x1 = load(1), x2 = load(2), x3 = load(3), x4 = load(4);
  const TileVector even_at_1 = hn::NegMulAdd(four, x2, x4), odd_at_1 = hn::NegMulAdd(four, x1, x3);
  const TileVector even_at_2 = hn::Sub(x4, x2), odd_at_2 = hn::Sub(x3, x1);
  hn::StoreU(hn::MulAdd(four, hn::Sub(x0, x2), even_at_2), d, to);
  hn::StoreU(hn::Add(even_at_1, odd_at_1), d, to + pitch);
  hn::StoreU(hn::Sub(even_at_1, odd_at_1), d, to + 2 * pitch);
  hn::StoreU(hn::MulAdd(two, odd_at_2, even_at_2), d, to + 3 * pitch);
  hn::StoreU(hn::NegMulAdd(two, odd_at_2, even_at_2), d, to + 4 * pitch);
  hn::StoreU(hn::NegMulAdd(four, odd_at_2, hn::Sub(load(5), x3)), d, to + 5 * pitch);
}

// From the products at the six points to four outputs along one axis.
template <typename Store>
HWY_INLINE void InterpolateOutputs(const float* from, int64_t pitch, Store store) {
  const TileLanes d;
  const TileVector p1 = hn::LoadU(d, from + pitch), p2 = hn::LoadU(d, from + 2 * pitch);
  const TileVector p3 = hn::LoadU(d, from + 3 * pitch), p4 = hn::LoadU(d, from + 4 * pitch);
  const TileVector even_at_1 = hn::Add(p1, p2), odd_at_1 = hn::Sub(p1, p2);
  const TileVector even_at_2 = hn::Add(p3, p4), odd_at_2 = hn::Sub(p3, p4);
  store(0, hn::Add(hn::Add(hn::LoadU(d, from), even_at_1), even_at_2));
  store(1, hn::MulAdd(hn::Set(d, 2), odd_at_2, odd_at_1));
  store(2, hn::MulAdd(hn::Set(d, 4), even_at_2, even_at_1));
  store(3, hn::Add(hn::MulAdd(hn::Set(d, 8), odd_at_2, odd_at_1), hn::LoadU(d, from + 5 * pitch)));
}

}  // namespace

// `pixels` are the tile's 36, row by row. The values of one point are `pitch` from the next.
void EvaluateTile(const float* const* pixels, int64_t channels, float* to, int64_t pitch) {
  const TileLanes d;
  const int64_t lanes = hn::Lanes(d);
  HWY_ALIGN float columns[36 * hn::MaxLanes(d)];
  for (int64_t c = 0; c < channels; c += lanes) {
    for (int64_t x = 0; x < 6; ++x) {
      EvaluateInputs([&](int64_t y) HWY_ATTR { return hn::LoadU(d, pixels[6 * y + x] + c); },
                     columns + x * lanes, 6 * lanes);
    }
    for (int64_t y = 0; y < 6; ++y) {
      EvaluateInputs([&](int64_t x) HWY_ATTR { return hn::Load(d, columns + (6 * y + x) * lanes); },
                     to + 6 * y * pitch + c, pitch);
    }
  }
}

void InterpolateTile(const float* from, int64_t pitch, std::span<const float> bias, Range clamp,
                     float* const* pixels) {
  const TileLanes d;
  const int64_t lanes = hn::Lanes(d);
  const TileVector lo = hn::Set(d, clamp.lo), hi = hn::Set(d, clamp.hi);
  HWY_ALIGN float columns[24 * hn::MaxLanes(d)];
  for (int64_t c = 0; c < std::ssize(bias); c += lanes) {
    for (int64_t x = 0; x < 6; ++x) {
      InterpolateOutputs(from + x * pitch + c, 6 * pitch, [&](int64_t y, TileVector sum) HWY_ATTR {
        hn::Store(sum, d, columns + (6 * y + x) * lanes);
      });
    }
    const TileVector offset = hn::LoadU(d, &bias[c]);
    for (int64_t y = 0; y < 4; ++y) {
      InterpolateOutputs(columns + 6 * y * lanes, lanes, [&](int64_t x, TileVector sum) HWY_ATTR {
        // In this order a NaN comes through.
        hn::StoreU(hn::Min(hi, hn::Max(lo, hn::Add(sum, offset))), d, pixels[4 * y + x] + c);
      });
    }
  }
}

// Sets each of `to` to the sum of the nine taps' weights, each times its factor.
void CombineTaps(const float* taps, int64_t pitch, const std::array<float, 9>& factors,
                 std::span<float> to) {
  const TileLanes d;
  for (size_t c = 0; c < to.size(); c += hn::Lanes(d)) {
    TileVector sum = hn::Zero(d);
    for (int64_t tap = 0; tap < 9; ++tap)
      sum = hn::MulAdd(hn::Set(d, factors[tap]), hn::LoadU(d, taps + tap * pitch + c), sum);
    hn::StoreU(sum, d, &to[c]);
  }
}

}  // namespace tflq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq::simd {
namespace {

HWY_EXPORT(EvaluateTile);
HWY_EXPORT(InterpolateTile);
HWY_EXPORT(CombineTaps);

constexpr int64_t kTileSide = 4;
constexpr int64_t kSide = 6;
constexpr int64_t kPoints = kSide * kSide;
constexpr int64_t kChannelMultiple = 16;
// Enough tiles at once that reading the weights costs little, and few enough to stay in the cache.
constexpr int64_t kTilesAtOnce = 30;
constexpr int64_t kFewestTiles = 12;
// The weights take four times the memory.
constexpr int64_t kMostChannelPairs = 1 << 16;

// From three weights along one axis to their values at the six points.
constexpr float kWeightFactors[kSide][3] = {{1.0f / 4, 0, 0},
                                            {-1.0f / 6, -1.0f / 6, -1.0f / 6},
                                            {-1.0f / 6, 1.0f / 6, -1.0f / 6},
                                            {1.0f / 24, 1.0f / 12, 1.0f / 6},
                                            {1.0f / 24, -1.0f / 12, 1.0f / 6},
                                            {0, 0, 1}};

int64_t TilesAlong(int64_t extent) { return (extent + kTileSide - 1) / kTileSide; }
int64_t CountTiles(const WindowGeometry& w) {
  return w.batch * TilesAlong(w.out_h) * TilesAlong(w.out_w);
}

class WinogradConvolution final : public Convolution {
 public:
  WinogradConvolution(ConvolutionSpec spec, const Microkernels& kernels)
      : spec_(std::move(spec)),
        window_(spec_.shape.window),
        tiles_(CountTiles(window_)),
        chunks_((tiles_ + kTilesAtOnce - 1) / kTilesAtOnce),
        chunk_tiles_((tiles_ + chunks_ - 1) / chunks_),
        // The spare cache line keeps the points from competing for the same cache sets.
        input_pitch_(chunk_tiles_ * window_.in_c + kChannelMultiple),
        output_pitch_(chunk_tiles_ * spec_.shape.out_c + kChannelMultiple),
        zeros_(window_.in_c) {
    const ConvolutionSpec product = {
        .shape = DenseShape(static_cast<int32_t>(chunk_tiles_), window_.in_c, spec_.shape.out_c),
        .float_bias = std::vector<float>(spec_.shape.out_c)};
    for (std::unique_ptr<Convolution>& each : products_) each = MakeConvolution(product, kernels);
  }

  void SetWeights(const void* weights) override {
    const ConvolutionShape& shape = spec_.shape;
    const int64_t inputs = window_.in_c;
    std::vector<float> evaluated(inputs * shape.out_c);
    for (int64_t point = 0; point < kPoints; ++point) {
      std::array<float, 9> factors;
      for (size_t tap = 0; tap < factors.size(); ++tap) {
        factors[tap] =
            kWeightFactors[point / kSide][tap / 3] * kWeightFactors[point % kSide][tap % 3];
      }
      for (int64_t o = 0; o < shape.out_c; ++o) {
        HWY_DYNAMIC_DISPATCH(CombineTaps)
        (static_cast<const float*>(weights) + o * shape.strides.out, shape.strides.tap, factors,
         std::span(evaluated).subspan(o * inputs, inputs));
      }
      products_[point]->SetWeights(evaluated.data());
    }
  }

  bool CopiesWeights() const override { return true; }

  int64_t ScratchBytes() const override {
    return (kPoints * (input_pitch_ + output_pitch_) + spec_.shape.out_c) * kWordBytes;
  }

  void Run(const void* input, void* output, void* scratch) const override {
    const int64_t work = tiles_ * kPoints * window_.in_c * spec_.shape.out_c;
    SplitAmongIdleThreads(chunks_, work, [&](int64_t first, int64_t end) {
      const OwnScratch own(first == 0 ? scratch : nullptr, ScratchBytes());
      for (int64_t chunk = first; chunk < end; ++chunk) {
        RunChunk(chunk * chunk_tiles_, static_cast<const float*>(input),
                 static_cast<float*>(output), reinterpret_cast<float*>(own.data()));
      }
    });
  }

 private:
  struct Tile {
    int64_t image = 0;
    int64_t top = 0;
    int64_t left = 0;
  };

  Tile TileAt(int64_t index) const {
    const int64_t across = TilesAlong(window_.out_w), down = TilesAlong(window_.out_h);
    return {index / across / down, index / across % down * kTileSide, index % across * kTileSide};
  }

  std::array<const float*, kPoints> InputsOf(Tile tile, const float* input) const {
    const WindowGeometry& w = window_;
    std::array<const float*, kPoints> pixels;
    for (int64_t y = 0; y < kSide; ++y) {
      for (int64_t x = 0; x < kSide; ++x) {
        const int64_t row = tile.top + y - w.pad_top, column = tile.left + x - w.pad_left;
        const bool inside = row >= 0 && row < w.in_h && column >= 0 && column < w.in_w;
        pixels[y * kSide + x] =
            inside ? input + ((tile.image * w.in_h + row) * w.in_w + column) * w.in_c
                   : zeros_.data();
      }
    }
    return pixels;
  }

  std::array<float*, kTileSide * kTileSide> OutputsOf(Tile tile, float* output,
                                                      float* discarded) const {
    const WindowGeometry& w = window_;
    std::array<float*, kTileSide * kTileSide> pixels;
    for (int64_t y = 0; y < kTileSide; ++y) {
      for (int64_t x = 0; x < kTileSide; ++x) {
        const int64_t row = tile.top + y, column = tile.left + x;
        pixels[y * kTileSide + x] =
            row < w.out_h && column < w.out_w
                ? output + ((tile.image * w.out_h + row) * w.out_w + column) * spec_.shape.out_c
                : discarded;
      }
    }
    return pixels;
  }

  void RunChunk(int64_t first_tile, const float* input, float* output, float* scratch) const {
    float* const evaluated = scratch;
    float* const multiplied = evaluated + kPoints * input_pitch_;
    float* const discarded = multiplied + kPoints * output_pitch_;
    // The last chunk is filled up with copies of the last tile.
    for (int64_t t = 0; t < chunk_tiles_; ++t) {
      const auto pixels = InputsOf(TileAt(std::min(first_tile + t, tiles_ - 1)), input);
      HWY_DYNAMIC_DISPATCH(EvaluateTile)
      (pixels.data(), window_.in_c, evaluated + t * window_.in_c, input_pitch_);
    }
    for (int64_t point = 0; point < kPoints; ++point) {
      products_[point]->Run(evaluated + point * input_pitch_, multiplied + point * output_pitch_,
                            nullptr);
    }
    for (int64_t t = 0; t < std::min(chunk_tiles_, tiles_ - first_tile); ++t) {
      const auto pixels = OutputsOf(TileAt(first_tile + t), output, discarded);
      HWY_DYNAMIC_DISPATCH(InterpolateTile)
      (multiplied + t * spec_.shape.out_c, output_pitch_, spec_.float_bias, spec_.clamp,
       pixels.data());
    }
  }

  const ConvolutionSpec spec_;
  const WindowGeometry& window_;
  const int64_t tiles_;
  const int64_t chunks_;
  const int64_t chunk_tiles_;
  // Floats from one point's values for a chunk of tiles to the next one's.
  const int64_t input_pitch_;
  const int64_t output_pitch_;
  const std::vector<float> zeros_;
  std::array<std::unique_ptr<Convolution>, kPoints> products_;
};

}  // namespace

bool SuitsWinograd(const ConvolutionSpec& spec) {
  const ConvolutionShape& shape = spec.shape;
  const WindowGeometry& w = shape.window;
  const bool plain_window = w.filter_h == 3 && w.filter_w == 3 && w.stride_h == 1 &&
                            w.stride_w == 1 && w.dilation_h == 1 && w.dilation_w == 1;
  const bool whole_vectors = shape.groups == 1 && shape.strides.in == 1 &&
                             w.in_c % kChannelMultiple == 0 && shape.out_c % kChannelMultiple == 0;
  // A tile costs as much as about seven pixels do directly.
  const bool fills_tiles = int64_t{w.batch} * w.out_h * w.out_w >= 10 * CountTiles(w);
  return spec.is_float() && plain_window && whole_vectors && fills_tiles &&
         CountTiles(w) >= kFewestTiles && int64_t{w.in_c} * shape.out_c <= kMostChannelPairs;
}

std::unique_ptr<Convolution> MakeWinogradConvolution(ConvolutionSpec spec,
                                                     const Microkernels& kernels) {
  return std::make_unique<WinogradConvolution>(std::move(spec), kernels);
}

}  // namespace tflq::simd
#endif
