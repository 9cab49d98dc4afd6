#include <cstring>

#include "graph/query.h"
#include "runtime/ops/control/control.h"

namespace tflq {
namespace {

using Views = std::span<const TensorView* const>;

std::vector<const TensorView*> InputsFrom(const RunContext& context, int first) {
  std::vector<const TensorView*> views;
  for (int i = first; i < context.num_inputs(); ++i) views.push_back(&context.input(i));
  return views;
}

absl::Status CopyToOutputs(Views results, const RunContext& context) {
  TFLQ_ENSURE(results.size() == context.num_outputs(), "its subgraph gives ", results.size(),
              " results for ", context.num_outputs(), " outputs");
  for (int i = 0; i < context.num_outputs(); ++i) {
    const TensorView& result = *results[i];
    TFLQ_ENSURE(result.type == context.output(i).type, "its subgraph gives ", TypeName(result.type),
                " for an output of ", TypeName(context.output(i).type));
    TFLQ_RETURN_IF_ERROR(context.ResizeOutput(i, result.shape));
    if (result.bytes() > 0) std::memcpy(context.output(i).data, result.data, result.bytes());
  }
  return absl::OkStatus();
}

absl::Status CallAndCopy(const RunContext& context, int32_t subgraph, int first_argument) {
  // Counted, since nested calls can multiply as loops do.
  TFLQ_RETURN_IF_ERROR(context.host().CountIteration());
  TFLQ_ASSIGN_OR_RETURN(const Views results,
                        context.host().Call(subgraph, InputsFrom(context, first_argument)));
  return CopyToOutputs(results, context);
}

absl::StatusOr<bool> Truth(const TensorView& condition) {
  TFLQ_ENSURE(condition.type == DType::kBool && condition.size() == 1,
              "the condition must be a single bool");
  return *condition.As<uint8_t>() != 0;
}

absl::StatusOr<std::vector<int32_t>> Callees(const PrepareContext& context, size_t count) {
  std::vector<int32_t> called = CalledSubgraphs(context.node());
  TFLQ_ENSURE(called.size() == count, "its options must name ", count, " subgraphs");
  return called;
}

absl::StatusOr<Kernel> PrepareIf(PrepareContext& prepare) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int32_t> branches, Callees(prepare, 2));
  return [branches](const RunContext& context) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(const bool taken, Truth(context.input(0)));
    return CallAndCopy(context, branches[taken ? 0 : 1], 1);
  };
}

absl::StatusOr<Kernel> PrepareCase(PrepareContext& prepare) {
  const std::vector<int32_t> branches = CalledSubgraphs(prepare.node());
  TFLQ_ENSURE(!branches.empty(), "it has no branches");
  TFLQ_ENSURE(prepare.input(0).type == DType::kInt32 && prepare.input(0).size() == 1,
              "the branch index must be a single int32");
  return [branches](const RunContext& context) {
    const auto index = static_cast<size_t>(*context.input(0).As<int32_t>());
    return CallAndCopy(context, index < branches.size() ? branches[index] : branches.back(), 1);
  };
}

absl::StatusOr<Kernel> PrepareWhile(PrepareContext& prepare) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int32_t> called, Callees(prepare, 2));
  TFLQ_ENSURE(called[0] != called[1], "its condition and body are the same subgraph");
  return [called](const RunContext& context) -> absl::Status {
    // The outputs hold the state between turns, as the condition may call the body's subgraph too.
    TFLQ_RETURN_IF_ERROR(CopyToOutputs(InputsFrom(context, 0), context));
    std::vector<const TensorView*> state;
    for (int i = 0; i < context.num_outputs(); ++i) state.push_back(&context.output(i));
    while (true) {
      TFLQ_RETURN_IF_ERROR(context.host().CountIteration());
      TFLQ_ASSIGN_OR_RETURN(const Views verdict, context.host().Call(called[0], state));
      TFLQ_ENSURE(verdict.size() == 1, "its condition must have one output");
      TFLQ_ASSIGN_OR_RETURN(const bool again, Truth(*verdict[0]));
      if (!again) return absl::OkStatus();
      TFLQ_ASSIGN_OR_RETURN(const Views next, context.host().Call(called[1], state));
      TFLQ_RETURN_IF_ERROR(CopyToOutputs(next, context));
    }
  };
}

absl::StatusOr<Kernel> PrepareComposite(PrepareContext& prepare) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int32_t> called, Callees(prepare, 1));
  return [called](const RunContext& context) { return CallAndCopy(context, called[0], 0); };
}

absl::StatusOr<Kernel> PrepareCallOnce(PrepareContext& prepare) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int32_t> called, Callees(prepare, 1));
  return [called, name = Cat("once:", called[0])](const RunContext& context) {
    Array& done = *context.host().State(context.host().StateHandle(name));
    if (!done.bytes.empty()) return absl::OkStatus();
    done.Reset(DType::kBool, {});
    return CallAndCopy(context, called[0], 0);
  };
}

OpDef CallOp(OpCode code, absl::StatusOr<Kernel> (*prepare)(PrepareContext&), Control control) {
  const int selectors = control == Control::kBranch ? 1 : 0;
  return {.code = code,
          .min_inputs = selectors,
          .max_inputs = kAnyCount,
          .min_outputs = 0,
          .max_outputs = kAnyCount,
          .prepare = prepare,
          .data_inputs = kAllInputs << selectors,
          .flow = Flow::kCall,
          .control = control,
          .shape_from_values = true};
}

}  // namespace

void AddCallOps(OpList& ops) {
  ops.push_back(CallOp(OpCode::kIf, PrepareIf, Control::kBranch));
  ops.push_back(CallOp(OpCode::kWhile, PrepareWhile, Control::kLoop));
  ops.push_back(CallOp(OpCode::kStablehloWhile, PrepareWhile, Control::kLoop));
  ops.push_back(CallOp(OpCode::kStablehloCase, PrepareCase, Control::kBranch));
  ops.push_back(CallOp(OpCode::kStablehloComposite, PrepareComposite, Control::kOnce));
  ops.push_back(CallOp(OpCode::kCallOnce, PrepareCallOnce, Control::kOnce));
  ops.back().stateful = true;
}

}  // namespace tflq
