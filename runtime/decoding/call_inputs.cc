#include "runtime/decoding/call_inputs.h"

#include <algorithm>

namespace tflq {
namespace {

template <typename Value>
Array IndexArray(const Tensor& input, const Value& value_at) {
  Array array;
  array.Reset(input.type, input.shape);
  for (int64_t i = 0; i < input.size(); ++i) {
    if (input.type == DType::kInt32) {
      array.As<int32_t>()[i] = static_cast<int32_t>(value_at(i));
    } else {
      array.As<int64_t>()[i] = value_at(i);
    }
  }
  return array;
}

// A mask has a column for each slot of its cache, as that is once the call has written to it. Or
// else the slots are as they were before, and the call's own tokens follow in further columns.
// Position p lies in slot p mod slots, so a cache that is no ring is one that never fills up.
Array CausalMask(const CallGraph& call, const Tensor& input, bool local, int64_t start) {
  const int64_t columns = input.shape.back(), rows = call.length;
  const bool appends = std::ranges::any_of(call.states, [&](const CallGraph::State& state) {
    return state.axis && state.local == local &&
           call.graph.tensors[state.output].shape[*state.axis] == columns - rows;
  });
  const int64_t slots = appends ? columns - rows : columns;
  const int64_t written = appends ? start : start + rows;
  const auto position_in = [&](int64_t column) {
    if (column >= slots) return start + column - slots;
    return column >= written ? -1 : column + (written - 1 - column) / slots * slots;
  };
  Array mask;
  mask.Reset(input.type == DType::kBool ? DType::kBool : DType::kFloat32, input.shape);
  for (int64_t i = 0, count = input.size(); i < count; ++i) {
    const int64_t key = position_in(i % columns), query = start + i / columns % rows;
    const bool visible = key >= 0 && key <= query && (!local || query - key < call.window);
    if (mask.type == DType::kBool) {
      mask.bytes[i] = visible;
    } else {
      mask.As<float>()[i] = visible ? 0 : -kInfinity;
    }
  }
  return mask;
}

}  // namespace

Array MakeCallInput(const CallGraph& call, const CallGraph::Input& input,
                    std::span<const int32_t> tokens, int64_t start) {
  const Tensor& tensor = call.graph.tensors[input.tensor];
  const int64_t first = start + static_cast<int64_t>(input.source);
  switch (input.supply) {
    case Supply::kTokens:
      return IndexArray(tensor, [&](int64_t i) { return tokens[(first + i) % tokens.size()]; });
    case Supply::kPositions:
    case Supply::kFirstPosition:
      return IndexArray(tensor, [&](int64_t i) { return first + i; });
    case Supply::kBounds:
      return IndexArray(tensor, [&](int64_t i) {
        return i == 0 ? start : i < 3 ? start + call.length : 0;
      });
    case Supply::kValidity:
      return {tensor.type, tensor.shape, std::vector<uint8_t>(tensor.size(), 1)};
    default:
      return CausalMask(call, tensor, input.supply == Supply::kLocalMask, start);
  }
}

}  // namespace tflq
