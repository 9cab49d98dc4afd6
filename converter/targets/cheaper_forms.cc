#include <algorithm>
#include <cmath>

#include "converter/targets/faster_forms.h"
#include "graph/constants.h"
#include "graph/edit.h"

// In XNNPACK an int8 MUL takes six times as long as a QUANTIZE, and operators that loop over few
// channels take longer than a convolution which does several times their arithmetic.

namespace tflq {
namespace {

// The factors of an int8 MUL by a constant that varies along the channels at most. Otherwise empty.
std::vector<float> FactorsOf(const Subgraph& graph, const Node& node) {
  if (node.code != OpCode::kMul) return {};
  const Tensor& input = graph.tensors[node.inputs[0]];
  const Tensor& factors = graph.tensors[node.inputs[1]];
  if (input.type != DType::kInt8 || !input.quant.quantized() || input.is_constant() ||
      !factors.is_constant() || input.shape != graph.tensors[node.outputs[0]].shape ||
      (factors.size() > 1 && factors.size() != factors.shape.back()))
    return {};
  return RealValues(graph, factors).value_or(std::vector<float>());
}

// A QUANTIZE clamps too, where the output's integers end at the activation's bounds.
bool ClampByRequantizing(Proposal& p) {
  const std::vector<float> factors = FactorsOf(p.graph, p.node);
  if (factors.size() != 1 || std::abs(factors[0] - 1) > 1e-6) return false;
  const Range bounds = ActivationBounds(FusedActivation(p.node));
  const auto [scale, zero] = p.out().quant.affine();
  if (std::round(bounds.lo / scale) > INT8_MIN - zero ||
      std::round(bounds.hi / scale) < INT8_MAX - zero)
    return false;
  p.Become(OpCode::kQuantize, {p.node.inputs[0]});
  return true;
}

// A PRELU with slopes on both sides of 1 has b relu(a x) with a <= 0. That is a b min(x, 0), and
// min(x, 0) is x on a grid whose largest integer stands for 0.
bool ScaleNegativePart(Proposal& p) {
  std::vector<float> factors = FactorsOf(p.graph, p.node);
  const int32_t between = p.node.inputs[0];
  if (factors.empty() || p.uses.producer[between] < 0 || p.uses.consumers[between].size() != 1 ||
      p.uses.is_output[between])
    return false;
  const Node& first = p.graph.nodes[p.uses.producer[between]];
  const std::vector<float> inner = FactorsOf(p.graph, first);
  if (inner.size() != factors.size() || FusedActivation(first) != Activation::kRelu ||
      std::ranges::max(inner) > 0 || first.assumed_axes != 0)
    return false;
  std::ranges::transform(factors, inner, factors.begin(), std::multiplies());
  const float lowest = std::min(std::ranges::min(factors), 0.0f);
  const float scale = (std::max(std::ranges::max(factors), 0.0f) - lowest) / 255;
  Tensor negative = p.graph.tensors[first.inputs[0]];
  negative.quant.zero_point = {INT8_MAX};
  // The second limit is that of the fault "product that wraps".
  if (!std::isnormal(scale) || 2 * scale * negative.quant.scale[0] > p.out().quant.affine().scale)
    return false;
  const auto zero = static_cast<int32_t>(INT8_MIN - std::lround(lowest / scale));
  std::vector<int8_t> stored;
  for (const float factor : factors)
    stored.push_back(static_cast<int8_t>(
        std::clamp<int64_t>(std::lround(factor / scale) + zero, INT8_MIN, INT8_MAX)));
  Tensor constant = ConstantTensor("", DType::kInt8, p.in(1).shape, std::move(stored));
  constant.quant = QuantParams::Of({scale, zero});
  p.unread = p.uses.producer[between];
  p.node.inputs = {
      p.Computed("negative", {.code = OpCode::kQuantize, .inputs = {first.inputs[0]}}, negative),
      p.Constant("slopes", constant)};
  return true;
}

// A 1x1 convolution. `scales` is empty for float weights, and `bias` for zeros.
Node Pointwise(Proposal& p, int32_t input, Tensor weights, const std::vector<float>& scales,
               std::vector<uint8_t> bias) {
  const int32_t outputs = weights.shape[0];
  const Tensor& source = p.graph.tensors[input];
  bias.resize(outputs * sizeof(int32_t));
  Tensor terms = ConstantTensor("", source.quant.quantized() ? DType::kInt32 : DType::kFloat32,
                                {outputs}, std::move(bias));
  weights.quant = {scales, std::vector<int64_t>(scales.size())};
  if (source.quant.quantized()) terms.quant = weights.quant;
  for (float& scale : terms.quant.scale) scale *= source.quant.affine().scale;
  return {.code = OpCode::kConv2D,
          .inputs = {input, p.Constant("pointwise", weights), p.Constant("pointwise_bias", terms)},
          .options =
              Attributes("Conv2DOptions")
                  .Set("stride_h", 1)
                  .Set("stride_w", 1)
                  .Set("fused_activation_function", static_cast<int64_t>(FusedActivation(p.node)))};
}

// A factor for each channel, a depthwise 1x1 convolution, and padding of channels.
bool MapChannelsByConvolution(Proposal& p) {
  // Its work grows with the square of the channels, so it cannot pay beyond this.
  constexpr int32_t kMostChannels = 128;
  if (p.in(0).type != DType::kInt8 || !p.in(0).quant.quantized() || p.in(0).shape.size() != 4 ||
      p.out().shape.size() != 4 || p.out().shape[3] > kMostChannels ||
      p.in(0).open_shape()[3] < 0 || (p.in(0).undeclared_axes >> 3 & 1) != 0)
    return false;
  const int32_t inputs = p.in(0).shape[3];
  const int32_t outputs = p.out().shape[3];
  std::vector<float> scales(outputs, 1.0f / INT8_MAX);
  std::vector<int8_t> diagonal(inputs, INT8_MAX);
  std::vector<uint8_t> bias;
  int32_t first = 0;
  if (const std::vector<float> factors = FactorsOf(p.graph, p.node);
      std::ssize(factors) == inputs) {
    for (int32_t c = 0; c < inputs; ++c) {
      diagonal[c] = static_cast<int8_t>(factors[c] == 0 ? 0 : std::copysign(INT8_MAX, factors[c]));
      scales[c] *= factors[c] == 0 ? p.in(1).quant.affine().scale : std::abs(factors[c]);
    }
  } else if (p.node.code == OpCode::kDepthwiseConv2D && p.in(1).size() == inputs &&
             p.in(1).type == DType::kInt8 && p.in(1).is_constant() &&
             p.node.input(2) != kNoTensor && p.in(2).is_constant() &&
             p.node.options.Int("stride_h") * p.node.options.Int("stride_w") == 1) {
    std::ranges::copy(p.in(1).data.As<int8_t>(), diagonal.begin());
    scales = p.in(1).quant.scale;
    bias.assign(p.in(2).data.span().begin(), p.in(2).data.span().end());
  } else if (p.node.code == OpCode::kPad && p.in(1).type == DType::kInt32 &&
             p.in(1).is_constant() &&
             std::ranges::count(p.in(1).data.As<int32_t>().first(6), 0) == 6) {
    first = p.in(1).data.As<int32_t>()[6];
  } else {
    return false;
  }
  if (first < 0 || first + inputs > outputs) return false;
  std::vector<int8_t> matrix(outputs * inputs);
  for (int32_t c = 0; c < inputs; ++c) matrix[(first + c) * inputs + c] = diagonal[c];
  const Node conv =
      Pointwise(p, p.node.inputs[0],
                ConstantTensor("", DType::kInt8, {outputs, 1, 1, inputs}, std::move(matrix)),
                scales, std::move(bias));
  p.Become(conv.code, conv.inputs, conv.options);
  return true;
}

// Where a transposed convolution's windows tile its output, each pixel gives one block of that.
bool UpsampleByConvolution(Proposal& p) {
  if (p.node.code != OpCode::kTransposeConv || p.in(2).shape.size() != 4 ||
      p.out().shape.size() != 4)
    return false;
  const Tensor weights = p.in(1);
  Tensor blocks = p.out();
  const auto side = static_cast<int32_t>(p.node.options.Int("stride_h"));
  const bool biased = p.node.input(3) != kNoTensor;
  if (!p.in(0).is_constant() || !weights.is_constant() || (biased && !p.in(3).is_constant()) ||
      TypeBits(weights.type) < 8 || blocks.type == DType::kInt16 || side < 2 ||
      p.node.options.Int("stride_w") != side || weights.shape[1] != side ||
      weights.shape[2] != side || blocks.shape[1] != side * p.in(2).shape[1] ||
      blocks.shape[2] != side * p.in(2).shape[2])
    return false;
  const int32_t outputs = weights.shape[0];
  const int32_t taps = side * side;
  const size_t row = weights.data.size() / (outputs * taps);
  std::vector<uint8_t> matrix, bias;
  std::vector<float> scales;
  for (int32_t tap = 0; tap < taps; ++tap) {
    for (int32_t o = 0; o < outputs; ++o) {
      std::ranges::copy(weights.data.span().subspan((o * taps + tap) * row, row),
                        std::back_inserter(matrix));
      if (weights.quant.quantized())
        scales.push_back(weights.quant.scale[o % weights.quant.scale.size()]);
    }
    if (biased) std::ranges::copy(p.in(3).data.span(), std::back_inserter(bias));
  }
  blocks.shape = p.in(2).shape;
  blocks.shape_signature = p.in(2).shape_signature;
  blocks.shape[3] = outputs * taps;
  if (!blocks.shape_signature.empty()) blocks.shape_signature[3] = outputs * taps;
  Node conv = Pointwise(
      p, p.node.inputs[2],
      ConstantTensor("", weights.type, {outputs * taps, 1, 1, weights.shape[3]}, std::move(matrix)),
      scales, std::move(bias));
  p.Become(OpCode::kDepthToSpace, {p.Computed("blocks", std::move(conv), blocks)},
           Attributes("DepthToSpaceOptions").Set("block_size", side));
  return true;
}

// A norm sums each row's squares in a matrix product, which serves integers only. In float XNNPACK
// takes hundreds of nanoseconds for each such matrix.
bool SumSquaresPlainly(Proposal& p) {
  const Tensor rows = p.in(0);
  const auto rank = static_cast<int32_t>(rows.shape.size());
  if (p.node.code != OpCode::kBatchMatmul || p.node.inputs[0] != p.node.inputs[1] ||
      rows.type != DType::kFloat32 || rank < 3 || rows.open_shape()[rank - 2] != 1 ||
      (rows.undeclared_axes >> (rank - 2) & 1) != 0 || p.node.options.Int("adj_x") != 0 ||
      p.node.options.Int("adj_y") == 0)
    return false;
  const int32_t squares = p.Computed(
      "squares",
      {.code = OpCode::kMul, .inputs = p.node.inputs, .options = Attributes("MulOptions")}, rows);
  p.Become(OpCode::kSum, {squares, p.Ints("axis", {rank - 1})},
           Attributes("ReducerOptions").Set("keep_dims", 1));
  return p.is_free = true;
}

constexpr FormRule kCheaperForms[] = {SumSquaresPlainly, ClampByRequantizing, ScaleNegativePart,
                                      MapChannelsByConvolution, UpsampleByConvolution};

}  // namespace

std::span<const FormRule> CheaperForms() { return kCheaperForms; }

}  // namespace tflq
