#include "api/custom_op.h"

#include <algorithm>

#include "api/bridge.h"

namespace tflq::api {
namespace {

absl::StatusOr<Tensor> Zeros(const TensorView& view) {
  const std::optional<Type> type = ToPublic(view.type);
  if (!type) return Unsupported("a custom kernel cannot take ", TypeName(view.type), " tensors");
  return Tensor{view.tensor->name, *type, view.shape, std::vector<uint8_t>(view.bytes())};
}

// The kernel works on copies, so that a mistake in it cannot reach the interpreter's memory.
absl::Status Invoke(const CustomKernel& kernel, const RunContext& context) {
  std::vector<Tensor> inputs(context.num_inputs(), Tensor{.shape = {0}});
  for (int i = 0; i < context.num_inputs(); ++i) {
    if (!context.has_input(i)) continue;
    TFLQ_ASSIGN_OR_RETURN(inputs[i], Zeros(context.input(i)));
    std::copy_n(context.input(i).As<uint8_t>(), inputs[i].bytes.size(), inputs[i].bytes.begin());
  }
  std::vector<Tensor> outputs(context.num_outputs());
  for (int i = 0; i < context.num_outputs(); ++i) {
    // An earlier sample may have left another shape.
    TFLQ_RETURN_IF_ERROR(context.ResizeOutput(i, context.output(i).tensor->shape));
    TFLQ_ASSIGN_OR_RETURN(outputs[i], Zeros(context.output(i)));
  }
  TFLQ_RETURN_IF_ERROR(Caught(
      [&] { return ToInternal(kernel(inputs, context.node().custom_options.span(), outputs)); }));
  for (int i = 0; i < context.num_outputs(); ++i) {
    TFLQ_RETURN_IF_ERROR(Annotate(CheckTensor(outputs[i]), Cat("the kernel's output ", i)));
    TFLQ_ENSURE(ToPublic(context.output(i).type) == outputs[i].type,
                "the kernel changed the type of output ", i);
    TFLQ_RETURN_IF_ERROR(context.ResizeOutput(i, outputs[i].shape));
    std::ranges::copy(outputs[i].bytes, context.output(i).As<uint8_t>());
  }
  return absl::OkStatus();
}

}  // namespace

std::shared_ptr<const OpDef> DefineCustomOp(std::string name, CustomKernel kernel) {
  auto def = std::make_shared<OpDef>();
  def->custom_name = std::move(name);
  def->min_inputs = 0;
  def->max_inputs = kAnyCount;
  def->max_outputs = kAnyCount;
  def->data_inputs = kAllInputs;
  auto shared = std::make_shared<const CustomKernel>(std::move(kernel));
  def->prepare = [shared](PrepareContext&) -> absl::StatusOr<Kernel> {
    return Kernel([shared](const RunContext& context) { return Invoke(*shared, context); });
  };
  return def;
}

}  // namespace tflq::api
