#ifndef TFLQ_CONVERTER_CORE_GRAPH_REWRITE_H_
#define TFLQ_CONVERTER_CORE_GRAPH_REWRITE_H_

#include <functional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "base/range.h"
#include "base/status.h"
#include "graph/model.h"
#include "graph/precision.h"
#include "runtime/kernel.h"

namespace tflq {

class Request;
struct OpDef;

// What a rewrite may know besides the graph.
struct RewriteContext {
  RuntimeOptions runtime;
  // Also rewrite operators that would be fine in float, but have no integer form.
  bool integer_only = false;
  // Fix every extent at the one in the file, so that shape arithmetic folds away.
  bool static_shapes = false;
  // From constant folding, for each subgraph and tensor: whether its shape is the same in every
  // run.
  std::vector<std::vector<bool>> fixed_shapes;
  // The precisions that were asked for. Null during normalization.
  const Request* request = nullptr;
  // The keys of the signatures to keep, or none to keep all; and whether that dropped any.
  std::span<const std::string> signatures;
  bool dropped_signatures = false;
  // Composite operators stay, unless they are handed weights.
  bool keeps_composites = false;
  // Constant folding works out shapes even where no operator asks for one.
  bool infer_all_shapes = false;
  // The origins of called subgraphs whose inputs always have the shapes that they state.
  std::set<int32_t> fixed_subgraphs;
  // As in TargetDescription.
  bool (*runs_in_loop)(const Subgraph&, const Node&, const OpDef&) = nullptr;
  // LSTM loops are fused for any target, and not only for those with static shapes.
  bool fuses_lstms = false;
  // The caller resets all state before each call, so an LSTM that starts from zeros may get some.
  bool resets_state = false;
  // A model that is wholly integer is not refused.
  bool takes_integer_models = false;
  // The inputs and outputs are to get another type, so float16 ones need not keep theirs.
  bool retypes_ends = false;
  // Whether the target has an operator in a precision.
  std::function<bool(OpCode, Precision)> has_operator = nullptr;
  // The values that the data gives a float tensor, where the caller has measured them.
  std::function<Range(TensorId)> range_of = [](TensorId) { return kAllReals; };

  bool HasFixedShape(TensorId id) const {
    const std::vector<bool>& fixed = fixed_shapes[id.subgraph];
    return id.tensor < fixed.size() && fixed[id.tensor];
  }
};

// A pass that turns a valid float model into another with the same function and interface.
struct GraphRewrite {
  std::string_view name;
  // Returns how many things it changed.
  absl::StatusOr<int64_t> (*run)(Model&, RewriteContext&);
  // Where users should know of the changes: the note that comes before their number.
  std::string_view note;
  // It removes a rounding that a kernel did, so the outputs stay the same only roughly.
  bool changes_rounding = false;
  // It is kept even if statistics files lack the tensors that it makes.
  bool required = false;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CORE_GRAPH_REWRITE_H_
