#include "converter/pipeline/integer_only.h"

#include "calibration/calibrate.h"
#include "converter/reshape/reshape.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Asks about a small node of this type with three computed operands at most.
bool Has(const PipelineState& state, OpCode code, Precision precision, bool accelerated) {
  Subgraph sketch;
  sketch.tensors.assign(3, {.shape = {1, 8, 8}, .has_rank = true});
  Node node = {.code = code, .outputs = {2}};
  const OpDef& def = *FindOp(node, state.options.run.runtime);
  for (int32_t i = 0; i < def.min_inputs; ++i) node.inputs.push_back(i);
  const Choice choice = {.precision = precision};
  const std::optional<Release> release = state.bench.plan_options.release;
  return state.target.Obstacle(sketch, node, def, choice).empty() &&
         (!accelerated || state.target.Fallback(sketch, node, def, choice).empty()) &&
         (!release || OldestRelease(sketch, node, def, choice) <= *release);
}

}  // namespace

bool TargetHas(const PipelineState& state, OpCode code, Precision precision) {
  return Has(state, code, precision, /*accelerated=*/false);
}

bool TargetAccelerates(const PipelineState& state, OpCode code, Precision precision) {
  return Has(state, code, precision, /*accelerated=*/true);
}

absl::Status LowerForIntegerOnly(const PipelineState& state, Model& model,
                                 std::vector<std::string>& notes) {
  const bool allows_float = !state.bench.plan_options.integer_only &&
                            state.options.max_float_ops != 0 && state.target.widens;
  if (allows_float || !state.options.graph_rewrites || (!state.stored && state.samples->empty()))
    return absl::OkStatus();
  const Model given = model;
  std::optional<absl::StatusOr<Statistics>> seen;
  RewriteContext context = {.runtime = state.bench.run.runtime, .request = &*state.request};
  context.has_operator = std::bind_front(TargetHas, std::cref(state));
  context.range_of = [&](TensorId id) {
    if (!seen) {
      seen = state.stored ? state.stored->For(given)
                          : Calibrate(given, state.samples->all(), {}, state.bench.run);
    }
    const Tensor& tensor = given.subgraphs[id.subgraph].tensors[id.tensor];
    return seen->ok() && !tensor.is_constant() ? (*seen)->tensors[id.subgraph][id.tensor].finite
                                               : kAllReals;
  };
  for (const GraphRewrite& rewrite : IntegerOnlyPasses()) {
    TFLQ_ASSIGN_OR_RETURN(const int64_t changes, rewrite.run(model, context));
    if (changes > 0) notes.push_back(Cat(rewrite.note, ": ", changes));
  }
  return seen ? seen->status() : absl::OkStatus();
}

absl::Status LowerForIntegerOnly(PipelineState& state) {
  return LowerForIntegerOnly(state, state.bench.model, state.record.notes);
}

}  // namespace tflq
