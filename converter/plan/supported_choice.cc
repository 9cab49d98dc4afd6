#include <algorithm>
#include <cmath>

#include "converter/core/roles.h"
#include "converter/plan/precisions.h"
#include "converter/targets/target.h"
#include "kernels/statistics.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kLeastNormalHalf = 0x1p-14f;

class SupportCheck {
 public:
  SupportCheck(const CalibratedModel& calibrated, const PlanOptions& options, const UseIndex& uses,
               NodeId id)
      : calibrated_(calibrated),
        options_(options),
        uses_(uses),
        id_(id),
        graph_(calibrated.model.subgraphs[id.subgraph]),
        node_(graph_.nodes[id.node]),
        def_(*FindOp(node_, options.runtime)) {}

  absl::StatusOr<Choice> Check(Choice choice) const {
    if (!TouchesRealValues()) return Choice{.precision = Precision::kUntouched};
    if (choice.precision == Precision::kUntouched) choice.precision = Precision::kFloat;
    if (choice.precision == Precision::kFloat) return choice;
    if (!IsInteger(choice.precision) && WeightCount() == 0) {
      if (!options_.integer_tables || !LooksUpTable()) return InFloat("");
      if (choice.precision != Precision::kFloat16) choice = {.precision = Precision::kInt8};
    } else if (!IsInteger(choice.precision) && WeightCount() < choice.min_weight_elements) {
      return InFloat("");
    }
    choice = NearestSupported(std::move(choice));
    if (choice.precision == Precision::kFloat) return choice;
    std::string problem = ConstantProblem(choice.precision);
    if (problem.empty() && IsInteger(choice.precision)) {
      TFLQ_ASSIGN_OR_RETURN(problem, OperandProblem(choice.precision));
    }
    return problem.empty() ? choice : InFloat(problem);
  }

 private:
  bool TouchesRealValues() const {
    // The conversions that normalization leaves are those of integer inputs and outputs.
    if (def_.flow == Flow::kShapeOnly || def_.flow == Flow::kConversion) return false;
    const auto is_float = [&](int32_t tensor) { return IsFloat(graph_, tensor); };
    return std::ranges::any_of(node_.inputs, is_float) ||
           std::ranges::any_of(node_.outputs, is_float);
  }

  int64_t WeightCount() const {
    if (const Tensor* weights = WeightsOf(graph_, node_, def_)) return weights->size();
    int64_t count = 0;
    for (int i = 0; i < node_.inputs.size(); ++i) {
      const Role role = RoleOf(graph_, node_, def_, i);
      if (role != Role::kPrivate && role != Role::kFloatOnly) continue;
      if (graph_.tensors[node_.inputs[i]].is_constant())
        count += graph_.tensors[node_.inputs[i]].size();
    }
    return count;
  }

  bool LooksUpTable() const {
    const std::vector<int> data = DataOperands(graph_, node_, def_);
    return def_.flow == Flow::kCopy && data.size() == 1 &&
           IsLargeConstant(graph_.tensors[node_.inputs[data[0]]]);
  }

  // The dynamic-range kernel insists on a scale for each channel of these.
  bool IsGrouped(const Tensor* weights) const {
    if (weights == nullptr || def_.weights.layout != WeightLayout::kConvolution) return false;
    const Shape& input = graph_.tensors[node_.inputs[0]].shape;
    return !input.empty() && !weights->shape.empty() && input.back() != weights->shape.back();
  }

  // Why an accelerator would leave this form to the CPU, where a wider one stays on it.
  std::string AvoidableFallback(const TargetDescription& target, const Choice& choice) const {
    // A toolchain that lacks the mode fails on it, or computes wrongly.
    if (choice.precision == Precision::kWeightOnly &&
        target.RefusalOf(Mode::kWeightOnly) != nullptr)
      return std::string(target.RefusalOf(Mode::kWeightOnly)->reason);
    const auto fallback = [&](const Choice& form) {
      return target.Fallback(graph_, node_, def_, form);
    };
    const bool may_be_float = target.widens && !options_.integer_only;
    const bool can_widen =
        (choice.precision == Precision::kDynamic && !target.has_dynamic_range) ||
        (choice.weight_bits < 8 && fallback({.precision = choice.precision}).empty()) ||
        (may_be_float && fallback({.precision = Precision::kFloat}).empty());
    return can_widen ? fallback(choice) : "";
  }

  std::string Obstacle(const Choice& choice) const {
    const TargetDescription& target = DescriptionOf(options_.target);
    std::string obstacle = target.Obstacle(graph_, node_, def_, choice);
    for (const KernelFault* fault : target.FaultsOf(node_)) {
      if (fault->rules_out_int16 && choice.precision == Precision::kInt16)
        return Cat("its int16 form has a known fault: ", fault->name);
    }
    if (obstacle.empty() && options_.release) {
      const Release oldest = OldestRelease(graph_, node_, def_, choice);
      if (oldest > *options_.release)
        return Cat("its ", PrecisionName(choice.precision), " form needs ", ReleaseName(oldest));
    }
    if (obstacle.empty()) obstacle = AvoidableFallback(target, choice);
    if (!obstacle.empty() || target.vendor_fault == nullptr) return obstacle;
    // If even the plainest integer form has a fault, only float avoids it.
    const bool avoidable = !options_.integer_only ||
                           target.vendor_fault(graph_, node_, {.per_channel = false}).empty();
    return avoidable ? target.vendor_fault(graph_, node_, choice) : "";
  }

  bool IsNeedlesslySlow(Choice choice) const {
    const auto prefers_weight_only = DescriptionOf(options_.target).prefers_weight_only;
    if (choice.precision != Precision::kDynamic || prefers_weight_only == nullptr ||
        !prefers_weight_only(def_, choice))
      return false;
    choice.precision = Precision::kWeightOnly;
    return Obstacle(choice).empty();
  }

  // Steps down, one property at a time, until the target has the form.
  Choice NearestSupported(Choice choice) const {
    const Tensor* weights = WeightsOf(graph_, node_, def_);
    if (weights == nullptr ||
        RoleOf(graph_, node_, def_, def_.weights.input, choice.precision) != Role::kWeights) {
      choice.weight_bits = 8;
      choice.block_size = 0;
    }
    const TargetDescription& target = DescriptionOf(options_.target);
    while (true) {
      std::string obstacle = Obstacle(choice);
      if (obstacle.empty() && choice.block_size > 0 &&
          (weights->shape.size() != 2 || weights->shape[1] % choice.block_size != 0)) {
        obstacle = Cat("its rows do not divide into blocks of ", choice.block_size);
      }
      if (obstacle.empty() && IsNeedlesslySlow(choice)) {
        choice.precision = Precision::kWeightOnly;
        continue;
      }
      if (obstacle.empty()) {
        choice.per_channel |= choice.precision == Precision::kDynamic && IsGrouped(weights);
        return choice;
      }
      Choice per_tensor = choice;
      per_tensor.per_channel = false;
      // Where the runtime itself lacks per-channel weights, the user is told of the option instead.
      if (choice.block_size == 0 && choice.weight_bits == 8 && choice.per_channel &&
          !IsGrouped(weights) && target.Obstacle(graph_, node_, def_, choice).empty() &&
          Obstacle(per_tensor).empty()) {
        choice = per_tensor;
      } else if (choice.block_size > 0) {
        choice.block_size = 0;
      } else if (choice.weight_bits < 8) {
        choice.weight_bits *= 2;
      } else if (choice.precision == Precision::kDynamic && weights != nullptr) {
        choice.precision = Precision::kWeightOnly;
      } else if (choice.precision == Precision::kInt16 &&
                 (options_.integer_only || target.avoids_float)) {
        choice.precision = Precision::kInt8;
      } else if (choice.precision == Precision::kInt16 && weights != nullptr &&
                 def_.weights.layout == WeightLayout::kTable) {
        choice.precision = Precision::kDynamic;
      } else {
        return InFloat(obstacle);
      }
      choice.reason = std::move(obstacle);
    }
  }

  std::string ConstantProblem(Precision precision) const {
    for (int i = 0; i < node_.inputs.size(); ++i) {
      const Role role = RoleOf(graph_, node_, def_, i, precision);
      if (role == Role::kOther || !graph_.tensors[node_.inputs[i]].is_constant()) continue;
      const Tensor& constant = graph_.tensors[node_.inputs[i]];
      const Extent extent = FindExtent(constant.data.As<float>());
      // Infinite data may still be a mask, which the ranges decide.
      const bool infinite =
          role != Role::kData && (extent.has_negative_infinity || extent.has_positive_infinity);
      if (extent.has_nan || infinite)
        return Cat("its constant '", constant.name, "' is not finite");
      if (precision != Precision::kFloat16 || constant.shape.size() < 2) continue;
      const float magnitude = extent.finite.magnitude();
      if (magnitude > kLargestHalf || (magnitude > 0 && magnitude < kLeastNormalHalf)) {
        return Cat("its constant '", constant.name, "' is too ", magnitude > 1 ? "large" : "small",
                   " for float16");
      }
    }
    return "";
  }

  absl::StatusOr<std::string> OperandProblem(Precision precision) const {
    const bool has_data = calibrated_.statistics.samples > 0;
    std::vector<int32_t> subgraphs = CalledSubgraphs(node_);
    subgraphs.push_back(id_.subgraph);
    for (const int32_t subgraph : subgraphs) {
      if (has_data && !calibrated_.statistics.entered[subgraph] && !LooksUpTable()) {
        return Cat("the calibration data never entered subgraph ", subgraph);
      }
    }
    const GraphRanges& ranges = calibrated_.ranges.For(ActivationType(precision), id_.subgraph);
    std::vector<std::pair<int32_t, Range>> data;
    for (int i = 0; i < node_.inputs.size(); ++i) {
      const Role role = RoleOf(graph_, node_, def_, i, precision);
      if (role == Role::kOther || role == Role::kWeights) continue;
      const Tensor& input = graph_.tensors[node_.inputs[i]];
      const bool own_state = input.is_variable && uses_.consumers[node_.inputs[i]].size() == 1;
      if (role == Role::kData) {
        data.emplace_back(node_.inputs[i], input.is_constant() && i == def_.weights.input
                                               ? Range{0, 0}
                                               : ranges.OfInput(graph_, id_.node, i));
      } else if (role == Role::kFloatOnly) {
        return Cat("its input '", input.name, "' must be float");
      } else if (!input.is_constant() && !(role == Role::kPrivate && own_state)) {
        return Cat("its operand '", input.name, "' is not constant");
      }
    }
    const bool has_data_input = !data.empty();
    for (const int32_t output : node_.outputs) {
      if (IsFloat(graph_, output)) data.emplace_back(output, ranges.tensors[output]);
    }
    if (!has_data_input && !IsPlumbing(def_)) return "it makes real values out of integers";
    for (const auto& [tensor, range] : data) {
      const std::string& name = graph_.tensors[tensor].name;
      if (range.empty() && !has_data) {
        return Misuse("tensor '", name, "' has no range from training, so it must be calibrated. Give data with " TFLQ_OPTION(calib) ", ",
            "let " TFLQ_OPTION(synthesize) " generate images, or use a mode that needs none: " TFLQ_OPTION(mode) " dynamic, weight-only or float16");
      }
      if (range.empty()) return Cat("there are no statistics for '", name, "'");
      if (!std::isfinite(range.width())) return Cat("'", name, "' holds infinities");
    }
    return "";
  }

  const CalibratedModel& calibrated_;
  const PlanOptions& options_;
  const UseIndex& uses_;
  NodeId id_;
  const Subgraph& graph_;
  const Node& node_;
  const OpDef& def_;
};

}  // namespace

absl::StatusOr<Choice> SupportedChoice(const CalibratedModel& calibrated,
                                       const PlanOptions& options, const UseIndex& uses, NodeId id,
                                       Choice wanted) {
  return SupportCheck(calibrated, options, uses, id).Check(std::move(wanted));
}

}  // namespace tflq
