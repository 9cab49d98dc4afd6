#include "kernels/simd/microkernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/microkernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/simd/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflq::simd::HWY_NAMESPACE {

#if TFLQ_HAS_VECTORS
namespace {

void FlipBytes(const uint8_t* from, int64_t count, uint8_t flip, uint8_t* to) {
  const hn::ScalableTag<uint8_t> d;
  const int64_t lanes = hn::Lanes(d);
  if (count < lanes) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] ^ flip;
    return;
  }
  for (int64_t i = 0; i < count; i += lanes) {
    const int64_t at = std::min(i, count - lanes);
    hn::StoreU(hn::Xor(hn::LoadU(d, from + at), hn::Set(d, flip)), d, to + at);
  }
}

void WidenBytes(const uint8_t* from, int64_t count, uint8_t flip, int16_t offset, int16_t* to) {
  const hn::ScalableTag<int16_t> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  const int64_t lanes = hn::Lanes(d);
  if (count < lanes) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<int16_t>((from[i] ^ flip) - offset);
    return;
  }
  for (int64_t i = 0; i < count; i += lanes) {
    const int64_t at = std::min(i, count - lanes);
    const auto flipped = hn::Xor(hn::LoadU(bytes, from + at), hn::Set(bytes, flip));
    hn::StoreU(hn::Sub(hn::PromoteTo(d, flipped), hn::Set(d, offset)), d, to + at);
  }
}

void Interleave(Word word, const uint8_t* const* rows, int64_t bytes, uint8_t* to) {
  const hn::ScalableTag<uint8_t> d;
  const hn::ScalableTag<uint16_t> d16;
  const uint8_t *a = rows[0], *b = rows[1], *c = rows[2], *e = rows[3];
  for (int64_t i = 0; i < bytes; i += hn::Lanes(d)) {
    if (TFLQ_HAS_AVX512 && word == Word::kQuad) {
      hn::StoreInterleaved4(hn::LoadU(d, a + i), hn::LoadU(d, b + i), hn::LoadU(d, c + i),
                            hn::LoadU(d, e + i), d, to + 4 * i);
    } else {
      hn::StoreInterleaved2(LoadWords(d16, a + i), LoadWords(d16, b + i), d16,
                            reinterpret_cast<uint16_t*>(to + 2 * i));
    }
  }
}

void Rescale(const RescaleJob& shared_job) {
  const RescaleJob job = shared_job;
  const hn::ScalableTag<double> d;
  const hn::Rebind<int32_t, decltype(d)> d32;
  const auto lo = hn::Set(d, double{job.clamp.lo} - job.zero_point);
  const auto hi = hn::Set(d, double{job.clamp.hi} - job.zero_point);
  // Adding a whole half would carry the largest value under a tie across it.
  const auto almost_half = hn::Set(d, 0x1.fffffffffffffp-2);
  const int64_t lanes = hn::Lanes(d), step = lanes % job.channels;
  for (int64_t i = 0, channel = 0; i < job.count; i += lanes) {
    auto x =
        hn::Add(hn::PromoteTo(d, hn::LoadU(d32, job.sums + i)), hn::LoadU(d, job.bias + channel));
    if (job.high_sums != nullptr) {
      x = hn::MulAdd(hn::PromoteTo(d, hn::LoadU(d32, job.high_sums + i)), hn::Set(d, 256), x);
    }
    x = hn::Min(hi, hn::Max(lo, hn::Mul(x, hn::LoadU(d, job.multipliers + channel))));
    x = job.ties_up ? hn::Floor(hn::Add(x, hn::Set(d, 0.5)))
                    : hn::Add(x, hn::CopySignToAbs(almost_half, x));
    hn::StoreU(hn::Add(hn::DemoteTo(d32, x), hn::Set(d32, job.zero_point)), d32, job.sums + i);
    channel += step;
    if (channel >= job.channels) channel -= job.channels;
  }
}

template <typename T>
void NarrowTo(const int32_t* from, int64_t count, T* to) {
  const hn::ScalableTag<int32_t> d;
  const hn::Rebind<T, decltype(d)> narrow;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(d, from + i)), narrow, to + i);
  }
  for (; i < count; ++i) to[i] = static_cast<T>(from[i]);
}

void Narrow(const int32_t* from, int64_t count, Element type, void* to) {
  if (type == Element::kInt8) return NarrowTo(from, count, static_cast<int8_t*>(to));
  if (type == Element::kUint8) return NarrowTo(from, count, static_cast<uint8_t*>(to));
  NarrowTo(from, count, static_cast<int16_t*>(to));
}

template <int kRows>
HWY_INLINE void DotFewRows(const float* vector, const float* matrix, int64_t depth,
                           float* products) {
  const hn::ScalableTag<float> d;
  hn::Vec<decltype(d)> sums[kRows];
  TFLQ_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
  const int64_t whole = depth - depth % kLanes;
  for (int64_t k = 0; k < whole; k += kLanes) {
    const auto x = hn::LoadU(d, vector + k);
    TFLQ_UNROLL for (int r = 0; r < kRows; ++r) {
      sums[r] = hn::MulAdd(x, hn::LoadU(d, matrix + r * depth + k), sums[r]);
    }
  }
  TFLQ_UNROLL for (int r = 0; r < kRows; ++r) {
    float sum = hn::GetLane(hn::SumOfLanes(d, sums[r]));
    for (int64_t k = whole; k < depth; ++k) sum += vector[k] * matrix[r * depth + k];
    products[r] = sum;
  }
}

void DotRows(const float* vector, const float* matrix, int64_t rows, int64_t depth,
             float* products) {
  int64_t r = 0;
  for (; r + 4 <= rows; r += 4) DotFewRows<4>(vector, matrix + r * depth, depth, products + r);
  for (; r < rows; ++r) DotFewRows<1>(vector, matrix + r * depth, depth, products + r);
}

int32_t DotBytes(const int8_t* a, int32_t a_zero, const int8_t* b, int32_t b_zero, int64_t depth) {
  const hn::ScalableTag<int32_t> d;
  const auto centred = [&](const int8_t* from, int32_t zero) HWY_ATTR {
    return hn::Sub(hn::PromoteTo(d, hn::LoadU(hn::Rebind<int8_t, decltype(d)>(), from)),
                   hn::Set(d, zero));
  };
  auto sums = hn::Zero(d);
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes)
    sums = hn::Add(sums, hn::Mul(centred(a + k, a_zero), centred(b + k, b_zero)));
  int32_t sum = hn::GetLane(hn::SumOfLanes(d, sums));
  for (; k < depth; ++k) sum += (a[k] - a_zero) * (b[k] - b_zero);
  return sum;
}

}  // namespace

void FillMicrokernels(Microkernels& kernels) {
  kernels = {.has_quads = TFLQ_HAS_AVX512,
             .choose = ChoosePanelKernel,
             .flip_bytes = FlipBytes,
             .widen_bytes = WidenBytes,
             .interleave = Interleave,
             .rescale = Rescale,
             .narrow = Narrow,
             .dot_rows = DotRows,
             .dot_bytes = DotBytes};
}
#else
void FillMicrokernels(Microkernels&) {}
#endif

}  // namespace tflq::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflq::simd {

HWY_EXPORT(FillMicrokernels);

Microkernels BestMicrokernels() {
  Microkernels kernels;
  HWY_DYNAMIC_DISPATCH(FillMicrokernels)(kernels);
#ifdef _MSC_VER
  kernels.has_quads = false;
#elif HWY_ARCH_X86
  // Not hwy::SupportedTargets(), which asks the processor each time: slow in a virtual machine.
  kernels.has_quads = kernels.has_quads && __builtin_cpu_supports("avx512vnni");
#endif
  return kernels;
}

}  // namespace tflq::simd
#endif
