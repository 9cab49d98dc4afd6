#ifndef TFLQ_GRAPH_PATTERN_H_
#define TFLQ_GRAPH_PATTERN_H_

#include <functional>
#include <optional>
#include <vector>

#include "graph/editor.h"

namespace tflq {

// A pattern is an expression that describes how a tensor is computed. Matching binds its variables
// to tensors:
//
//   int32_t x, y;
//   if (const auto match = Op(kDiv, {x, Op(kSqrt, {y})}).MatchAt(editor, id)) ...
//
// A variable that occurs twice must be the same tensor both times. The operands of a commutative
// operator match in either order, and the matcher backtracks over all such choices.
class Pattern {
 public:
  // Any tensor, or the one that `variable` is bound to already.
  Pattern(int32_t& variable) : variable_(&variable) {}  // NOLINT(google-explicit-constructor)

  // Also binds the tensor that this pattern matches.
  Pattern As(int32_t& variable) const;
  // The test may read the variables that this pattern binds.
  Pattern Where(std::function<bool(const Tensor&)> test) const;
  // Nothing else reads the tensor, and training has not rounded it, so a rewrite can remove it.
  Pattern Private() const;
  // Without this, an operator with a fused activation does not match.
  Pattern WithAnyActivation() const;

  // The ids of the nodes that matched, starting with `id`, whose first output is the tensor.
  std::optional<std::vector<int32_t>> MatchAt(const GraphEditor& editor, int32_t id) const;

  friend Pattern Any();
  // The output of an operator. Operands past those that are listed match anything.
  friend Pattern Op(std::vector<OpCode> codes, std::vector<Pattern> operands);
  friend Pattern AnyOf(std::vector<Pattern> alternatives);
  // The tensor itself, or what any number of RESHAPE, SQUEEZE and EXPAND_DIMS make of it.
  friend Pattern MaybeReshaped(Pattern inner);

 private:
  enum class Kind { kAny, kOp, kAnyOf, kMaybeReshaped };
  class Matcher;

  explicit Pattern(Kind kind, std::vector<Pattern> children = {})
      : kind_(kind), children_(std::move(children)) {}

  Kind kind_ = Kind::kAny;
  std::vector<Pattern> children_;
  std::vector<OpCode> codes_;
  int32_t* variable_ = nullptr;
  std::vector<std::function<bool(const Tensor&)>> tests_;
  bool is_private_ = false;
  bool any_activation_ = false;
};

Pattern Any();
Pattern Op(std::vector<OpCode> codes, std::vector<Pattern> operands);
Pattern Op(OpCode code, std::vector<Pattern> operands = {});
Pattern AnyOf(std::vector<Pattern> alternatives);
Pattern MaybeReshaped(Pattern inner);
Pattern Constant(int32_t& variable, DType type = DType::kFloat32);

// RESHAPE, SQUEEZE and EXPAND_DIMS: the elements stay in their order.
bool IsReshape(OpCode code);

}  // namespace tflq

#endif  // TFLQ_GRAPH_PATTERN_H_
