// The register-blocked loops behind PanelKernel, compiled once for each Highway target.

#if defined(TFLQ_KERNELS_SIMD_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLQ_KERNELS_SIMD_PANEL_INL_H_
#undef TFLQ_KERNELS_SIMD_PANEL_INL_H_
#else
#define TFLQ_KERNELS_SIMD_PANEL_INL_H_
#endif

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "hwy/highway.h"
#include "kernels/simd/microkernels.h"

#undef TFLQ_HAS_VECTORS
#undef TFLQ_HAS_AVX512
#define TFLQ_HAS_VECTORS \
  (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128 && !HWY_HAVE_SCALABLE && HWY_HAVE_FLOAT64)
#define TFLQ_HAS_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define TFLQ_UNROLL _Pragma("GCC unroll 8")

#if TFLQ_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace tflq::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kLanes = HWY_LANES(int32_t);
// With two vectors of channels, this many pixels fill AVX2's registers, and half of the others'.
constexpr int kTilePixels = HWY_TARGET == HWY_AVX2 ? 6 : 8;

template <Word kWord, class D>
HWY_INLINE hn::Vec<D> MultiplyAdd(D d, hn::Vec<D> input, hn::Vec<D> weights, hn::Vec<D> sum) {
  if constexpr (kWord == Word::kFloat) {
    return hn::MulAdd(input, weights, sum);
  } else if constexpr (kWord == Word::kPair) {
#if HWY_TARGET == HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL
    // Left to itself, GCC computes all of a tile's products first, and spills the sums for them.
    hn::Vec<D> products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sum.raw), "=&x"(products.raw)
        : "x"(input.raw), "x"(weights.raw));
    (void)d;
    return sum;
#else
    const hn::Repartition<int16_t, D> d16;
    auto rest = hn::Zero(d);
    const auto products = hn::ReorderWidenMulAccumulate(
        d, hn::BitCast(d16, input), hn::BitCast(d16, weights), hn::Zero(d), rest);
    return hn::Add(sum, hn::RearrangeToOddPlusEven(products, rest));
#endif
  } else {
#if TFLQ_HAS_AVX512
    // Highway 1.0 has no such operation, and the intrinsic would need a target of its own.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(input.raw), "v"(weights.raw));
#endif
    return sum;
  }
}

template <class D>
HWY_INLINE hn::Vec<D> LoadWords(D d, const void* from) {
  const hn::Repartition<uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, static_cast<const uint8_t*>(from)));
}

template <class D>
HWY_INLINE hn::Vec<D> BroadcastWord(D d, const uint8_t* from) {
  hn::TFromD<D> word;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(d, word);
}

// The low byte of each lane.
template <class D>
HWY_INLINE hn::Vec<hn::Rebind<uint8_t, D>> LowBytes(D, hn::Vec<D> words) {
#if TFLQ_HAS_AVX512
  // The masked forms, since GCC 12 warns about the others.
  if constexpr (sizeof(words) == 64) {
    return {_mm512_maskz_cvtepi32_epi8(0xFFFF, words.raw)};
  } else {
    return {_mm256_maskz_cvtepi32_epi8(0xFF, words.raw)};
  }
#else
  return hn::TruncateTo(hn::Rebind<uint8_t, D>(), hn::BitCast(hn::RebindToUnsigned<D>(), words));
#endif
}

// The upper words of two vectors of 64-bit lanes, in turns.
template <class D, class V64>
HWY_INLINE hn::Vec<D> UpperWords(D d, V64 even, V64 odd) {
#if TFLQ_HAS_AVX512
  if constexpr (sizeof(even) == 64) {
    return {_mm512_mask_shuffle_epi32(odd.raw, 0x5555, even.raw, _MM_PERM_CDAB)};
  } else {
    return {_mm256_mask_shuffle_epi32(odd.raw, 0x55, even.raw, _MM_PERM_CDAB)};
  }
#else
  return hn::OddEven(hn::BitCast(d, odd), hn::Reverse2(d, hn::BitCast(d, even)));
#endif
}

// Up to kPixels by kVectors vectors of sums, held in registers.
template <Word kWord, bool kDepthwise, int kOutputBytes, int kVectorLanes, int kVectors>
class PanelLoop {
 public:
  static constexpr int kWidth = kVectorLanes * kVectors;

  static void Run(const PanelJob& shared_job) {
    // A copy, since any byte that is stored could otherwise change it.
    const PanelJob job = shared_job;
    const int64_t pixels = job.pixel_offsets.size();
    int64_t done = 0;
    while (pixels >= kTilePixels && pixels - done > 2) {
      // The last tile overlaps the one before.
      done = std::min(done, pixels - kTilePixels);
      RunTile<kTilePixels>(job, done);
      done += kTilePixels;
    }
    for (; done < pixels; ++done) RunTile<1>(job, done);
  }

 private:
  using D = hn::FixedTag<std::conditional_t<kWord == Word::kFloat, float, int32_t>, kVectorLanes>;
  using V = hn::Vec<D>;
  static constexpr bool kRescales = kOutputBytes < kWordBytes;

  template <int kPixels>
  static HWY_INLINE void RunTile(const PanelJob& job, int64_t first_pixel) {
    V sums[kVectors][kPixels];
    Accumulate(job, first_pixel, sums);
    TFLQ_UNROLL for (int v = 0; v < kVectors; ++v) {
      Finish(job, job.panel + v * kVectorLanes, sums[v]);
    }
    uint8_t* output = job.output + first_pixel * job.output_pitch;
    if (HWY_LIKELY(job.channels == kWidth)) return Store(sums, output, job.output_pitch);
    alignas(kWordBytes) uint8_t whole[kPixels * kWidth * kOutputBytes];
    Store(sums, whole, kWidth * kOutputBytes);
    CopyChannels(whole, kPixels, job.channels * kOutputBytes, output, job.output_pitch);
  }

  template <int kPixels>
  static HWY_INLINE void Accumulate(const PanelJob& job, int64_t first_pixel,
                                    V (&sums)[kVectors][kPixels]) {
    const D d;
    const uint8_t* pixels[kPixels];
    TFLQ_UNROLL for (int p = 0; p < kPixels; ++p) {
      pixels[p] = job.input + job.pixel_offsets[first_pixel + p];
      TFLQ_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v][p] = LoadWords(d, job.panel + kBias * kWidth + v * kVectorLanes);
      }
    }
    const int32_t* row = job.panel + (kRescales ? kHeaderRows : 1) * kWidth;
    const int32_t* run = job.run_offsets.data();
    const int32_t* const last_run = run + job.run_offsets.size();
    do {
      int64_t at = *run;
      const int64_t end = at + job.run_words * kWordBytes;
      do {
        V weights[kVectors];
        TFLQ_UNROLL for (int v = 0; v < kVectors; ++v) {
          weights[v] = LoadWords(d, row + v * kVectorLanes);
        }
        TFLQ_UNROLL for (int p = 0; p < kPixels; ++p) {
          TFLQ_UNROLL for (int v = 0; v < kVectors; ++v) {
            const V input = kDepthwise
                                ? LoadWords(d, pixels[p] + at + v * kVectorLanes * kWordBytes)
                                : BroadcastWord(d, pixels[p] + at);
            sums[v][p] = MultiplyAdd<kWord>(d, input, weights[v], sums[v][p]);
          }
        }
        row += kWidth;
        at += kWordBytes;
      } while (!kDepthwise && at != end);
    } while (++run != last_run);
  }

  template <int kPixels>
  static HWY_INLINE void Finish(const PanelJob& job, const int32_t* header, V (&sums)[kPixels]) {
    if constexpr (kRescales) Rescale(job, header, sums);
    if constexpr (kRescales || kWord == Word::kFloat) {
      const V lo = hn::Set(D(), static_cast<hn::TFromD<D>>(job.clamp.lo));
      const V hi = hn::Set(D(), static_cast<hn::TFromD<D>>(job.clamp.hi));
      // In this order a NaN comes through.
      TFLQ_UNROLL for (V& sum : sums) sum = hn::Min(hi, hn::Max(lo, sum));
    }
  }

  template <int kPixels>
  static HWY_INLINE void Rescale(const PanelJob& job, const int32_t* header, V (&sums)[kPixels]) {
    const D d;
    const hn::Repartition<int64_t, D> d64;
    if (job.shifts_left) {
      const V shift = LoadWords(d, header + kLeftShift * kWidth);
      TFLQ_UNROLL for (V& sum : sums) sum = hn::Shl(sum, shift);
    }
    const V mantissa = LoadWords(d, header + kMantissa * kWidth);
    const V odd_mantissa = hn::Reverse2(d, mantissa);
    const auto even_rounding = LoadWords(d64, header + kEvenRounding * kWidth);
    const auto odd_rounding = LoadWords(d64, header + kOddRounding * kWidth);
    const V shift = LoadWords(d, header + kRightShift * kWidth);
    const V zero_point = hn::Set(d, job.zero_point);
    TFLQ_UNROLL for (V& sum : sums) {
      auto even = hn::Add(hn::MulEven(sum, mantissa), even_rounding);
      auto odd = hn::Add(hn::MulEven(hn::Reverse2(d, sum), odd_mantissa), odd_rounding);
      if (job.breaks_ties) {
        // A tie break is 0 or the sign bit.
        const V ties = hn::And(sum, LoadWords(d, header + kTieBreak * kWidth));
        const hn::Repartition<uint64_t, D> u64;
        even = hn::Sub(even, hn::And(hn::BitCast(d64, ties), hn::Set(d64, 0xFFFFFFFF)));
        odd = hn::Sub(odd, hn::BitCast(d64, hn::ShiftRight<32>(hn::BitCast(u64, ties))));
      }
      sum = hn::Add(hn::Shr(UpperWords(d, even, odd), shift), zero_point);
    }
  }

  template <int kPixels>
  static HWY_INLINE void Store(const V (&sums)[kVectors][kPixels], uint8_t* to, int64_t pitch) {
    TFLQ_UNROLL for (int p = 0; p < kPixels; ++p) {
      TFLQ_UNROLL for (int v = 0; v < kVectors; ++v) {
        uint8_t* place = to + p * pitch + v * kVectorLanes * kOutputBytes;
        if constexpr (kOutputBytes == 1) {
          hn::StoreU(LowBytes(D(), sums[v][p]), hn::Rebind<uint8_t, D>(), place);
        } else if constexpr (kOutputBytes == 2) {
          const hn::Rebind<int16_t, D> halves;
          hn::StoreU(hn::DemoteTo(halves, sums[v][p]), halves, reinterpret_cast<int16_t*>(place));
        } else {
          const hn::Repartition<uint8_t, D> bytes;
          hn::StoreU(hn::BitCast(bytes, sums[v][p]), bytes, place);
        }
      }
    }
  }

  static HWY_NOINLINE void CopyChannels(const uint8_t* whole, int pixels, int bytes, uint8_t* to,
                                        int64_t pitch) {
    for (int p = 0; p < pixels; ++p) {
      std::memcpy(to + p * pitch, whole + p * kWidth * kOutputBytes, bytes);
    }
  }
};

template <Word kWord, bool kDepthwise, int kOutputBytes>
PanelKernel ChooseWidth(int32_t channels) {
  // Half vectors keep small networks, with 8 or 24 channels, from computing empty lanes.
  constexpr int kNarrowLanes = std::min(kLanes, kNarrowPanelWords);
  if constexpr (!kDepthwise) {
    if (channels > 2 * kLanes - kNarrowLanes) {
      return {2 * kLanes, PanelLoop<kWord, kDepthwise, kOutputBytes, kLanes, 2>::Run};
    }
  }
  if (channels > kNarrowLanes) {
    return {kLanes, PanelLoop<kWord, kDepthwise, kOutputBytes, kLanes, 1>::Run};
  }
  return {kNarrowLanes, PanelLoop<kWord, kDepthwise, kOutputBytes, kNarrowLanes, 1>::Run};
}

template <Word kWord, int kOutputBytes>
PanelKernel ChooseLoop(PanelKind kind, int32_t channels) {
  return kind.depthwise ? ChooseWidth<kWord, true, kOutputBytes>(channels)
                        : ChooseWidth<kWord, false, kOutputBytes>(channels);
}

PanelKernel ChoosePanelKernel(PanelKind kind, int32_t channels) {
  if (kind.word == Word::kFloat) return ChooseLoop<Word::kFloat, kWordBytes>(kind, channels);
#if TFLQ_HAS_AVX512
  if (kind.word == Word::kQuad) {
    return kind.output_bytes == 1 ? ChooseLoop<Word::kQuad, 1>(kind, channels)
                                  : ChooseLoop<Word::kQuad, kWordBytes>(kind, channels);
  }
#endif
  if (kind.output_bytes == 1) return ChooseLoop<Word::kPair, 1>(kind, channels);
  if (kind.output_bytes == 2) return ChooseLoop<Word::kPair, 2>(kind, channels);
  return ChooseLoop<Word::kPair, kWordBytes>(kind, channels);
}

}  // namespace
}  // namespace tflq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // TFLQ_HAS_VECTORS

#endif  // TFLQ_KERNELS_SIMD_PANEL_INL_H_
