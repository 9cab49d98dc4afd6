#include "runtime/ops/special/combine.h"

#include <algorithm>
#include <type_traits>

#include "graph/query.h"

namespace tflq::special {
namespace {

template <typename T, Combination kCombination>
void Combine(void* into, const void* from, int64_t count) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t i = 0; i < count; ++i) {
    T& a = static_cast<T*>(into)[i];
    const T b = static_cast<const T*>(from)[i];
    if constexpr (kCombination == Combination::kReplace) a = b;
    if constexpr (kCombination == Combination::kSum) a = static_cast<T>(Wrapping(a) + Wrapping(b));
    if constexpr (kCombination == Combination::kProduct)
      a = static_cast<T>(Wrapping(a) * Wrapping(b));
    if constexpr (kCombination == Combination::kMinimum) a = std::min(a, b);
    if constexpr (kCombination == Combination::kMaximum) a = std::max(a, b);
  }
}

template <typename T>
Combiner CombinerFor(Combination combination) {
  using enum Combination;
  constexpr Combiner kCombiners[] = {Combine<T, kReplace>, Combine<T, kSum>, Combine<T, kProduct>,
                                     Combine<T, kMinimum>, Combine<T, kMaximum>};
  return kCombiners[static_cast<int>(combination)];
}

}  // namespace

absl::StatusOr<Combiner> CombinerOf(Combination combination, DType type) {
  switch (type) {
    case DType::kFloat32:
      return CombinerFor<float>(combination);
    case DType::kFloat64:
      return CombinerFor<double>(combination);
    case DType::kInt8:
      return CombinerFor<int8_t>(combination);
    case DType::kInt16:
      return CombinerFor<int16_t>(combination);
    case DType::kInt32:
      return CombinerFor<int32_t>(combination);
    case DType::kInt64:
      return CombinerFor<int64_t>(combination);
    case DType::kUint8:
      return CombinerFor<uint8_t>(combination);
    case DType::kUint16:
      return CombinerFor<uint16_t>(combination);
    case DType::kUint32:
      return CombinerFor<uint32_t>(combination);
    case DType::kUint64:
      return CombinerFor<uint64_t>(combination);
    case DType::kBool:
      return CombinerFor<uint8_t>(combination == Combination::kSum ? Combination::kMaximum
                                                                   : combination);
    default:
      return Unsupported("it has no kernel for ", TypeName(type));
  }
}

absl::StatusOr<Combination> CombinationOf(const Model& model, int64_t subgraph) {
  TFLQ_ENSURE(subgraph >= 0 && subgraph < std::ssize(model.subgraphs), "there is no subgraph ",
              subgraph);
  const std::vector<Node>& nodes = model.subgraphs[subgraph].nodes;
  if (nodes.empty()) return Combination::kReplace;
  if (nodes.size() > 1) return Unsupported("its body must be one operator, not ", nodes.size());
  switch (nodes[0].code) {
    case OpCode::kAdd:
    case OpCode::kStablehloAdd:
      return Combination::kSum;
    case OpCode::kMul:
    case OpCode::kStablehloMultiply:
      return Combination::kProduct;
    case OpCode::kMinimum:
    case OpCode::kStablehloMinimum:
    case OpCode::kLogicalAnd:
    case OpCode::kStablehloAnd:
      return Combination::kMinimum;
    case OpCode::kMaximum:
    case OpCode::kStablehloMaximum:
    case OpCode::kLogicalOr:
    case OpCode::kStablehloOr:
      return Combination::kMaximum;
    default:
      return Unsupported("its body may not be ", OpName(nodes[0]));
  }
}

}  // namespace tflq::special
