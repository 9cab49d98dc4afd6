#include <cstring>

#include "graph/constants.h"
#include "runtime/ops/math/math_ops.h"
#include "runtime/ops/math/operands.h"
#include "runtime/ops/math/widened.h"

namespace tflq::math {
namespace {

bool IsScalarType(DType type) {
  return FitsInt64(type) || FitsDouble(type) || type == DType::kUint64;
}

// Complex numbers and packed integers go through the plain type that holds one of them.
absl::Status Cast(const RunContext& run) {
  const TensorView& input = run.input(0);
  const TensorView& output = run.output();
  const int64_t count = input.size();
  if (input.type == output.type) {
    std::copy_n(input.As<uint8_t>(), input.bytes(), output.As<uint8_t>());
    return absl::OkStatus();
  }
  DType type = input.type;
  const void* values = input.data;
  std::vector<int8_t> unpacked;
  if (type == DType::kComplex64) {
    float* reals = run.Scratch<float>(count);
    for (int64_t i = 0; i < count; ++i) reals[i] = input.As<float>()[2 * i];
    type = DType::kFloat32;
    values = reals;
  } else if (TypeBits(type) < 8) {
    unpacked = UnpackSubByte(type, std::span(input.As<const uint8_t>(), input.bytes()), count);
    type = DType::kInt8;
    values = unpacked.data();
  }
  if (output.type != DType::kComplex64) {
    Convert(type, values, output.type, output.data, count);
    return absl::OkStatus();
  }
  float* parts = output.As<float>();
  Convert(type, values, DType::kFloat32, parts, count);
  for (int64_t i = count - 1; i >= 0; --i) {
    parts[2 * i] = parts[i];
    parts[2 * i + 1] = 0;
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareCast(PrepareContext& context) {
  const DType from = context.input(0).type;
  const DType to = context.output().type;
  if (!IsScalarType(from) && from != DType::kComplex64 && BoundsOf(from).hi == 0) {
    return UnsupportedType(context.input(0));
  }
  if (!IsScalarType(to) && to != DType::kComplex64) return UnsupportedType(context.output());
  TFLQ_RETURN_IF_ERROR(context.SetOutputShape(0, context.input(0).shape));
  return Cast;
}

}  // namespace

void AddCast(OpList& ops) { ops.push_back({.code = OpCode::kCast, .prepare = PrepareCast}); }

}  // namespace tflq::math
