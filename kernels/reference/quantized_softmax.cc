#include <bit>

#include "kernels/fixed_point.h"
#include "kernels/softmax.h"

namespace tflq::reference {
namespace {

template <typename T>
int64_t SumOfWeights(std::span<const T> row, T top, const SoftmaxTable& table) {
  int64_t sum = 0;
  for (const T q : row) sum += RoundingShiftRight(table.weight[top - q], 31 - kSoftmaxSumBits);
  return sum;
}

}  // namespace

template <typename In, typename Out>
void Softmax(std::span<const In> x, int64_t depth, const SoftmaxTable& table, Out* out) {
  for (size_t start = 0; start < x.size(); start += depth) {
    const std::span<const In> row = x.subspan(start, depth);
    const In top = std::ranges::max(row);
    const Multiplier share = SoftmaxNormalizer(SumOfWeights(row, top, table), 8 * sizeof(Out));
    for (const In q : row) {
      *out++ = Saturate<Out>(int64_t{MultiplyDoubleRounding(table.weight[top - q], share)} +
                             std::numeric_limits<Out>::min());
    }
  }
}

void Softmax(std::span<const int16_t> x, int64_t depth, const Int16SoftmaxTables& tables,
             double step, int16_t* out) {
  const Multiplier to_table = ToMultiplier(step / (10.0 / 65535));
  for (size_t start = 0; start < x.size(); start += depth) {
    const std::span<const int16_t> row = x.subspan(start, depth);
    const std::span<int16_t> weights(out + start, depth);
    const int16_t top = std::ranges::max(row);
    int64_t sum = 0;
    for (int64_t i = 0; i < depth; ++i) {
      const int64_t logit = MultiplyDoubleRounding(row[i] - top, to_table);
      weights[i] = tables.exp(Saturate<int16_t>(logit + 32767));
      sum += weights[i];
    }
    // The row's maximum alone gives the sum 15 bits.
    const int bits = 64 - std::countl_zero(static_cast<uint64_t>(sum));
    const int64_t leading = ((sum << 17) + (int64_t{1} << (bits - 1))) >> bits;
    const int64_t inverse = tables.one_over_one_plus(Saturate<int16_t>(leading - 98304));
    for (int16_t& weight : weights) {
      const int64_t share = (weight * inverse + (int64_t{1} << (bits - 2))) >> (bits - 1);
      weight = static_cast<int16_t>(std::clamp<int64_t>(share, 0, 32767));
    }
  }
}

template <typename T>
void LogSoftmax(std::span<const T> x, int64_t depth, const SoftmaxTable& table, T* out) {
  for (size_t start = 0; start < x.size(); start += depth) {
    const std::span<const T> row = x.subspan(start, depth);
    const T top = std::ranges::max(row);
    const int64_t log_sum = LogOfSoftmaxSum(SumOfWeights(row, top, table));
    for (const T q : row) {
      const int64_t logit = top - q < table.reach ? table.logit[top - q] : INT32_MIN;
      const int32_t sixteenths = RoundingShiftRight(Saturate<int32_t>(logit - log_sum), 22);
      *out++ = Saturate<T>(sixteenths + std::numeric_limits<T>::max());
    }
  }
}

template void Softmax(std::span<const int8_t>, int64_t, const SoftmaxTable&, int8_t*);
template void Softmax(std::span<const int8_t>, int64_t, const SoftmaxTable&, int16_t*);
template void Softmax(std::span<const uint8_t>, int64_t, const SoftmaxTable&, uint8_t*);
template void Softmax(std::span<const uint8_t>, int64_t, const SoftmaxTable&, int16_t*);
template void LogSoftmax(std::span<const int8_t>, int64_t, const SoftmaxTable&, int8_t*);
template void LogSoftmax(std::span<const uint8_t>, int64_t, const SoftmaxTable&, uint8_t*);

}  // namespace tflq::reference
