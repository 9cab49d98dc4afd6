#include "graph/pattern.h"

#include <algorithm>
#include <utility>

namespace tflq {
namespace {

// Bounds the recursion on a hostile chain of reshapes. Exporters write two or three in a row.
constexpr int kMostReshapes = 16;

bool Commutes(OpCode code) {
  return code == OpCode::kAdd || code == OpCode::kMul || code == OpCode::kMaximum ||
         code == OpCode::kMinimum || code == OpCode::kSquaredDifference;
}

}  // namespace

// Each function matches one part and then calls `rest`, which matches all that is left. If that
// fails, the function undoes its bindings and tries its next alternative.
class Pattern::Matcher {
 public:
  using Rest = std::function<bool()>;

  explicit Matcher(const GraphEditor& editor) : editor_(editor) {}

  std::vector<int32_t> TakeNodes() { return std::move(nodes_); }

  bool Match(const Pattern& pattern, int32_t tensor, const Rest& rest) {
    if (tensor == kNoTensor) return false;
    if (pattern.is_private_ && (!editor_.HasOneUse(tensor) || editor_.tensor(tensor).trained)) {
      return false;
    }
    int32_t* variable = pattern.variable_;
    const bool binds = variable != nullptr && std::ranges::count(bound_, variable) == 0;
    if (variable != nullptr && !binds && *variable != tensor) return false;
    if (binds) *bound_.emplace_back(variable) = tensor;
    const auto passes = [&](const auto& test) { return test(editor_.tensor(tensor)); };
    if (MatchSource(pattern, tensor,
                    [&] { return std::ranges::all_of(pattern.tests_, passes) && rest(); })) {
      return true;
    }
    if (binds) bound_.pop_back();
    return false;
  }

 private:
  bool MatchSource(const Pattern& pattern, int32_t tensor, const Rest& rest) {
    switch (pattern.kind_) {
      case Kind::kOp:
        return Through(tensor, [&](const Node& node) { return MatchOp(pattern, node, rest); });
      case Kind::kAnyOf:
        return std::ranges::any_of(pattern.children_, [&](const Pattern& alternative) {
          return Match(alternative, tensor, rest);
        });
      case Kind::kMaybeReshaped:
        return MatchReshaped(pattern.children_[0], tensor, kMostReshapes, rest);
      case Kind::kAny:
        break;
    }
    return rest();
  }

  // Counts the tensor's producer among the matched nodes if `match` accepts it.
  bool Through(int32_t tensor, const std::function<bool(const Node&)>& match) {
    const int32_t id = editor_.producer(tensor);
    if (id < 0) return false;
    nodes_.push_back(id);
    if (match(editor_.node(id))) return true;
    nodes_.pop_back();
    return false;
  }

  bool MatchReshaped(const Pattern& inner, int32_t tensor, int depth, const Rest& rest) {
    const auto behind = [&](const Node& node) {
      return IsReshape(node.code) && MatchReshaped(inner, node.input(0), depth - 1, rest);
    };
    return Match(inner, tensor, rest) || (depth > 0 && Through(tensor, behind));
  }

  bool MatchOp(const Pattern& pattern, const Node& node, const Rest& rest) {
    if (std::ranges::count(pattern.codes_, node.code) == 0 ||
        (!pattern.any_activation_ && FusedActivation(node) != Activation::kNone)) {
      return false;
    }
    return MatchOperands(pattern.children_, node.inputs, rest) ||
           (Commutes(node.code) && node.inputs.size() == 2 &&
            MatchOperands(pattern.children_, std::vector{node.inputs[1], node.inputs[0]}, rest));
  }

  bool MatchOperands(std::span<const Pattern> patterns, std::span<const int32_t> tensors,
                     const Rest& rest) {
    if (patterns.empty()) return rest();
    return !tensors.empty() && Match(patterns[0], tensors[0], [&] {
      return MatchOperands(patterns.subspan(1), tensors.subspan(1), rest);
    });
  }

  const GraphEditor& editor_;
  std::vector<int32_t*> bound_;
  std::vector<int32_t> nodes_;
};

Pattern Pattern::As(int32_t& variable) const {
  Pattern outer(Kind::kAnyOf, {*this});
  outer.variable_ = &variable;
  return outer;
}

Pattern Pattern::Where(std::function<bool(const Tensor&)> test) const {
  Pattern copy = *this;
  copy.tests_.push_back(std::move(test));
  return copy;
}

Pattern Pattern::Private() const {
  Pattern copy = *this;
  copy.is_private_ = true;
  return copy;
}

Pattern Pattern::WithAnyActivation() const {
  Pattern copy = *this;
  copy.any_activation_ = true;
  for (Pattern& child : copy.children_) {
    if (kind_ != Kind::kOp) child = child.WithAnyActivation();
  }
  return copy;
}

std::optional<std::vector<int32_t>> Pattern::MatchAt(const GraphEditor& editor, int32_t id) const {
  Matcher matcher(editor);
  const Node& root = editor.node(id);
  if (root.outputs.empty() || !matcher.Match(*this, root.outputs[0], [] { return true; })) {
    return std::nullopt;
  }
  std::vector<int32_t> nodes = matcher.TakeNodes();
  if (nodes.empty()) nodes.push_back(id);
  return nodes;
}

Pattern Any() { return Pattern(Pattern::Kind::kAny); }

Pattern Op(std::vector<OpCode> codes, std::vector<Pattern> operands) {
  Pattern pattern(Pattern::Kind::kOp, std::move(operands));
  pattern.codes_ = std::move(codes);
  return pattern;
}

Pattern Op(OpCode code, std::vector<Pattern> operands) {
  return Op(std::vector{code}, std::move(operands));
}

Pattern AnyOf(std::vector<Pattern> alternatives) {
  return Pattern(Pattern::Kind::kAnyOf, std::move(alternatives));
}

Pattern MaybeReshaped(Pattern inner) {
  return Pattern(Pattern::Kind::kMaybeReshaped, {std::move(inner)});
}

Pattern Constant(int32_t& variable, DType type) {
  return Pattern(variable).Where([type](const Tensor& tensor) {
    return tensor.is_constant() && tensor.type == type && !tensor.sparsity;
  });
}

bool IsReshape(OpCode code) {
  return code == OpCode::kReshape || code == OpCode::kSqueeze || code == OpCode::kExpandDims;
}

}  // namespace tflq
