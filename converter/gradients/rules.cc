#include "converter/gradients/rules.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "converter/core/roles.h"
#include "graph/pattern.h"
#include "graph/query.h"

namespace tflq {
namespace {

std::vector<int> DataOf(const BackwardStep& step) {
  std::vector<int> operands;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (IsFloat(step.site.graph, step.node().inputs[i]) &&
        (HasInput(step.def.data_inputs, i) || i == step.def.weights.input))
      operands.push_back(i);
  }
  return operands;
}

std::vector<const Array*> ComputedInputs(const BackwardStep& step) {
  std::vector<const Array*> arrays;
  for (const int32_t t : step.node().inputs) arrays.push_back(step.tape.Computed(t));
  return arrays;
}

absl::Status BackwardReshape(const BackwardStep& step) {
  step.inputs[0] = step.outputs[0];
  return absl::OkStatus();
}

// The kernel itself is run on labels, and so tells where each element goes. A label is the bit
// pattern of a float from 1 upward, so that a kernel passes it on unchanged.
absl::Status BackwardCopy(const BackwardStep& step) {
  constexpr auto kFirstLabel = std::bit_cast<uint32_t>(1.0f);
  std::vector<const Array*> arrays = ComputedInputs(step);
  std::vector<Array> labels(arrays.size());
  const std::vector<int> data = DataOf(step);
  uint32_t count = 0;
  for (const int i : data) {
    labels[i].Reset(DType::kFloat32, step.input_shape(i));
    const std::span<uint32_t> own = labels[i].As<uint32_t>();
    std::iota(own.begin(), own.end(), kFirstLabel + count);
    count += static_cast<uint32_t>(own.size());
    arrays[i] = &labels[i];
  }
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Array> moved, EvaluateNode(step.site, arrays));
  Gradient all(count);
  for (size_t o = 0; o < moved.size(); ++o) {
    const std::span<const uint32_t> sources = moved[o].As<uint32_t>();
    for (size_t i = 0; i < step.outputs[o].size(); ++i) {
      if (const uint32_t source = sources[i] - kFirstLabel; source < count)
        all[source] += step.outputs[o][i];
    }
  }
  auto next = all.begin();
  for (const int i : data) {
    step.inputs[i].assign(next, next + NumElements(labels[i].shape));
    next += NumElements(labels[i].shape);
  }
  return absl::OkStatus();
}

// A table's own gradient would be as large as the table, and is not needed.
absl::Status BackwardLookup(const BackwardStep& step) {
  const auto is_computed = [&](int i) {
    return step.tape.Computed(step.node().inputs[i]) != nullptr;
  };
  return std::ranges::any_of(DataOf(step), is_computed) ? BackwardCopy(step) : absl::OkStatus();
}

// `slope(i, j)` is that of output element i in element j of the operand.
template <typename Slope>
void Chain(const BackwardStep& step, int operand, const Slope& slope) {
  Gradient& sum = step.inputs[operand] = Gradient(step.input(operand).size());
  const Gradient& output = step.outputs[0];
  ForEachBroadcast(step.input_shape(operand), step.output_shape(),
                   [&](int64_t i, int64_t j) { sum[j] += output[i] * slope(i, j); });
}

absl::Status BackwardSum(const BackwardStep& step) {
  for (const int operand : DataOf(step)) {
    const float sign = operand == 1 && step.def.flow == Flow::kDifference ? -1 : 1;
    Chain(step, operand, [sign](int64_t, int64_t) { return sign; });
  }
  return absl::OkStatus();
}

absl::Status BackwardProduct(const BackwardStep& step) {
  std::vector<float> other(step.outputs[0].size());
  for (const int operand : {0, 1}) {
    const std::span<const float> factors = step.input(1 - operand);
    ForEachBroadcast(step.input_shape(1 - operand), step.output_shape(),
                     [&](int64_t i, int64_t j) { other[i] = factors[j]; });
    Chain(step, operand, [&](int64_t i, int64_t) { return other[i]; });
  }
  return absl::OkStatus();
}

// Each output depends on one element of each operand, so moving all of them at once gives every
// slope from one more run of the tuned kernel.
absl::Status BackwardElementwise(const BackwardStep& step) {
  // Near the square root of a float's precision, where curvature and rounding cost the same.
  constexpr float kRelativeStep = 0x1p-10f;
  for (const int operand : DataOf(step)) {
    const std::span<const float> x = step.input(operand), y = step.output();
    double magnitude = 0;
    for (const float value : x) magnitude += std::isfinite(value) ? std::abs(value) : 0;
    const auto least = static_cast<float>(magnitude / static_cast<double>(x.size()) / 16) + 1e-20f;
    Array moved;
    moved.Reset(DType::kFloat32, step.input_shape(operand));
    const std::span<float> near = moved.As<float>();
    for (size_t j = 0; j < x.size(); ++j)
      near[j] = x[j] + kRelativeStep * std::max(std::abs(x[j]), least);
    std::vector<const Array*> arrays = ComputedInputs(step);
    arrays[operand] = &moved;
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Array> results, EvaluateNode(step.site, arrays));
    const std::span<const float> result = results[0].As<float>();
    Chain(step, operand, [&](int64_t i, int64_t j) {
      const float slope = (result[i] - y[i]) / (near[j] - x[j]);
      return std::isfinite(slope) ? slope : 0;
    });
  }
  return absl::OkStatus();
}

absl::Status BackwardReduction(const BackwardStep& step) {
  const uint32_t axes = ReducedAxes(step.site.graph, step.node());
  Shape kept = step.input_shape(0);
  for (size_t axis = 0; axis < kept.size(); ++axis)
    kept[axis] = (axes >> axis & 1) != 0 ? 1 : kept[axis];
  const std::span<const float> x = step.input(0), y = step.output();
  if (NumElements(kept) != y.size()) return Unsupported("the axes of a reduction are computed");
  const float share = step.node().code == OpCode::kMean
                          ? static_cast<float>(y.size()) / static_cast<float>(x.size())
                          : 1;
  const bool picks = step.def.flow == Flow::kExtremum;
  Gradient& input = step.inputs[0] = Gradient(x.size());
  ForEachBroadcast(kept, step.input_shape(0), [&](int64_t i, int64_t j) {
    input[i] = picks && x[i] != y[j] ? 0 : share * step.outputs[0][j];
  });
  return absl::OkStatus();
}

absl::Status BackwardTopK(const BackwardStep& step) {
  const Array& indices = *step.tape.Computed(step.node().outputs[1]);
  if (indices.type != DType::kInt32) return Unsupported("the indices of TOPK_V2 are not int32");
  const int64_t kept = step.output_shape().back(), width = step.input_shape(0).back();
  step.inputs[0].resize(step.input(0).size());
  for (int64_t i = 0; i < step.outputs[0].size(); ++i)
    step.inputs[0][i / kept * width + indices.As<int32_t>()[i]] = step.outputs[0][i];
  return absl::OkStatus();
}

// Softmax, its logarithm and L2 normalization each take a multiple of the output off each row.
absl::Status BackwardNormalization(const BackwardStep& step) {
  const size_t width = step.output_shape().empty() ? 1 : step.output_shape().back();
  const float beta = step.node().options.Float("beta", 1);
  step.inputs[0].resize(step.outputs[0].size());
  for (size_t at = 0; at < step.outputs[0].size(); at += width) {
    const float *x = &step.input(0)[at], *y = &step.output()[at], *g = &step.outputs[0][at];
    float* result = &step.inputs[0][at];
    if (step.def.logarithmic) {
      const float sum = std::reduce(g, g + width);
      for (size_t i = 0; i < width; ++i) result[i] = g[i] - std::exp(y[i]) * sum;
      continue;
    }
    const float along = std::transform_reduce(g, g + width, y, 0.0f);
    if (step.def.flow == Flow::kSoftmax) {
      for (size_t i = 0; i < width; ++i) result[i] = beta * y[i] * (g[i] - along);
      continue;
    }
    const float length = std::max(std::sqrt(std::transform_reduce(x, x + width, x, 0.0f)), 1e-6f);
    for (size_t i = 0; i < width; ++i) result[i] = (g[i] - y[i] * along) / length;
  }
  return absl::OkStatus();
}

absl::Status BackwardBilinear(const BackwardStep& step) {
  const Shape &from = step.input_shape(0), &to = step.output_shape();
  // The lower neighbour of an output position, plus the share of the upper one.
  const auto position = [&](int axis, int64_t index) {
    const int inset = step.node().options.Bool("align_corners") && to[axis] > 1;
    const float stride =
        static_cast<float>(from[axis] - inset) / static_cast<float>(to[axis] - inset);
    const float half = step.node().options.Bool("half_pixel_centers") ? 0.5f : 0;
    return std::clamp((static_cast<float>(index) + half) * stride - half, 0.0f,
                      static_cast<float>(from[axis] - 1));
  };
  const int64_t channels = from[3];
  step.inputs[0].resize(step.input(0).size());
  for (int64_t pixel = 0; pixel * channels < step.outputs[0].size(); ++pixel) {
    const float y = position(1, pixel / to[2] % to[1]), x = position(2, pixel % to[2]);
    for (auto row = static_cast<int64_t>(y); row <= std::ceil(y); ++row) {
      for (auto column = static_cast<int64_t>(x); column <= std::ceil(x); ++column) {
        const float share = (1 - std::abs(y - row)) * (1 - std::abs(x - column));
        float* sum = &step.inputs[0][((pixel / to[2] / to[1] * from[1] + row) * from[2] + column) *
                                     channels];
        for (int64_t c = 0; c < channels; ++c)
          sum[c] += share * step.outputs[0][pixel * channels + c];
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

Rule RuleFor(const Node& node, const OpDef& def) {
  using enum OpCode;
  if (IsReshape(node.code)) return BackwardReshape;
  switch (node.code) {
    case kFloor:
    case kCeil:
    case kRound:
    case kSign:
    case kCast:
    case kFakeQuant:
      return nullptr;
    case kDiv:
    case kPow:
    case kSquaredDifference:
    case kMaximum:
    case kMinimum:
    case kNeg:
      return BackwardElementwise;
    case kMean:
    case kSum:
    case kReduceMax:
    case kReduceMin:
      return BackwardReduction;
    case kAveragePool2D:
    case kMaxPool2D:
      return BackwardPool;
    case kGather:
    case kGatherNd:
    case kEmbeddingLookup:
      return BackwardLookup;
    case kResizeBilinear:
      return BackwardBilinear;
    case kL2Normalization:
      return BackwardNormalization;
    case kTopkV2:
      return BackwardTopK;
    default:
      break;
  }
  switch (def.flow) {
    case Flow::kCopy:
      return BackwardCopy;
    case Flow::kRectifier:
    case Flow::kClamp:
    case Flow::kElementwise:
      return BackwardElementwise;
    case Flow::kSum:
    case Flow::kDifference:
      return BackwardSum;
    case Flow::kProduct:
      return node.inputs.size() == 2 ? BackwardProduct : BackwardElementwise;
    case Flow::kSoftmax:
      return BackwardNormalization;
    case Flow::kDotProduct:
      return BackwardLayer;
    default:
      return nullptr;
  }
}

}  // namespace tflq
