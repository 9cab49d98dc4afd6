#include <cstring>

#include "runtime/ops/control/control.h"

namespace tflq {
namespace {

absl::Status CheckHandle(const TensorView& handle) {
  TFLQ_ENSURE(handle.type == DType::kResource || handle.type == DType::kInt32, "'",
              handle.tensor->name, "' must be a resource");
  return absl::OkStatus();
}

absl::StatusOr<Array*> VariableOf(const RunContext& context) {
  const TensorView& handle = context.input(0);
  TFLQ_ENSURE(handle.size() == 1, "it needs exactly one variable handle");
  int32_t id = *handle.As<int32_t>();
  // Old files number their variables with int32 constants.
  if (handle.type == DType::kInt32) id = context.host().StateHandle(Cat("numbered:", id));
  Array* variable = context.host().State(id);
  TFLQ_ENSURE(variable != nullptr, "its handle names no variable");
  return variable;
}

absl::StatusOr<Kernel> PrepareHandle(PrepareContext& prepare) {
  TFLQ_ENSURE(prepare.output().type == DType::kResource, "its output must be a resource");
  TFLQ_RETURN_IF_ERROR(prepare.SetOutputShape(0, {}));
  return [name = VariableName(prepare.node())](const RunContext& context) {
    *context.output().As<int32_t>() = context.host().StateHandle(name);
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareRead(PrepareContext& prepare) {
  TFLQ_RETURN_IF_ERROR(CheckHandle(prepare.input(0)));
  return [](const RunContext& context) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(const Array* variable, VariableOf(context));
    TFLQ_ENSURE(variable->bytes.size() == ByteSize(variable->type, NumElements(variable->shape)),
                "the variable is read before anything was assigned to it; give data to the "
                "signature that sets it first");
    TFLQ_ENSURE(variable->type == context.output().type, "the variable holds ",
                TypeName(variable->type), ", not ", TypeName(context.output().type));
    TFLQ_RETURN_IF_ERROR(context.ResizeOutput(0, variable->shape));
    std::ranges::copy(variable->bytes, context.output().As<uint8_t>());
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareAssign(PrepareContext& prepare) {
  TFLQ_RETURN_IF_ERROR(CheckHandle(prepare.input(0)));
  return [](const RunContext& context) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(Array * variable, VariableOf(context));
    const TensorView& value = context.input(1);
    variable->Reset(value.type, value.shape);
    std::copy_n(value.As<uint8_t>(), value.bytes(), variable->bytes.begin());
    return absl::OkStatus();
  };
}

}  // namespace

std::string VariableName(const Node& var_handle) {
  const std::string container = var_handle.options.Text("container");
  return Cat("variable:", container.size(), ":", container, var_handle.options.Text("shared_name"));
}

void AddVariableOps(OpList& ops) {
  ops.push_back({.code = OpCode::kVarHandle,
                 .min_inputs = 0,
                 .max_inputs = 0,
                 .prepare = PrepareHandle,
                 .stateful = true,
                 .data_inputs = 0});
  ops.push_back({.code = OpCode::kReadVariable,
                 .prepare = PrepareRead,
                 .stateful = true,
                 .data_inputs = 0,
                 .scale_rule = ScaleRule::kSame,
                 .flow = Flow::kVariable});
  ops.push_back({.code = OpCode::kAssignVariable,
                 .min_inputs = 2,
                 .max_inputs = 2,
                 .min_outputs = 0,
                 .max_outputs = 0,
                 .prepare = PrepareAssign,
                 .stateful = true,
                 .data_inputs = Inputs(1),
                 .scale_rule = ScaleRule::kSame,
                 .flow = Flow::kVariable});
}

}  // namespace tflq
