#ifndef TFLQ_CONVERTER_LOOPS_LOOP_H_
#define TFLQ_CONVERTER_LOOPS_LOOP_H_

#include <functional>
#include <optional>

#include "converter/core/graph_rewrite.h"
#include "graph/editor.h"

// What the rewrites of loops share.

namespace tflq {

// For each tensor, its value if that is the same in every run.
using FixedValues = std::vector<std::optional<Array>>;

// A tensor with one row replaced: `start` is a vector that begins with the row's index.
struct RowStore {
  int32_t rows = kNoTensor;
  int32_t row = kNoTensor;
  int32_t start = kNoTensor;
};

// A loop's node with its subgraphs. Only the tensors of `outer` are used, so it may be in an
// editor's hands.
struct Loop {
  // Nothing for any other node, or if its operands do not line up, or if its condition has an
  // effect that leaving it out would lose.
  static std::optional<Loop> Of(const Model& model, const Subgraph& outer, const Node& node,
                                const RuntimeOptions& runtime);

  // A loop has a fixed length if its condition follows from constants alone. Running just that part
  // of the condition and the body counts the turns. Gives nothing if there are more than `most`, or
  // if `holds` fails for the body's values in one of them.
  std::optional<int64_t> CountTurns(
      int64_t most, const std::function<bool(int64_t turn, const FixedValues&)>& holds = {}) const;

  // Where the body gives this operand with the row of the turn's number replaced, in every turn.
  std::optional<RowStore> FindRowStore(size_t position) const;

  // A recipe that was saved for the unrolled loop can ask different things of its turns.
  bool HasChoicesByTurn(const Request& request) const;

  const Model& model;
  const Subgraph& outer;
  Node node;
  const Subgraph& condition;
  const Subgraph& body;
  const RuntimeOptions& runtime;
};

// Whether it is known, and is an int32 `first` followed by any number of `rest`.
bool StartsWith(const std::optional<Array>& value, int64_t first, int32_t rest = 0);

// Folds what a change to the loops has made constant, and removes what it has made dead.
absl::Status TidyAfterLoops(Model& model, RewriteContext& context);

// The passes, in their order.
absl::StatusOr<int64_t> FixLoopShapes(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> FuseLstms(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> UnrollLoops(Model& model, RewriteContext& context);
absl::StatusOr<int64_t> SliceWideRows(Model& model, RewriteContext& context);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_LOOPS_LOOP_H_
