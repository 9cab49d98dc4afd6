#ifndef TFLQ_CONVERTER_PLAN_PLAN_H_
#define TFLQ_CONVERTER_PLAN_PLAN_H_

#include <vector>

#include "converter/core/choice.h"
#include "converter/core/encoding.h"
#include "converter/ranges/ranges.h"
#include "converter/targets/cost_model.h"
#include "converter/targets/release.h"
#include "runtime/op_def.h"

// Deciding is apart from rewriting: a Plan says everything about the result but its constants.

namespace tflq {

struct NodePlan {
  // What the node gets, which may be less than was asked for; then `reason` says why.
  Choice choice;
  // How it reads each input and writes each output. Float for all that are not data.
  std::vector<Encoding> inputs;
  std::vector<Encoding> outputs;
  OperandPlans private_operands;
};

struct GraphPlan {
  std::vector<NodePlan> nodes;
  std::vector<Encoding> inputs;
  std::vector<Encoding> outputs;
  // Int8 becomes int16 by way of float, since few releases have a QUANTIZE between the two.
  bool widens_through_float = false;
};

using Plan = std::vector<GraphPlan>;

struct PlanOptions {
  Target target = Target::kLiteRt;
  bool integer_only = false;
  DType input_type = DType::kFloat32;
  DType output_type = DType::kFloat32;
  std::vector<Pin> pins;
  // In the modes with float activations, look large tables up in int8.
  bool integer_tables = false;
  // Quantize copies even between float operators, to measure their effect.
  bool quantize_idle_copies = false;
  RuntimeOptions runtime;
  // Use only forms that this release and later ones run correctly.
  std::optional<Release> release;
  // Of the target's operators, on the user's kind of processor.
  CostTable costs;
  // The finished graph may take faster forms, and float operators where integer ones have a fault.
  bool uses_faster_forms = false;
  bool may_add_floats = false;
  // Inputs and outputs, by name, whose type is not that of the others.
  std::map<std::string, DType> end_types = {};
  // The names of ends whose bytes an application hands from one to another, as it does a cache's.
  // They get one scale, and a zero point of 0, since it starts them as zeros.
  std::vector<std::set<std::string>> shared_ends = {};
};

// A float model with its statistics, and the ranges that were chosen from them.
struct CalibratedModel {
  const Model& model;
  const Statistics& statistics;
  const Ranges& ranges;
};

// A pure function of its arguments.
absl::StatusOr<Plan> MakePlan(const CalibratedModel& calibrated, const Choices& wanted,
                              const PlanOptions& options);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PLAN_PLAN_H_
