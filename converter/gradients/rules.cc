#include "converter/gradients/rules.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "converter/core/roles.h"
#include "graph/pattern.h"
#include "graph/query.h"
#include "runtime/ops/broadcast.h"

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
  step.inputs[0] = step.tape.CopyOf(step.outputs[0]);
  return absl::OkStatus();
}

// The kernel itself is run on labels, and so tells where each element goes. A label is the bit
// pattern of a float from 1 upward, so that a kernel passes it on unchanged.
absl::StatusOr<std::vector<Routes::Run>> FindRoutes(const BackwardStep& step) {
  constexpr auto kFirstLabel = std::bit_cast<uint32_t>(1.0f);
  std::vector<const Array*> arrays = ComputedInputs(step);
  std::vector<Array> labels(arrays.size());
  std::vector<uint32_t> ends;
  uint32_t count = 0;
  for (const int i : DataOf(step)) {
    labels[i].Reset(DType::kFloat32, step.input_shape(i));
    const std::span<uint32_t> own = labels[i].As<uint32_t>();
    std::iota(own.begin(), own.end(), kFirstLabel + count);
    ends.resize(i, count);
    ends.push_back(count += static_cast<uint32_t>(own.size()));
    arrays[i] = &labels[i];
  }
  TFLQ_ASSIGN_OR_RETURN(const std::vector<Array> moved, EvaluateNode(step.site, arrays));
  std::vector<Routes::Run> runs;
  for (int32_t o = 0; o < std::ssize(moved); ++o) {
    const std::span<const uint32_t> sources = moved[o].As<uint32_t>();
    for (uint32_t at = 0, length = 1; at < sources.size(); at += std::exchange(length, 1)) {
      const uint32_t source = sources[at] - kFirstLabel;
      if (source >= count) continue;
      const auto i = static_cast<int32_t>(std::ranges::upper_bound(ends, source) - ends.begin());
      while (at + length < sources.size() && source + length < ends[i] &&
             sources[at + length] == sources[at] + length)
        ++length;
      runs.push_back({i, o, source - (i > 0 ? ends[i - 1] : 0), at, length});
    }
  }
  return runs;
}

absl::Status BackwardCopy(const BackwardStep& step) {
  // Shorter runs would take more memory than the gradient does.
  constexpr size_t kLeastKeptRun = sizeof(Routes::Run) / sizeof(float);
  const std::vector<int> data = DataOf(step);
  std::vector<Shape> shapes;
  size_t size = 0;
  for (const int i : data) {
    shapes.push_back(step.input_shape(i));
    size += step.input(i).size();
    step.Start(i);
  }
  Routes& routes = step.tape.RoutesOf(step.node());
  if (routes.shapes != shapes) {
    TFLQ_ASSIGN_OR_RETURN(routes.runs, FindRoutes(step));
    routes.shapes = std::move(shapes);
  }
  for (const Routes::Run& run : routes.runs) {
    if (step.outputs[run.output].empty()) continue;
    const float* from = &step.outputs[run.output][run.to];
    float* sum = &step.inputs[run.input][run.from];
    run.count == 1 ? void(*sum += *from) : AddScaled({from, 1, run.count}, 1, {sum});
  }
  // Computed indices may lead elsewhere the next time.
  bool keeps = routes.runs.size() * kLeastKeptRun <= size;
  for (int i = 0; i < std::ssize(step.inputs); ++i)
    keeps &= std::ranges::count(data, i) > 0 || !step.tape.Computed(step.node().inputs[i]);
  if (!keeps) routes = {};
  return absl::OkStatus();
}

// A table's own gradient would be as large as the table, and is not needed.
absl::Status BackwardLookup(const BackwardStep& step) {
  const auto is_computed = [&](int i) {
    return step.tape.Computed(step.node().inputs[i]) != nullptr;
  };
  return std::ranges::any_of(DataOf(step), is_computed) ? BackwardCopy(step) : absl::OkStatus();
}

// Calls `visit` with each block of an array, and the values of an operand that are broadcast to it.
template <typename T, typename U, typename Visit>
absl::Status ForEachBlock(T* whole, const Shape& shape, U* operand, const Shape& of_operand,
                          const Visit& visit) {
  TFLQ_ASSIGN_OR_RETURN(const BroadcastPlan plan, BroadcastPlan::Of(of_operand, shape));
  const BroadcastPlan::Axis &rows = plan.rows(), &columns = plan.columns();
  plan.ForEachBlock([&](int64_t own, int64_t, int64_t at) {
    visit(MatrixView<T>{whole + at, rows.size, columns.size},
          MatrixView<U>{operand + own, rows.size, columns.size, rows.stride_a, columns.stride_a});
  });
  return absl::OkStatus();
}

// An operand's gradient is `factor` times `terms`, summed along the axes where it is broadcast.
absl::Status Gather(const BackwardStep& step, int operand, const float* terms, float factor) {
  return ForEachBlock(terms, step.output_shape(), step.Start(operand), step.input_shape(operand),
                      [&](ConstMatrix from, MutableMatrix sum) { AddScaled(from, factor, sum); });
}

absl::Status BackwardSum(const BackwardStep& step) {
  for (const int operand : DataOf(step)) {
    if (!step.Wants(operand)) continue;
    const bool subtracts = operand == 1 && step.def.flow == Flow::kDifference;
    if (!subtracts && step.input(operand).size() == step.outputs[0].size()) {
      step.inputs[operand] = step.tape.CopyOf(step.outputs[0]);
    } else {
      TFLQ_RETURN_IF_ERROR(Gather(step, operand, step.outputs[0].data(), subtracts ? -1 : 1));
    }
  }
  return absl::OkStatus();
}

absl::Status BackwardProduct(const BackwardStep& step) {
  for (const int own : {0, 1}) {
    if (!step.Wants(own)) continue;
    TFLQ_ASSIGN_OR_RETURN(const BroadcastPlan plan,
                          BroadcastPlan::Of(step.input_shape(own), step.input_shape(1 - own)));
    const BroadcastPlan::Axis &rows = plan.rows(), &columns = plan.columns();
    float* sum = step.Start(own);
    plan.ForEachBlock([&](int64_t in_own, int64_t in_other, int64_t at) {
      AddElementProducts({&step.outputs[0][at], rows.size, columns.size},
                         {&step.input(1 - own)[in_other], 0, 0, rows.stride_b, columns.stride_b},
                         {sum + in_own, 0, 0, rows.stride_a, columns.stride_a});
    });
  }
  return absl::OkStatus();
}

absl::Status BackwardClamp(const BackwardStep& step) {
  step.inputs[0] = step.tape.CopyOf(step.outputs[0]);
  KeepWithin(step.input(0).data(), step.def.responsive, step.inputs[0]);
  return absl::OkStatus();
}

// Each output depends on one element of each operand, so moving all of them at once gives every
// slope from one more run of the tuned kernel.
absl::Status BackwardElementwise(const BackwardStep& step) {
  // Near the square root of a float's precision, where curvature and rounding cost the same.
  constexpr float kRelativeStep = 0x1p-10f;
  for (const int operand : DataOf(step)) {
    if (!step.Wants(operand)) continue;
    const std::span<const float> x = step.input(operand), y = step.output();
    Array moved;
    moved.Reset(DType::kFloat32, step.input_shape(operand));
    float* near = moved.As<float>().data();
    Nudge(x.data(), kRelativeStep, {near, x.size()});
    std::vector<const Array*> arrays = ComputedInputs(step);
    arrays[operand] = &moved;
    TFLQ_ASSIGN_OR_RETURN(std::vector<Array> results, EvaluateNode(step.site, arrays));
    // From here on, `near` holds the steps.
    AddScaled({x.data(), 1, std::ssize(x)}, -1, {near});
    const std::span<float> terms = results[0].As<float>();
    if (x.size() == y.size()) {
      ChainDifferences(step.outputs[0].data(), y.data(), near, terms);
      step.inputs[operand] = step.tape.CopyOf(terms);
      continue;
    }
    Gradient steps = step.tape.Zeros(y.size());
    TFLQ_RETURN_IF_ERROR(Spread(near, moved.shape, 1, step.output_shape(), steps.data()));
    ChainDifferences(step.outputs[0].data(), y.data(), steps.data(), terms);
    step.tape.Recycle(steps);
    TFLQ_RETURN_IF_ERROR(Gather(step, operand, terms.data(), 1));
  }
  return absl::OkStatus();
}

absl::Status BackwardReduction(const BackwardStep& step) {
  const uint32_t axes = ReducedAxes(step.site.graph, step.node());
  const Shape& shape = step.input_shape(0);
  Shape kept = shape;
  for (size_t axis = 0; axis < kept.size(); ++axis)
    kept[axis] = (axes >> axis & 1) != 0 ? 1 : kept[axis];
  const std::span<const float> x = step.input(0), y = step.output();
  if (NumElements(kept) != y.size()) return Unsupported("the axes of a reduction are computed");
  const float share = step.node().code == OpCode::kMean
                          ? static_cast<float>(y.size()) / static_cast<float>(x.size())
                          : 1;
  float* input = step.Start(0);
  TFLQ_RETURN_IF_ERROR(Spread(step.outputs[0].data(), kept, share, shape, input));
  if (step.def.flow != Flow::kExtremum) return absl::OkStatus();
  return ForEachBlock(input, shape, y.data(), kept, [&](MutableMatrix block, ConstMatrix extreme) {
    for (int64_t r = 0; r < block.rows; ++r) {
      for (int64_t c = 0; c < block.columns; ++c)
        block(r, c) = x[&block(r, c) - input] == extreme(r, c) ? block(r, c) : 0;
    }
  });
}

absl::Status BackwardTopK(const BackwardStep& step) {
  const Array& indices = *step.tape.Computed(step.node().outputs[1]);
  if (indices.type != DType::kInt32) return Unsupported("the indices of TOPK_V2 are not int32");
  const int64_t kept = step.output_shape().back(), width = step.input_shape(0).back();
  step.Start(0);
  for (int64_t i = 0; i < step.outputs[0].size(); ++i)
    step.inputs[0][i / kept * width + indices.As<int32_t>()[i]] = step.outputs[0][i];
  return absl::OkStatus();
}

// Softmax, its logarithm and L2 normalization each take a multiple of the output off each row.
absl::Status BackwardNormalization(const BackwardStep& step) {
  const size_t width = step.output_shape().empty() ? 1 : step.output_shape().back();
  const float beta = step.node().options.Float("beta", 1);
  step.Start(0);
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
  // Rows are blended first and columns second, each as a sum of two scaled runs.
  const auto spread = [&](int axis, ConstMatrix wide, MutableMatrix narrow, int64_t run) {
    for (int64_t i = 0; i < to[axis]; ++i) {
      const float at = position(axis, i), upper = at - std::floor(at);
      const auto lower = static_cast<int64_t>(at);
      AddScaled(wide.Columns(i * run, run), 1 - upper, narrow.Columns(lower * run, run));
      if (upper > 0)
        AddScaled(wide.Columns(i * run, run), upper, narrow.Columns((lower + 1) * run, run));
    }
  };
  const int64_t channels = from[3], row = to[2] * channels, rows = int64_t{from[0]} * from[1];
  Gradient blended = step.tape.Zeros(rows * row);
  spread(1, {step.outputs[0].data(), to[0], to[1] * row}, {blended.data(), to[0], from[1] * row},
         row);
  spread(2, {blended.data(), rows, row}, {step.Start(0), rows, from[2] * channels}, channels);
  step.tape.Recycle(blended);
  return absl::OkStatus();
}

}  // namespace

absl::Status Spread(const float* values, const Shape& own, float factor, const Shape& shape,
                    float* whole) {
  const std::vector<float> factors(1024, factor);
  const auto width = std::ssize(factors);
  return ForEachBlock(whole, shape, values, own, [&](MutableMatrix sum, ConstMatrix from) {
    for (int64_t c = 0; c < sum.columns; c += width) {
      const int64_t count = std::min(width, sum.columns - c);
      AddElementProducts({factors.data(), sum.rows, count, 0}, from.Columns(c, count),
                         sum.Columns(c, count));
    }
  });
}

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
    case kRelu:
      return BackwardClamp;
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
    case Flow::kClamp:
      return BackwardClamp;
    case Flow::kRectifier:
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
