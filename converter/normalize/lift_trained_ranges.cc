#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/query.h"

namespace tflq {
namespace {

// The values step * scale, for whole steps from `first` (not above 0) to `last` (not below 0).
struct Grid {
  float scale = 0;
  int32_t first = 0;
  int32_t last = 0;
};

absl::StatusOr<Grid> FakeQuantGrid(const Node& node) {
  const float min = node.options.Float("min");
  const float max = node.options.Float("max");
  const int64_t bits = node.options.Int("num_bits");
  TFLQ_ENSURE(bits >= 2 && bits <= 16, "it cannot have ", bits, " bits");
  const auto lowest = static_cast<float>(node.options.Bool("narrow_range"));
  const auto highest = static_cast<float>((1 << bits) - 1);
  const float scale = (max - min) / (highest - lowest);
  TFLQ_ENSURE(std::isnormal(scale) && scale > 0, "its range from ", min, " to ", max, " is empty");
  // The range moves so that zero is one of its values.
  const float zero = std::round(std::clamp(lowest - min / scale, lowest, highest));
  return Grid{scale, static_cast<int32_t>(lowest - zero), static_cast<int32_t>(highest - zero)};
}

absl::Status CheckParams(const Tensor& tensor) {
  const IntegerBounds bounds = BoundsOf(tensor.type);
  TFLQ_ENSURE(IsQuantized(tensor) && !tensor.quant.blocks, "tensor '", tensor.name,
              "' must have a scale and an integer type of up to 16 bits");
  for (size_t i = 0; i < tensor.quant.scale.size(); ++i) {
    const int64_t zero = tensor.quant.zero_point[i];
    TFLQ_ENSURE(std::isnormal(tensor.quant.scale[i]) && zero >= bounds.lo && zero <= bounds.hi,
                "tensor '", tensor.name, "' has a scale or zero point that cannot be used");
  }
  return absl::OkStatus();
}

// The same grid in a signed type.
TrainedParams TrainedOf(const Tensor& tensor) {
  TrainedParams trained{tensor.type,
                        {tensor.quant.scale, tensor.quant.zero_point, tensor.quant.axis}};
  if (tensor.type == DType::kUint8) trained.type = DType::kInt8;
  if (tensor.type == DType::kUint16) trained.type = DType::kInt16;
  const int64_t shift = BoundsOf(trained.type).lo - BoundsOf(tensor.type).lo;
  for (int64_t& zero : trained.quant.zero_point) zero += shift;
  if (!trained.quant.per_channel()) trained.quant.axis = 0;
  return trained;
}

class Lifter {
 public:
  explicit Lifter(Subgraph& graph) : editor_(graph) {}

  RewriteCount Run() {
    for (const int32_t id : editor_.Nodes()) {
      const absl::Status status = Visit(id);
      if (!status.ok()) return Annotate(status, Describe(editor_.graph(), editor_.node(id)));
    }
    return count_;
  }

 private:
  Tensor& tensor(int32_t index) { return editor_.tensor(index); }
  bool IsFloat(int32_t index) { return tensor(index).type == DType::kFloat32; }

  absl::Status Visit(int32_t id) {
    const Node& node = editor_.node(id);
    if (node.code == OpCode::kFakeQuant) {
      TFLQ_ENSURE(IsFloat(node.inputs[0]) && IsFloat(node.outputs[0]), "it must work on float32");
      TFLQ_ASSIGN_OR_RETURN(const Grid grid, FakeQuantGrid(node));
      RoundTo(grid, id);
      ++count_;
    } else if (node.code == OpCode::kQuantize && IsFloat(node.inputs[0]) &&
               OnlyConverted(node.outputs[0])) {
      return LiftQuantize(id);
    } else if (node.code == OpCode::kDequantize && lifted_.contains(node.inputs[0])) {
      TFLQ_ENSURE(IsFloat(node.outputs[0]), "its output must be float32");
      Replacement(editor_, id).Finish(Identity(node.inputs[0]));
    } else if (node.code == OpCode::kDequantize) {
      ShareGridOfEnd(node.inputs[0], node.outputs[0]);
    } else if (node.code == OpCode::kQuantize && editor_.HasOneUse(node.inputs[0])) {
      ShareGridOfEnd(node.outputs[0], node.inputs[0]);
    }
    return absl::OkStatus();
  }

  // The conversion at an integer end then has nothing to do, and goes once the rest is integer.
  void ShareGridOfEnd(int32_t stored, int32_t real) {
    const Tensor& end = tensor(stored);
    if (IsFloat(real) && !tensor(real).trained && !tensor(real).is_constant() &&
        !end.is_constant() && TypeBits(end.type) >= 8 && !end.quant.per_channel() &&
        CheckParams(end).ok()) {
      tensor(real).trained = TrainedOf(end);
    }
  }

  // A quantized end of the graph keeps its conversion.
  bool OnlyConverted(int32_t index) const {
    return !editor_.is_output(index) && std::ranges::all_of(editor_.uses(index), [&](Use use) {
      const OpCode code = editor_.node(use.node).code;
      return code == OpCode::kQuantize || code == OpCode::kDequantize;
    });
  }

  absl::Status LiftQuantize(int32_t id) {
    const int32_t output = editor_.node(id).outputs[0];
    TFLQ_RETURN_IF_ERROR(CheckParams(tensor(output)));
    const TrainedParams trained = TrainedOf(tensor(output));
    tensor(output).type = DType::kFloat32;
    tensor(output).quant = {};
    lifted_.insert(output);
    ++count_;
    if (TypeBits(trained.type) < 8 && !trained.quant.per_channel()) {
      const auto [scale, zero] = trained.quant.affine();
      const auto [lo, hi] = BoundsOf(trained.type);
      RoundTo({scale, static_cast<int32_t>(lo - zero), static_cast<int32_t>(hi - zero)}, id);
    } else {
      tensor(output).trained = trained;
      Replacement(editor_, id).Finish(Identity(editor_.node(id).inputs[0]));
    }
    return absl::OkStatus();
  }

  // A grid with fewer steps than int8 has is laid inside an int8 one, and clipped where that one
  // reaches further. Of a grid with more steps only the clip is kept.
  void RoundTo(Grid grid, int32_t id) {
    std::optional<TrainedParams> trained;
    bool clip_below = true;
    bool clip_above = true;
    if (grid.last - grid.first <= 255) {
      const bool centred = std::abs(grid.first + grid.last) <= 1 && grid.last <= 127;
      const int32_t zero = centred ? 0 : -128 - grid.first;
      trained = {DType::kInt8, QuantParams::Of({grid.scale, zero})};
      clip_below = grid.first + zero > -128;
      clip_above = grid.last + zero < 127;
    }
    Replacement with(editor_, id);
    int32_t current = editor_.node(id).inputs[0];
    const auto emit = [&](Node node, std::string_view step, bool last) {
      if (last) with.Finish(node);
      current = last ? with.output() : with.Add(step, std::move(node));
      tensor(current).trained = trained;
    };
    const auto bound = [&](std::string_view step, int32_t steps) {
      return with.Scalar(step, grid.scale * static_cast<float>(steps));
    };
    if (trained) emit(Identity(current), "rounded", !clip_below && !clip_above);
    if (clip_below) {
      emit(MakeNode(OpCode::kMaximum, {current, bound("lowest", grid.first)}), "clipped",
           !clip_above);
    }
    if (clip_above)
      emit(MakeNode(OpCode::kMinimum, {current, bound("highest", grid.last)}), "", true);
  }

  GraphEditor editor_;
  // Outputs of QUANTIZE that are float32 now.
  std::set<int32_t> lifted_;
  int64_t count_ = 0;
};

}  // namespace

RewriteCount LiftTrainedRanges(Model& model, RewriteContext&) {
  int64_t lifted = 0;
  for (Subgraph& graph : model.subgraphs) {
    TFLQ_ASSIGN_OR_RETURN(const int64_t count, Lifter(graph).Run());
    lifted += count;
  }
  return lifted;
}

}  // namespace tflq
