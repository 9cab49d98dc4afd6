#include "kernels/softmax.h"

#include <bit>

#include "kernels/fixed_point_functions.h"

namespace tflq {
namespace {

int BitsPastInt32(int64_t sum) {
  return std::max(33 - std::countl_zero(static_cast<uint64_t>(sum)), 0);
}

}  // namespace

SoftmaxTable::SoftmaxTable(double step) {
  const Multiplier to_logit = ToMultiplier(std::min(step * 0x1p26, 0x1p31 - 1));
  reach = static_cast<int>(std::min(std::ldexp(31.0, 26 - to_logit.exponent), 255.0)) + 1;
  for (int distance = 0; distance < reach; ++distance) {
    logit[distance] = MultiplyDoubleRounding(-distance, to_logit);
    weight[distance] = FixedExp(logit[distance], 5);
  }
}

template <typename Real>
const Int16SoftmaxTables& Int16SoftmaxTables::Get() {
  constexpr float kOutputScale = 2.0f / 65535;
  static const Int16SoftmaxTables kTables = {
      InterpolatedTable::Of<Real>([](Real x) { return std::exp(x); }, 10.0f / 65535, 32767,
                                  kOutputScale),
      InterpolatedTable::Of<Real>([](Real x) { return 1 / (1 + x); }, 1.0f / 65535, -32768,
                                  kOutputScale)};
  return kTables;
}

template const Int16SoftmaxTables& Int16SoftmaxTables::Get<float>();
template const Int16SoftmaxTables& Int16SoftmaxTables::Get<double>();

Multiplier SoftmaxNormalizer(int64_t sum, int bits) {
  const int excess = BitsPastInt32(sum);
  Multiplier normalizer =
      FixedReciprocal(static_cast<int32_t>(sum >> excess), 31 - kSoftmaxSumBits);
  normalizer.exponent += bits - 31 - excess;
  return normalizer;
}

int32_t LogOfSoftmaxSum(int64_t sum) {
  const int excess = BitsPastInt32(sum);
  return FixedLog(static_cast<int32_t>(sum >> excess), 31 - kSoftmaxSumBits + excess, 5);
}

}  // namespace tflq
