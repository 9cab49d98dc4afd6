#include <algorithm>
#include <cmath>

#include "converter/targets/faster_forms.h"
#include "converter/targets/xnnpack.h"
#include "graph/constants.h"
#include "graph/edit.h"

// Each rule meets one condition in xnnpack_table.inc.

namespace tflq {
namespace {

bool NarrowIndices(Proposal& p) {
  if (p.out().type == DType::kInt64) return false;
  for (int i = 1; i < std::ssize(p.node.inputs); ++i) {
    if (p.node.inputs[i] == kNoTensor || p.in(i).type != DType::kInt64) continue;
    const std::span<const int64_t> wide = p.in(i).data.As<int64_t>();
    std::vector<int32_t> narrow(wide.begin(), wide.end());
    if (wide.empty() || p.in(i).quant.quantized() || !std::ranges::equal(wide, narrow))
      return false;
    p.node.inputs[i] =
        p.Constant(Cat("indices", i), ConstantTensor("", DType::kInt32, p.in(i).shape, narrow));
    p.is_free = true;
  }
  return p.is_free && XnnpackTakes(p.graph, p.node);
}

// A mask says "to the end" as a size of -1 does, whatever the extent.
bool SliceToTheEnd(Proposal& p) {
  if (p.node.code != OpCode::kSlice) return false;
  for (const int i : {1, 2}) {
    if (p.in(i).type != DType::kInt32 || !p.in(i).is_constant()) return false;
  }
  const std::span<const int32_t> sizes = p.in(2).data.As<int32_t>();
  std::vector<int32_t> ends;
  int64_t mask = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    mask |= int64_t{sizes[axis] < 0} << axis;
    ends.push_back(sizes[axis] < 0 ? 0 : p.in(1).data.As<int32_t>()[axis] + sizes[axis]);
  }
  if (mask == 0 || p.out().size() == 0 || std::ranges::count(sizes, 0) > 0) return false;
  p.Become(OpCode::kStridedSlice,
           {p.node.inputs[0], p.node.inputs[1], p.Ints("ends", ends),
            p.Ints("strides", std::vector(ends.size(), 1))},
           Attributes("StridedSliceOptions").Set("end_mask", mask));
  p.is_free = true;
  return XnnpackTakes(p.graph, p.node);
}

// PyTorch's exporters pad with the lowest value before a max pool. After a RELU zeros do the same,
// and in integers the lowest value already is zero.
bool PadWithZeros(Proposal& p) {
  if (p.node.code != OpCode::kPadV2 || p.node.input(2) == kNoTensor || !p.in(2).is_constant() ||
      p.in(2).size() != 1)
    return false;
  const std::vector<float> value = RealValues(p.graph, p.in(2)).value_or(std::vector<float>{1});
  const auto sees_the_image = [&](const Use& use) {
    const Node& pool = p.graph.nodes[use.node];
    const int64_t side =
        std::min(pool.options.Int("filter_height"), pool.options.Int("filter_width"));
    const std::span<const int32_t> rim = p.in(1).data.As<int32_t>();
    return pool.code == OpCode::kMaxPool2D &&
           pool.options.Int("padding") == static_cast<int>(Padding::kValid) &&
           p.in(1).type == DType::kInt32 && rim.size() == 8 &&
           (rim[0] | rim[1] | rim[6] | rim[7]) == 0 && std::ranges::max(rim) < side;
  };
  const int32_t source = p.uses.producer[p.node.inputs[0]];
  const bool never_wins = value[0] < 0 && source >= 0 && !p.uses.is_output[p.node.outputs[0]] &&
                          ActivationBounds(FusedActivation(p.graph.nodes[source])).lo == 0 &&
                          std::ranges::all_of(p.uses.consumers[p.node.outputs[0]], sees_the_image);
  if (value[0] != 0 && !never_wins) return false;
  p.Become(OpCode::kPad, {p.node.inputs[0], p.node.inputs[1]});
  p.is_free = true;
  return XnnpackTakes(p.graph, p.node);
}

// At the least slope that XNNPACK takes, all negative inputs together span one step of the output.
bool RaiseTinySlope(Proposal& p) {
  if (p.node.code != OpCode::kLeakyRelu || p.out().type != DType::kInt8) return false;
  const double least =
      1.001 * XnnpackLeastSlope() * p.out().quant.affine().scale / p.in(0).quant.affine().scale;
  const double slope = p.node.options.Float("alpha");
  p.node.options.Set("alpha", std::copysign(least, slope));
  return std::abs(slope) < least;
}

// Steps that are a thousandth of the sum's are finer than the sum can show.
bool CoarsenTinyTerm(Proposal& p) {
  if ((p.node.code != OpCode::kAdd && p.node.code != OpCode::kSub) || p.out().type != DType::kInt8)
    return false;
  const float least = XnnpackLeastTermStep() * p.out().quant.affine().scale;
  bool changed = false;
  for (const int i : {0, 1}) {
    Tensor term = p.in(i);
    const Affine old = term.quant.affine();
    if (term.type != DType::kInt8 || !(old.scale < least)) continue;
    term.quant = QuantParams::Of({least, old.zero_point});
    const std::string step = Cat("term", i);
    if (term.is_constant()) {
      std::vector<int8_t> values;
      for (const int8_t value : term.data.As<int8_t>())
        values.push_back(static_cast<int8_t>(
            old.zero_point + std::lround((value - old.zero_point) * old.scale / least)));
      term.data = Bytes::Of(std::move(values));
    }
    p.node.inputs[i] =
        term.is_constant()
            ? p.Constant(step, term)
            : p.Computed(step, {.code = OpCode::kQuantize, .inputs = {p.node.inputs[i]}}, term);
    changed = true;
  }
  return changed;
}

// XNNPACK takes computed weights only in a BATCH_MATMUL. Older releases leave the int8 one to a
// kernel that is far slower than the dense layer's.
bool MultiplyByComputedWeights(Proposal& p) {
  if (p.node.code != OpCode::kFullyConnected || p.in(1).is_constant() ||
      p.in(1).shape.size() != 2 || p.in(1).type != p.in(0).type || p.out().type != p.in(0).type ||
      p.in(1).quant.affine().zero_point != 0 || p.in(1).quant.per_channel() ||
      p.in(1).open_shape()[1] < 0 || FusedActivation(p.node) != Activation::kNone ||
      p.release.value_or(Release::kLiteRt2_3) < Release::kLiteRt2_1_3)
    return false;
  if (p.node.input(2) != kNoTensor &&
      (!p.in(2).is_constant() || std::ranges::any_of(p.in(2).data.span(), std::identity())))
    return false;
  int32_t rows = p.node.inputs[0];
  Tensor flat = p.in(0);
  const int32_t depth = p.in(1).shape[1];
  if (p.out().shape.size() < 2 || flat.shape.size() > 5 || depth == 0) return false;
  if (flat.shape.size() != p.out().shape.size() || flat.shape.back() != depth) {
    if (p.out().shape.size() != 2) return false;
    flat.shape = {p.out().shape[0], depth};
    flat.shape_signature = p.out().open_shape()[0] < 0 ? Shape{-1, depth} : Shape{};
    flat.undeclared_axes = 0;
    // Resizing may change the number of rows, but not their length.
    rows = p.Computed(
        "rows", {.code = OpCode::kReshape, .inputs = {rows, p.Ints("shape", {-1, depth})}}, flat);
  }
  p.Become(OpCode::kBatchMatmul, {rows, p.node.inputs[1]},
           Attributes("BatchMatMulOptions").Set("adj_y", 1));
  return true;
}

constexpr FormRule kDelegatedForms[] = {NarrowIndices,  SliceToTheEnd,   PadWithZeros,
                                        RaiseTinySlope, CoarsenTinyTerm, MultiplyByComputedWeights};

}  // namespace

std::span<const FormRule> DelegatedForms() { return kDelegatedForms; }

}  // namespace tflq
