// RFFT2D, and the operators that turn its complex numbers back into real ones.

#include <algorithm>
#include <bit>

#include "kernels/fourier.h"
#include "runtime/ops/special/checks.h"
#include "runtime/ops/special/special_ops.h"

namespace tflq::special {
namespace {

absl::StatusOr<Kernel> PrepareRfft2D(PrepareContext& context) {
  const TensorView& input = context.input(0);
  TFLQ_RETURN_IF_ERROR(CheckRank(input, "the input", DType::kFloat32, std::max(input.rank(), 2)));
  TFLQ_ASSIGN_OR_RETURN(const Shape lengths, ShapeOperand(context, 1));
  TFLQ_ENSURE(lengths.size() == 2 && std::has_single_bit<uint32_t>(lengths[0]) &&
                  std::has_single_bit<uint32_t>(lengths[1]),
              "its lengths must be two powers of two, not ", ShapeText(lengths));
  // The transform works on several copies of a plane, in double.
  TFLQ_RETURN_IF_ERROR(
      CheckShape(DType::kComplex128, {4, lengths[0], lengths[1]}, context.runtime().limits));
  Shape shape(input.shape.begin(), input.shape.end() - 2);
  const int64_t count = NumElements(shape);
  shape.insert(shape.end(), {lengths[0], lengths[1] / 2 + 1});
  TFLQ_RETURN_IF_ERROR(SetOutput(context, 0, DType::kComplex64, std::move(shape)));
  const PlaneSize size{input.dim(-2), input.dim(-1)}, length{lengths[0], lengths[1]};
  return Kernel([=](const RunContext& run) {
    RealFourier2D(run.input(0).As<float>(), count, size, length,
                  run.output().As<std::complex<float>>());
    return absl::OkStatus();
  });
}

template <typename T>
absl::Status TakePart(const RunContext& context) {
  const OpCode code = context.node().code;
  std::ranges::transform(
      context.input(0).Span<std::complex<T>>(), context.output().As<T>(), [=](std::complex<T> z) {
        return code == OpCode::kReal ? z.real() : code == OpCode::kImag ? z.imag() : std::abs(z);
      });
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PreparePart(PrepareContext& context) {
  const TensorView& input = context.input(0);
  const bool wide = input.type == DType::kComplex128;
  if (!wide) TFLQ_RETURN_IF_ERROR(CheckType(input, "the input", DType::kComplex64));
  TFLQ_RETURN_IF_ERROR(
      SetOutput(context, 0, wide ? DType::kFloat64 : DType::kFloat32, input.shape));
  return Kernel(wide ? TakePart<double> : TakePart<float>);
}

}  // namespace

void AddSpectrumOps(OpList& ops) {
  ops.push_back(
      {.code = OpCode::kRfft2D, .min_inputs = 2, .max_inputs = 2, .prepare = PrepareRfft2D});
  for (const OpCode code : {OpCode::kReal, OpCode::kImag, OpCode::kComplexAbs}) {
    ops.push_back({.code = code, .prepare = PreparePart});
  }
}

}  // namespace tflq::special
