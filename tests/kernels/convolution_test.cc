#include "kernels/simd/convolution.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <utility>
#include <vector>

#include "base/job.h"
#include "hwy/targets.h"
#include "kernels/reference/convolution.h"
#include "kernels/reference/pooling.h"
#include "kernels/simd/pooling.h"
#include "kernels/simd/winograd.h"

namespace tflq {
namespace {

using Buffer = std::vector<uint8_t>;

class Chance {
 public:
  int64_t Between(int64_t lo, int64_t hi) { return lo + engine_() % (hi - lo + 1); }
  int32_t OneOf(std::initializer_list<int32_t> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  float Real() { return static_cast<float>(Between(-1000, 1000)) / 1000; }

  Buffer Values(Element type, int64_t count) {
    Buffer bytes(count * ElementBytes(type));
    for (size_t i = 0; i < bytes.size(); i += type == Element::kFloat ? 4 : 1) {
      if (type == Element::kFloat) {
        const float value = Real();
        std::memcpy(&bytes[i], &value, 4);
      } else {
        bytes[i] = static_cast<uint8_t>(engine_());
      }
    }
    return bytes;
  }

 private:
  std::mt19937_64 engine_{7};
};

Range BoundsOf(Element type) {
  if (type == Element::kFloat) return kAllReals;
  return VisitInteger(type, []<typename T>(T) {
    return Range{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  });
}

ElementFormat RandomFormat(Chance& chance, Element type) {
  if (ElementBytes(type) > 1) return {type};
  return {type, static_cast<int32_t>(chance.Between(0, 255) + BoundsOf(type).lo)};
}

WindowGeometry RandomWindow(Chance& chance, bool dilated) {
  WindowGeometry w;
  const auto along = [&](int32_t& in, int32_t& out, int32_t& filter, int32_t& stride,
                         int32_t& dilation, int32_t& pad) {
    in = chance.OneOf({1, 2, 3, 5, 8, 11});
    filter = chance.OneOf({1, 1, 2, 3, 3, 5});
    stride = chance.OneOf({1, 1, 2, 3});
    dilation = dilated ? chance.OneOf({1, 1, 2}) : 1;
    const int32_t reach = (filter - 1) * dilation + 1;
    out = (in + stride - (reach > in ? 1 : chance.OneOf({1, reach}))) / stride;
    pad = std::max((out - 1) * stride + reach - in, 0) / 2;
  };
  along(w.in_h, w.out_h, w.filter_h, w.stride_h, w.dilation_h, w.pad_top);
  along(w.in_w, w.out_w, w.filter_w, w.stride_w, w.dilation_w, w.pad_left);
  w.batch = chance.OneOf({1, 2});
  w.in_c = chance.OneOf({1, 3, 8, 13, 24, 41});
  return w;
}

ConvolutionShape DepthwiseShape(const WindowGeometry& window, int32_t multiplier) {
  const int32_t out_c = window.in_c * multiplier;
  return {window, out_c, window.in_c, {.out = 1, .tap = out_c}};
}

ConvolutionShape GroupedShape(WindowGeometry window, int32_t outputs, int32_t groups) {
  const int32_t inputs = window.in_c;
  window.in_c *= groups;
  return {window, outputs * groups, groups, {.out = window.taps() * inputs, .tap = inputs}};
}

std::vector<ConvolutionShape> Shapes(Chance& chance) {
  // Several bands, and sums too long for 32 bits.
  const WindowGeometry large = {1, 70, 40, 8, 70, 40, 3, 3, 1, 1, 1, 1, 1, 1};
  const WindowGeometry strided = {1, 99, 80, 8, 50, 40, 5, 3, 2, 2, 1, 1, 2, 0};
  std::vector<ConvolutionShape> shapes = {GroupedShape(large, 9, 1),  DepthwiseShape(large, 1),
                                          DepthwiseShape(strided, 1), DenseShape(1, 131, 7),
                                          DenseShape(700, 5, 33),     DenseShape(9, 2500, 5),
                                          DenseShape(1, 67, 1),       DenseShape(1, 3, 1)};
  for (int i = 0; i < 40; ++i) {
    shapes.push_back(GroupedShape(RandomWindow(chance, true), chance.OneOf({1, 4, 8, 16, 24, 35}),
                                  chance.OneOf({1, 1, 2})));
    shapes.push_back(DepthwiseShape(RandomWindow(chance, true), chance.OneOf({1, 1, 1, 3})));
  }
  return shapes;
}

struct Form {
  Element input;
  Element weights;
  Element output;
  Rescaling rescaling = Rescaling::kDoubleRounding;
};

// Most multipliers spread the outputs over their range. The others make ties, or are extreme.
void AddRandomChannel(Chance& chance, ConvolutionSpec& spec, bool extreme) {
  const double sums = BoundsOf(spec.input.type).width() * BoundsOf(spec.weights.type).width() *
                      std::sqrt(spec.shape.depth()) / 4;
  double multiplier = BoundsOf(spec.output.type).width() / sums * (1 + chance.Real() / 2);
  if (chance.Between(0, 2) == 0) multiplier = std::exp2(std::round(std::log2(multiplier)));
  int64_t bias = chance.Between(-9000, 9000);
  if (extreme && chance.Between(0, 1) == 0) {
    const int bits =
        static_cast<int>(chance.Between(0, spec.rescaling == Rescaling::kWide ? 42 : 30));
    bias = chance.Between(-(int64_t{1} << bits), int64_t{1} << bits);
    multiplier = std::ldexp(1 + chance.Real(), 3 - bits);
  }
  spec.multipliers.push_back(multiplier);
  spec.integer_bias.push_back(bias);
}

ConvolutionSpec RandomSpec(Chance& chance, const ConvolutionShape& shape, const Form& form) {
  ConvolutionSpec spec = {.shape = shape,
                          .input = RandomFormat(chance, form.input),
                          .weights = RandomFormat(chance, form.weights),
                          .output = RandomFormat(chance, form.output),
                          .clamp = BoundsOf(form.output),
                          .rescaling = form.rescaling};
  if (chance.Between(0, 3) > 0) spec.weights.zero_point = 0;
  if (chance.Between(0, 2) == 0) spec.clamp.lo = static_cast<float>(spec.output.zero_point);
  const bool extreme = chance.Between(0, 2) == 0;
  for (int32_t c = 0; c < shape.out_c; ++c) {
    if (spec.is_float()) {
      spec.float_bias.push_back(chance.Real());
    } else {
      AddRandomChannel(chance, spec, extreme);
    }
  }
  return spec;
}

int64_t InputSize(const WindowGeometry& w) { return int64_t{w.batch} * w.in_h * w.in_w * w.in_c; }

Buffer OutputBuffer(const WindowGeometry& w, int32_t channels, Element type) {
  return Buffer(int64_t{w.batch} * w.out_h * w.out_w * channels * ElementBytes(type));
}

Buffer Convolve(Convolution& convolution, const ConvolutionSpec& spec, const Buffer& input,
                const Buffer& weights) {
  convolution.SetWeights(weights.data());
  Buffer output = OutputBuffer(spec.shape.window, spec.shape.out_c, spec.output.type);
  Buffer scratch(convolution.ScratchBytes(), 0xFF);
  convolution.Run(input.data(), output.data(), scratch.data());
  return output;
}

::testing::AssertionResult Agree(Element type, const Buffer& got, const Buffer& want) {
  for (size_t i = 0; i < want.size(); i += type == Element::kFloat ? 4 : 1) {
    float a = got[i], b = want[i];
    if (type == Element::kFloat) {
      std::memcpy(&a, &got[i], 4);
      std::memcpy(&b, &want[i], 4);
    }
    if (!(std::abs(a - b) < 2e-4f)) {
      return ::testing::AssertionFailure() << a << " for " << b << " at byte " << i;
    }
  }
  return ::testing::AssertionSuccess();
}

template <typename Check>
void OnEveryTarget(Check check) {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const int64_t target : targets) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void ExpectTunedEqualsReference(const Form& form) {
  Chance chance;
  int index = 0;
  for (const ConvolutionShape& shape : Shapes(chance)) {
    SCOPED_TRACE(index++);
    const ConvolutionSpec spec = RandomSpec(chance, shape, form);
    const Buffer input = chance.Values(form.input, InputSize(shape.window));
    const Buffer weights = chance.Values(form.weights, shape.out_c * shape.depth());
    const Buffer want = Convolve(*reference::MakeConvolution(spec), spec, input, weights);
    OnEveryTarget([&] {
      simd::Microkernels kernels = simd::BestMicrokernels();
      do {
        const Buffer got = Convolve(*simd::MakeConvolution(spec, kernels), spec, input, weights);
        EXPECT_TRUE(Agree(form.output, got, want)) << "quads: " << kernels.has_quads;
      } while (std::exchange(kernels.has_quads, false));
    });
  }
}

using enum Element;

TEST(TunedConvolution, Float) { ExpectTunedEqualsReference({kFloat, kFloat, kFloat}); }
TEST(TunedConvolution, Int8) { ExpectTunedEqualsReference({kInt8, kInt8, kInt8}); }
TEST(TunedConvolution, Uint8) { ExpectTunedEqualsReference({kUint8, kUint8, kUint8}); }
TEST(TunedConvolution, Int8RescaledExactly) {
  ExpectTunedEqualsReference({kInt8, kInt8, kInt8, Rescaling::kExact});
}
TEST(TunedConvolution, Int16WithShortBias) { ExpectTunedEqualsReference({kInt16, kInt8, kInt16}); }
TEST(TunedConvolution, Int16WithLongBias) {
  ExpectTunedEqualsReference({kInt16, kInt8, kInt16, Rescaling::kWide});
}
TEST(TunedConvolution, Int16RescaledExactly) {
  ExpectTunedEqualsReference({kInt16, kInt8, kInt16, Rescaling::kExact});
}
TEST(TunedConvolution, Int16Weights) {
  ExpectTunedEqualsReference({kInt16, kInt16, kInt16, Rescaling::kWide});
}

TEST(TunedConvolution, WinogradTilesGiveTheDirectSums) {
  Chance chance;
  // Whole tiles; tiles past both edges in two images and several chunks; and no padding.
  for (const WindowGeometry window :
       {WindowGeometry{1, 16, 16, 16, 16, 16, 3, 3, 1, 1, 1, 1, 1, 1},
        WindowGeometry{2, 18, 27, 32, 18, 27, 3, 3, 1, 1, 1, 1, 1, 1},
        WindowGeometry{1, 17, 16, 48, 15, 14, 3, 3, 1, 1, 1, 1, 0, 0}}) {
    const ConvolutionSpec spec =
        RandomSpec(chance, GroupedShape(window, 48, 1), {kFloat, kFloat, kFloat});
    ASSERT_TRUE(simd::SuitsWinograd(spec));
    const Buffer input = chance.Values(kFloat, InputSize(window));
    const Buffer weights = chance.Values(kFloat, spec.shape.out_c * spec.shape.depth());
    const Buffer want = Convolve(*reference::MakeConvolution(spec), spec, input, weights);
    OnEveryTarget([&] {
      EXPECT_TRUE(
          Agree(kFloat, Convolve(*simd::MakeConvolution(spec), spec, input, weights), want));
    });
  }
}

TEST(TunedConvolution, GivesTheSameBytesWhenSplitAmongThreads) {
  Chance chance;
  const WindowGeometry window = {2, 37, 30, 32, 37, 30, 3, 3, 1, 1, 1, 1, 1, 1};
  for (const ConvolutionShape& shape : {GroupedShape(window, 32, 1), GroupedShape(window, 35, 1),
                                        DenseShape(50, 600, 203), DenseShape(1, 900, 1003)}) {
    for (const Form& form : {Form{kFloat, kFloat, kFloat}, Form{kInt8, kInt8, kInt8},
                             Form{kInt16, kInt8, kInt16, Rescaling::kWide}}) {
      const ConvolutionSpec spec = RandomSpec(chance, shape, form);
      const Buffer input = chance.Values(form.input, InputSize(shape.window));
      const Buffer weights = chance.Values(form.weights, shape.out_c * shape.depth());
      const Buffer alone = Convolve(*simd::MakeConvolution(spec), spec, input, weights);
      Buffer split;
      ASSERT_TRUE(ParallelFor({.threads = 5}, "", 1, [&](int, int64_t) {
                    split = Convolve(*simd::MakeConvolution(spec), spec, input, weights);
                    return absl::OkStatus();
                  }).ok());
      EXPECT_EQ(split, alone);
    }
  }
}

TEST(TunedConvolution, KeepsSumsPast32Bits) {
  ConvolutionSpec spec = {.shape = DenseShape(1, 4096, 1),
                          .input = {kInt16},
                          .weights = {kInt8},
                          .output = {kInt16},
                          .clamp = BoundsOf(kInt16),
                          .integer_bias = {0},
                          .multipliers = {0x1p-20},
                          .rescaling = Rescaling::kWide};
  // 4096 * 0x7F7F * 127 / 2^20 = 16192.004
  const Buffer got =
      Convolve(*simd::MakeConvolution(spec), spec, Buffer(8192, 0x7F), Buffer(4096, 127));
  EXPECT_EQ(got[0] + 256 * got[1], 16192);
}

TEST(TunedConvolution, HugeDilationNeedsNoHugeBuffer) {
  constexpr int32_t kFar = 1 << 29;
  const WindowGeometry window = {1, 1, 1, 1, 1, 1, 3, 3, 1, 1, kFar, kFar, kFar, kFar};
  const auto convolution =
      simd::MakeConvolution({.shape = GroupedShape(window, 1, 1), .float_bias = {1}});
  ASSERT_EQ(convolution->ScratchBytes(), 0);
  const float weights[] = {9, 9, 9, 9, 2, 9, 9, 9, 9}, input = 3;
  float output = 0;
  convolution->SetWeights(weights);
  convolution->Run(&input, &output, nullptr);
  EXPECT_EQ(output, 7);
}

TEST(TunedPool, EqualsTheReference) {
  Chance chance;
  for (int i = 0; i < 200; ++i) {
    PoolSpec spec = {RandomWindow(chance, false), static_cast<Pooling>(chance.Between(0, 1)),
                     static_cast<Element>(chance.Between(0, 3))};
    spec.clamp = BoundsOf(spec.type);
    if (i % 3 == 0) spec.clamp = {0, 100};
    const Buffer input = chance.Values(spec.type, InputSize(spec.window));
    Buffer want = OutputBuffer(spec.window, spec.window.in_c, spec.type);
    reference::Pool(spec, input.data(), want.data());
    OnEveryTarget([&] {
      Buffer got(want.size());
      simd::Pool(spec, input.data(), got.data());
      EXPECT_TRUE(Agree(spec.type, got, want)) << "case " << i;
    });
  }
}

}  // namespace
}  // namespace tflq
