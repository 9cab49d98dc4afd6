// Keras 3 exports an LSTM as a loop. The builtin operator is smaller, keeps its cell in 16 bits,
// and has vendors' kernels. But it keeps its state from call to call. That is just what a stateful
// layer does, and for any other the caller has to reset it.
//
// The cell is recognized by its form. What leads to the gates may be spelled in any linear
// operators: running them on unit vectors gives the weights.

#include <algorithm>

#include "converter/core/request.h"
#include "converter/loops/loop.h"
#include "converter/normalize/common.h"
#include "graph/pattern.h"
#include "runtime/excerpt.h"
#include "runtime/ops/control/control.h"
#include "runtime/ops/special/lstm.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

using special::kNumGates;

// Positions among the loop's operands, and tensors of its body.
struct LstmCell {
  size_t hidden = 0;
  size_t cell = 0;
  size_t sequence = 0;
  int32_t frame = kNoTensor;
  // The sums before the activations, in the order of the builtin operator.
  std::vector<int32_t> gates = std::vector<int32_t>(kNumGates, kNoTensor);
  // What computes them from the frame and the hidden value.
  std::vector<Node> linear_part;
};

bool IsZero(const Tensor& tensor) {
  return tensor.is_constant() && tensor.type == DType::kFloat32 &&
         std::ranges::all_of(tensor.data.As<float>(), [](float value) { return value == 0; });
}

size_t PositionOf(const std::vector<int32_t>& tensors, int32_t t) {
  return std::ranges::find(tensors, t) - tensors.begin();
}

// Follows the gates back to the hidden value, and to the one GATHER that reads the turn's frame.
bool FindLinearPart(const Loop& loop, LstmCell& cell) {
  const Subgraph& body = loop.body;
  std::set<int32_t> needed(cell.gates.begin(), cell.gates.end());
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](int32_t t) { return needed.contains(t); }))
      continue;
    if (node->code == OpCode::kGather && cell.frame == kNoTensor) {
      cell.frame = node->outputs[0];
      cell.sequence = PositionOf(body.inputs, node->inputs[0]);
      if (cell.sequence == body.inputs.size() || body.outputs[cell.sequence] != node->inputs[0] ||
          node->options.Int("axis") != 0) {
        return false;
      }
      const Shape& shape = loop.outer.tensors[loop.node.inputs[cell.sequence]].shape;
      const auto reads_turn = [&](int64_t turn, const FixedValues& values) {
        return StartsWith(values[node->inputs[1]], turn) && values[node->inputs[1]]->shape.empty();
      };
      if (shape.size() != 3 || shape[1] != 1 || NumElements(shape) == 0 ||
          loop.CountTurns(shape[0], reads_turn) != shape[0]) {
        return false;
      }
      continue;
    }
    const Flow flow = FindOp(*node, loop.runtime)->flow;
    const auto computed = [&](int32_t t) {
      return t != kNoTensor && !body.tensors[t].is_constant();
    };
    const bool scales = (flow == Flow::kDotProduct || flow == Flow::kProduct) &&
                        std::ranges::count_if(node->inputs, computed) == 1;
    if (!(scales || flow == Flow::kCopy || flow == Flow::kSum || flow == Flow::kDifference) ||
        FusedActivation(*node) != Activation::kNone) {
      return false;
    }
    needed.insert(node->inputs.begin(), node->inputs.end());
    cell.linear_part.insert(cell.linear_part.begin(), *node);
  }
  return cell.frame != kNoTensor;
}

std::optional<LstmCell> FindLstmCell(const Loop& loop) {
  using enum OpCode;
  Subgraph body = loop.body;
  const GraphEditor editor(body);
  for (size_t hidden = 0; hidden < body.outputs.size(); ++hidden) {
    LstmCell cell = {hidden};
    int32_t before = kNoTensor, after = kNoTensor;
    const auto gate = [&](special::LstmGate which) {
      return Op(which == special::kCellGate ? kTanh : kLogistic, {cell.gates[which]});
    };
    const Pattern kept =
        Pattern(before).Where([&](const Tensor&) { return editor.is_input(before); });
    const Pattern sum = Op(kAdd, {Op(kMul, {gate(special::kForgetGate), kept}),
                                  Op(kMul, {gate(special::kInputGate), gate(special::kCellGate)})});
    const int32_t id = editor.producer(body.outputs[hidden]);
    if (id < 0 ||
        !Op(kMul, {gate(special::kOutputGate), Op(kTanh, {sum.As(after)})}).MatchAt(editor, id))
      continue;
    cell.cell = PositionOf(body.inputs, before);
    if (body.outputs[cell.cell] == after && FindLinearPart(loop, cell)) return cell;
  }
  return std::nullopt;
}

class LstmFuser {
 public:
  LstmFuser(const Loop& loop, LstmCell cell, GraphEditor& editor, int32_t id,
            const RewriteContext& context)
      : loop_(loop),
        cell_(std::move(cell)),
        editor_(editor),
        id_(id),
        context_(context),
        steps_(Operand(cell_.sequence).shape[0]),
        depth_(Operand(cell_.sequence).shape[2]),
        units_(static_cast<int32_t>(Operand(cell_.hidden).size())) {}

  bool Fuse() {
    const int32_t keep_hidden = FindAssignment(cell_.hidden),
                  keep_cell = FindAssignment(cell_.cell);
    const bool stateful = keep_hidden >= 0 && keep_cell >= 0;
    if (!stateful &&
        !(context_.resets_state && IsZero(Operand(cell_.hidden)) && IsZero(Operand(cell_.cell))))
      return false;
    std::vector<int32_t> wholes, lasts;
    if (!IsAskedAsOne() || !SortOutputs(stateful, wholes, lasts)) return false;
    Node lstm = MakeNode(OpCode::kUnidirectionalSequenceLstm, std::vector<int32_t>(24, kNoTensor));
    if (!AddWeights(lstm)) return false;

    if (stateful) {
      editor_.Erase(keep_hidden);
      editor_.Erase(keep_cell);
      std::erase_if(lasts, [&](int32_t t) { return editor_.IsUnused(t); });
    }
    editor_.Edit(id_, [](Node& node) { node.outputs.clear(); });
    const special::LstmWiring wiring;
    lstm.inputs[wiring.input] = loop_.node.inputs[cell_.sequence];
    for (const int state : {wiring.output_state, wiring.cell_state()}) {
      lstm.inputs[state] = NewTensor(Cat("state", state), {1, units_});
      editor_.tensor(lstm.inputs[state]).is_variable = true;
    }
    lstm.options = Attributes("UnidirectionalSequenceLSTMOptions")
                       .Set("fused_activation_function", static_cast<int64_t>(Activation::kTanh))
                       .Set("time_major", int64_t{1});
    lstm.absorbed = {loop_.node.origin};
    for (const Node& node : loop_.body.nodes) lstm.absorbed.push_back(node.origin);
    // Its statistics hold those of the cell too, so it never has the origin of the loop's rows.
    int32_t rows = NewTensor("lstm", {steps_, 1, units_});
    if (!wholes.empty()) {
      editor_.tensor(wholes[0]).origin = editor_.tensor(rows).origin;
      editor_.tensor(rows = wholes[0]).shape_signature.clear();
    }
    Insert("lstm", std::move(lstm), rows);
    const int32_t last = NewTensor("last", {1, 1, units_});
    Insert("last", MakeNode(OpCode::kSlice, {rows, Ints({steps_ - 1, 0, 0}), Ints({1, 1, units_})}),
           last);
    for (const int32_t t : lasts) {
      Insert(Cat("output", PositionOf(loop_.node.outputs, t)),
             MakeNode(OpCode::kReshape, {last, Ints(editor_.tensor(t).shape)}), t);
    }
    editor_.Erase(id_);
    return true;
  }

 private:
  const Tensor& Operand(size_t position) const {
    return editor_.tensor(loop_.node.inputs[position]);
  }

  // The builtin operator has one precision, 8-bit weights, and no ranges from training.
  bool IsAskedAsOne() const {
    const Choice& choice = context_.request->Of(loop_.node);
    const bool is_micro = context_.runtime.rounding == Runtime::kMicro;
    return choice.weight_bits == 8 && (choice.precision != Precision::kInt16 || is_micro) &&
           !loop_.HasChoicesByTurn(*context_.request) &&
           std::ranges::none_of(loop_.body.tensors,
                                [](const Tensor& t) { return t.trained.has_value(); }) &&
           std::ranges::all_of(loop_.body.nodes, [&](const Node& node) {
             const Choice& own = context_.request->Of(node);
             return !FindOp(node, context_.runtime)->stateful && CalledSubgraphs(node).empty() &&
                    (loop_.body.tensors[node.outputs[0]].type != DType::kFloat32 ||
                     (own.precision == choice.precision && own.weight_bits == 8));
           });
  }

  // The builtin operator gives the hidden values of all turns, and nothing else.
  bool SortOutputs(bool stateful, std::vector<int32_t>& wholes, std::vector<int32_t>& lasts) const {
    const UseIndex uses(loop_.body);
    const auto is_hidden = [&](int32_t t) {
      while (uses.producer[t] >= 0 && IsReshape(loop_.body.nodes[uses.producer[t]].code))
        t = loop_.body.nodes[uses.producer[t]].inputs[0];
      return t == loop_.body.outputs[cell_.hidden];
    };
    for (size_t i = 0; i < loop_.node.outputs.size(); ++i) {
      const int32_t t = loop_.node.outputs[i];
      if (editor_.IsUnused(t) || (stateful && i == cell_.cell && editor_.HasOneUse(t))) continue;
      if (is_hidden(loop_.body.outputs[i]) && editor_.tensor(t).size() == units_) {
        lasts.push_back(t);
        continue;
      }
      const std::optional<RowStore> store = loop_.FindRowStore(i);
      if (!store || !is_hidden(store->row) || editor_.tensor(t).shape != Shape{steps_, 1, units_})
        return false;
      wholes.push_back(t);
    }
    return wholes.size() <= 1 && Operand(cell_.sequence).shape_signature.empty() &&
           Operand(cell_.cell).size() == units_;
  }

  // Where this operand is a variable that starts from zeros and that only the loop reads and
  // writes: the node that writes it. Otherwise -1.
  int32_t FindAssignment(size_t position) const {
    const int32_t read = editor_.producer(loop_.node.inputs[position]);
    if (read < 0 || editor_.node(read).code != OpCode::kReadVariable ||
        !editor_.HasOneUse(loop_.node.inputs[position])) {
      return -1;
    }
    const int32_t handle = editor_.node(read).inputs[0];
    const std::vector<Use>& uses = editor_.uses(handle);
    if (editor_.producer(handle) < 0 || uses.size() != 2) return -1;
    const int32_t write = uses[uses[0].node == read ? 1 : 0].node;
    const bool keeps = editor_.node(write).code == OpCode::kAssignVariable &&
                       editor_.node(write).inputs[1] == loop_.node.outputs[position];
    return keeps && IsOnlyZeroedElsewhere(editor_.producer(handle)) ? write : -1;
  }

  bool IsOnlyZeroedElsewhere(int32_t handle) const {
    const auto names_it = [name = VariableName(editor_.node(handle))](const Node& node) {
      return node.code == OpCode::kVarHandle && VariableName(node) == name;
    };
    std::vector<int32_t> initializers;
    for (const int32_t id : editor_.Nodes()) {
      const Node& node = editor_.node(id);
      if (names_it(node) != (id == handle)) return false;
      if (node.code == OpCode::kCallOnce) initializers.push_back(CalledSubgraphs(node).at(0));
    }
    for (int32_t s = 0; s < std::ssize(loop_.model.subgraphs); ++s) {
      const Subgraph& graph = loop_.model.subgraphs[s];
      for (const Node& node : graph.nodes) {
        if (!names_it(node)) continue;
        if (std::ranges::count(initializers, s) == 0) return false;
        const UseIndex uses(graph);
        for (const Use& use : uses.consumers[node.outputs[0]]) {
          const Node& user = graph.nodes[use.node];
          if (user.code != OpCode::kAssignVariable || !IsZero(graph.tensors[user.inputs[1]]))
            return false;
        }
      }
    }
    return true;
  }

  bool AddWeights(Node& lstm) {
    // A power of two so large that the bias costs the weights none of their digits.
    constexpr float kUnit = 0x1p30f;
    const std::vector<int32_t> ends = {cell_.frame, loop_.body.inputs[cell_.hidden]};
    const absl::StatusOr<Excerpt> part =
        Excerpt::Of(loop_.body, cell_.linear_part, ends, cell_.gates, context_.runtime);
    if (!part.ok()) return false;
    std::vector<Array> inputs(2);
    for (const int side : {0, 1})
      inputs[side] = ArrayFor(loop_.body.tensors[ends[side]], std::vector{0.0f});
    const absl::StatusOr<std::vector<std::vector<float>>> biases = part->Run(inputs);
    const auto fits = [&](const std::vector<float>& bias) { return std::ssize(bias) == units_; };
    if (!biases.ok() || !std::ranges::all_of(*biases, fits) ||
        NumElements(inputs[0].shape) != depth_ || NumElements(inputs[1].shape) != units_) {
      return false;
    }
    const special::LstmWiring wiring;
    for (const int side : {0, 1}) {
      const int32_t columns = side == 0 ? depth_ : units_;
      std::vector<std::vector<float>> weights(kNumGates,
                                              std::vector<float>(int64_t{units_} * columns));
      for (int32_t column = 0; column < columns; ++column) {
        inputs[side].As<float>()[column] = kUnit;
        const absl::StatusOr<std::vector<std::vector<float>>> sums = part->Run(inputs);
        inputs[side].As<float>()[column] = 0;
        if (!sums.ok()) return false;
        for (int gate = 0; gate < kNumGates; ++gate) {
          for (int64_t unit = 0; unit < units_; ++unit)
            weights[gate][unit * columns + column] =
                ((*sums)[gate][unit] - (*biases)[gate][unit]) / kUnit;
        }
      }
      for (int gate = 0; gate < kNumGates; ++gate) {
        AddConstant(lstm, side == 0 ? wiring.weights(gate) : wiring.recurrent(gate),
                    {units_, columns}, std::move(weights[gate]));
      }
    }
    for (int gate = 0; gate < kNumGates; ++gate)
      AddConstant(lstm, wiring.bias(gate), {units_}, (*biases)[gate]);
    return true;
  }

  void AddConstant(Node& lstm, int operand, Shape shape, std::vector<float> values) {
    lstm.inputs[operand] = NewTensor(Cat("operand", operand), std::move(shape));
    editor_.tensor(lstm.inputs[operand]).data = Bytes::Of(std::move(values));
  }

  int32_t NewTensor(const std::string& step, Shape shape) {
    const Tensor& owner = editor_.tensor(loop_.node.outputs[cell_.hidden]);
    return AddTensor(editor_.graph(), {.name = Cat(owner.name, "/", step),
                                       .shape = std::move(shape),
                                       .has_rank = true,
                                       .origin = owner.origin.Step(step)});
  }

  int32_t Ints(const Shape& values) {
    return AddTensor(
        editor_.graph(),
        ConstantTensor("", DType::kInt32, {static_cast<int32_t>(values.size())}, values));
  }

  void Insert(const std::string& step, Node node, int32_t output) {
    node.outputs = {output};
    node.origin = loop_.node.origin.Step(step);
    editor_.InsertBefore(id_, std::move(node));
  }

  const Loop& loop_;
  LstmCell cell_;
  GraphEditor& editor_;
  int32_t id_;
  const RewriteContext& context_;
  int32_t steps_;
  int32_t depth_;
  int32_t units_;
};

}  // namespace

absl::StatusOr<int64_t> FuseLstms(Model& model, RewriteContext& context) {
  if (!context.fuses_lstms) return 0;
  int64_t fused = 0;
  for (const Entry& entry : Entries(model)) {
    GraphEditor editor(model.subgraphs[entry.subgraph]);
    fused += ApplyRule(editor, [&](int32_t id) {
      const auto loop = Loop::Of(model, editor.graph(), editor.node(id), context.runtime);
      std::optional<LstmCell> cell = loop ? FindLstmCell(*loop) : std::nullopt;
      return cell && LstmFuser(*loop, *std::move(cell), editor, id, context).Fuse();
    });
  }
  if (fused > 0) TFLQ_RETURN_IF_ERROR(TidyAfterLoops(model, context));
  return fused;
}

}  // namespace tflq
