#ifndef TFLQ_RUNTIME_OPS_MATH_WIDENED_H_
#define TFLQ_RUNTIME_OPS_MATH_WIDENED_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "runtime/ops/broadcast.h"

// Operators that are not hot compute in int64 or double, whatever the tensors' types. That way one
// loop serves all types.

namespace tflq::math {

// Bool and the whole-byte integers, except uint64.
bool FitsInt64(DType type);
// The floats of 16 bits and more.
bool FitsDouble(DType type);

// From any type above, or uint64.
void Widen(DType type, const void* from, std::span<int64_t> to);
void Widen(DType type, const void* from, std::span<double> to);
// Integers wrap. Reals lose their fraction and saturate, and NaN gives the largest integer.
void Narrow(std::span<const int64_t> from, DType type, void* to);
void Narrow(std::span<const double> from, DType type, void* to);
// Widen, then Narrow.
void Convert(DType from_type, const void* from, DType to_type, void* to, int64_t count);

inline constexpr size_t kWidenedChunk = 256;

inline void* Advance(const void* data, DType type, int64_t count) {
  return const_cast<char*>(static_cast<const char*>(data)) + count * (TypeBits(type) / 8);
}

// A whole tensor, in one of the run's scratch buffers.
template <typename Wide>
std::span<Wide> Widened(const RunContext& run, const TensorView& view, int buffer = 0) {
  const std::span values(run.Scratch<Wide>(view.size(), buffer), view.size());
  Widen(view.type, view.data, values);
  return values;
}

// The kernel for out[i] = function(in[i]).
template <typename Wide, typename Function>
Kernel WidenedUnary(Function function) {
  return [function](const RunContext& run) {
    const TensorView& in = run.input(0);
    const TensorView& out = run.output();
    Wide buffer[kWidenedChunk];
    for (size_t done = 0, count = in.size(); done < count; done += kWidenedChunk) {
      const std::span values(buffer, std::min(kWidenedChunk, count - done));
      Widen(in.type, Advance(in.data, in.type, done), values);
      for (Wide& value : values) value = function(value);
      Narrow(values, out.type, Advance(out.data, out.type, done));
    }
    return absl::OkStatus();
  };
}

// The kernel for out[i] = function(a[i], b[i]), on inputs of one type.
template <typename Wide, typename Function>
Kernel WidenedBinary(BroadcastPlan plan, Function function) {
  return [plan = std::move(plan), function](const RunContext& run) {
    const DType in = run.input(0).type;
    const DType out = run.output().type;
    const auto compute = [&](const void* a, const void* b, void* result, size_t count) {
      Wide left[kWidenedChunk];
      Wide right[kWidenedChunk];
      for (size_t done = 0; done < count; done += kWidenedChunk) {
        const size_t size = std::min(kWidenedChunk, count - done);
        Widen(in, Advance(a, in, done), std::span(left, size));
        Widen(in, Advance(b, in, done), std::span(right, size));
        for (size_t i = 0; i < size; ++i) left[i] = function(left[i], right[i]);
        Narrow(std::span(left, size), out, Advance(result, out, done));
      }
    };
    plan.ForEachRun(run.input(0), run.input(1), run.output(), compute);
    return absl::OkStatus();
  };
}

// Arithmetic that wraps where int64 would overflow.
inline double Plus(double a, double b) { return a + b; }
inline double Minus(double a, double b) { return a - b; }
inline double Times(double a, double b) { return a * b; }
inline int64_t Plus(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
inline int64_t Minus(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}
inline int64_t Times(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

}  // namespace tflq::math

#endif  // TFLQ_RUNTIME_OPS_MATH_WIDENED_H_
