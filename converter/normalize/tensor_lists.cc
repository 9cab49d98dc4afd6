// Keras collects the outputs of a recurrent layer in a TensorFlow "tensor list". Where the batch
// size is open, the converter cannot lower that list, and leaves Flex operators in the file, which
// the stock runtime lacks.
//
// A list of n elements becomes one tensor of shape [n, element...]. A list is reserved before its
// open extents are known, so it starts with 1 for each of them, and the first element that is
// stored broadcasts it to its full shape.

#include <algorithm>
#include <map>
#include <optional>

#include "base/disjoint_sets.h"
#include "converter/normalize/common.h"
#include "converter/normalize/normalize.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

enum class ListAction { kReserve, kFromTensor, kStack, kSetItem, kGetItem, kGather, kLength };

struct ListOperator {
  std::string_view name;
  ListAction action;
  size_t inputs;
  bool reads_list;
  bool gives_list;
};

constexpr ListOperator kListOperators[] = {
    {"TensorListReserve", ListAction::kReserve, 2, false, true},        // element shape, length
    {"TensorListFromTensor", ListAction::kFromTensor, 2, false, true},  // tensor, element shape
    {"TensorListStack", ListAction::kStack, 2, true, false},            // list, element shape
    {"TensorListSetItem", ListAction::kSetItem, 3, true, true},         // list, index, element
    {"TensorListGetItem", ListAction::kGetItem, 3, true, false},  // list, index, element shape
    {"TensorListGather", ListAction::kGather, 3, true, false},    // list, indices, element shape
    {"TensorListLength", ListAction::kLength, 1, true, false},    // list
};

// LiteRT's optional list kernels have the same names without the prefix, and the same operands.
const ListOperator* FindListOperator(const Node& node, const RuntimeOptions& runtime) {
  if (node.code != OpCode::kCustom || FindOp(node, runtime) != nullptr) return nullptr;
  std::string_view name = node.custom_name;
  if (name.starts_with("Flex")) name.remove_prefix(4);
  const auto* found = std::ranges::find(kListOperators, name, &ListOperator::name);
  return found == std::end(kListOperators) ? nullptr : found;
}

// A Flex operator's options hold a serialized NodeDef. In protobuf's wire format, these bytes are
// the entry of its attribute map that sets this flag to true.
bool GrowsItsList(const Node& node) {
  constexpr std::string_view kEntry = "resize_if_index_out_of_bounds\x12\x02\x28\x01";
  const std::string_view options(reinterpret_cast<const char*>(node.custom_options.data()),
                                 node.custom_options.size());
  return options.find(kEntry) != std::string_view::npos;
}

absl::Status CheckListOperands(const Subgraph& graph, const Node& node, const ListOperator& op) {
  TFLQ_ENSURE(node.inputs.size() == op.inputs && node.outputs.size() == 1 &&
                  std::ranges::count(node.inputs, kNoTensor) == 0,
              "it must have ", op.inputs, " inputs and one output");
  const auto is_list = [&](int32_t t) { return graph.tensors[t].type == DType::kVariant; };
  TFLQ_ENSURE(is_list(node.inputs[0]) == op.reads_list && is_list(node.outputs[0]) == op.gives_list,
              "its operands are not those of a tensor list");
  if (std::ranges::any_of(std::span(node.inputs).subspan(1), is_list) || GrowsItsList(node)) {
    return Unsupported("its list grows or holds other lists, which builtin operators cannot do. ",
                       "Export the model with a tf.TensorArray of fixed size");
  }
  return absl::OkStatus();
}

// What the operators on one list tell of it. An open extent is -1.
struct ListForm {
  DType type = DType::kFloat32;
  std::optional<Shape> element;
  std::optional<int32_t> length;

  // Returns false if the shape cannot be that of the elements seen so far.
  bool SeeElement(const Shape& shape) {
    if (!element) element = shape;
    if (element->size() != shape.size()) return false;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int32_t& extent = (*element)[axis];
      if (extent >= 0 && shape[axis] >= 0 && extent != shape[axis]) return false;
      extent = std::max(extent, shape[axis]);
    }
    return true;
  }
  void SeeLength(int32_t seen) { length = length.value_or(seen) == seen ? seen : -1; }

  Shape Stacked() const {
    Shape shape = element.value_or(Shape());
    shape.insert(shape.begin(), length.value_or(-1));
    return shape;
  }
};

const Shape& DeclaredShape(const Tensor& tensor) { return tensor.open_shape(); }

Shape WithOnesForOpenExtents(Shape shape) {
  for (int32_t& extent : shape) extent = extent < 0 ? 1 : extent;
  return shape;
}

void DeclareShape(Tensor& tensor, const Shape& shape) {
  tensor.shape = WithOnesForOpenExtents(shape);
  tensor.shape_signature = tensor.shape == shape ? Shape() : shape;
  tensor.has_rank = true;
}

// Builds the builtin operators that take the place of one list operator.
class ListRewriter {
 public:
  ListRewriter(GraphEditor& editor, int32_t id)
      : editor_(editor), inputs_(editor.node(id).inputs), with_(editor, id) {}

  void Rewrite(ListAction action, bool static_shapes) {
    switch (action) {
      case ListAction::kReserve:
        return Reserve();
      case ListAction::kSetItem:
        return SetItem(static_shapes);
      case ListAction::kFromTensor:
      case ListAction::kStack:
        return with_.Finish(Identity(inputs_[0]));
      case ListAction::kGetItem:
      case ListAction::kGather:
        return with_.Finish(Gather(inputs_[0], inputs_[1]));
      case ListAction::kLength:
        return with_.Finish(Gather(ShapeOf("shape", inputs_[0]), ScalarZero(DType::kInt32)));
    }
  }

 private:
  static Node Gather(int32_t source, int32_t indices) {
    Node node = MakeNode(OpCode::kGather, {source, indices});
    node.options = Attributes("GatherOptions");
    return node;
  }

  int32_t ShapeOf(std::string_view step, int32_t tensor) {
    return with_.Add(step, MakeNode(OpCode::kShape, {tensor}));
  }

  int32_t ScalarZero(DType type) {
    const int32_t zero = with_.Scalar("zero", 0);
    editor_.tensor(zero).type = type;
    editor_.tensor(zero).data = Bytes::Of(std::vector<uint8_t>(ByteSize(type, 1)));
    return zero;
  }

  // The vector that has the single value of `head`, and then those of the vector `tail`.
  int32_t Prepend(const std::string& step, int32_t head, int32_t tail) {
    const auto rest = static_cast<int32_t>(editor_.tensor(tail).size());
    const int32_t first = with_.Add(
        step + "_head", MakeNode(OpCode::kReshape, {head, with_.Ints(step + "_one", {1})}), {1});
    if (rest == 0) return first;
    Node join = MakeNode(OpCode::kConcatenation, {first, tail});
    join.options = Attributes("ConcatenationOptions");
    return with_.Add(step, std::move(join), {1 + rest});
  }

  void Reserve() {
    const Tensor list = editor_.tensor(with_.output());
    const Shape element(list.shape.begin() + 1, list.shape.end());
    const Tensor& stated = editor_.tensor(inputs_[0]);
    const bool computed = !stated.is_constant() && stated.type == DType::kInt32 &&
                          stated.shape == Shape{static_cast<int32_t>(element.size())};
    int32_t extents = with_.Ints("element", element);
    if (computed) extents = with_.Add("known", MakeNode(OpCode::kMaximum, {inputs_[0], extents}));
    Node fill =
        MakeNode(OpCode::kFill, {Prepend("shape", inputs_[1], extents), ScalarZero(list.type)});
    fill.version = list.type == DType::kBool ? 2 : 1;
    with_.Finish(std::move(fill));
  }

  void SetItem(bool static_shapes) {
    const Shape stacked = DeclaredShape(editor_.tensor(with_.output()));
    const int32_t element = inputs_[2];
    Node expand = MakeNode(OpCode::kExpandDims, {element, with_.Ints("axis", {0})});
    // A layer that returns only its last output has a list of one.
    if (stacked[0] == 1) return with_.Finish(std::move(expand));

    Shape one_row = stacked;
    one_row[0] = 1;
    const int32_t row = with_.Add("row", std::move(expand), {});
    DeclareShape(editor_.tensor(row), one_row);
    int32_t list = inputs_[0];
    if (one_row != WithOnesForOpenExtents(one_row) && !static_shapes) {
      const int32_t length =
          stacked[0] >= 0
              ? with_.Ints("length", {stacked[0]})
              : with_.Add("length", Gather(ShapeOf("shape", list), ScalarZero(DType::kInt32)), {});
      const int32_t full = Prepend("full_shape", length, ElementShape(element, stacked.size() - 1));
      Node grow = MakeNode(OpCode::kBroadcastTo, {list, full});
      grow.version = 2;  // Runtimes have no version 1 of it.
      list = with_.Add("full", std::move(grow), {});
      DeclareShape(editor_.tensor(list), stacked);
    }
    const int32_t start =
        Prepend("start", inputs_[1], with_.Ints("zeros", Shape(stacked.size() - 1)));
    with_.Finish(MakeNode(OpCode::kDynamicUpdateSlice, {list, row, start}));
  }

  // The file may not know the rank of this element, where it knows that of another.
  int32_t ElementShape(int32_t element, size_t rank) {
    const int32_t shape = ShapeOf("element_shape", element);
    editor_.tensor(shape).shape = {static_cast<int32_t>(rank)};
    return shape;
  }

  GraphEditor& editor_;
  std::vector<int32_t> inputs_;
  Replacement with_;
};

// Follows each list through the operators and subgraphs that it passes, to learn its form.
class ListTracer {
 public:
  ListTracer(Model& model, const RuntimeOptions& runtime) : model_(model), runtime_(runtime) {}

  // Gives every tensor that holds a list the type and shape of the list's stacked elements.
  absl::Status Retype() {
    TFLQ_RETURN_IF_ERROR(ForEachNode(&ListTracer::Connect));
    TFLQ_RETURN_IF_ERROR(ForEachNode(&ListTracer::Learn));
    for (const Entry& entry : Entries(model_)) {
      for (const auto* ends : {&entry.inputs, &entry.outputs}) {
        for (const NamedTensor& end : *ends) {
          if (!IsList({entry.subgraph, end.tensor})) continue;
          return Unsupported("'", end.name, "' is a tensor list, which the stock runtime cannot ",
                             "take or return. Stack it inside the model");
        }
      }
    }
    for (const auto& [id, member] : members_) {
      const ListForm& form = forms_[lists_.Find(member)];
      Tensor& tensor = At(id);
      TFLQ_ENSURE(!tensor.is_constant(), "the tensor list '", tensor.name, "' is a constant");
      tensor.type = form.type;
      tensor.variant_elements.clear();
      DeclareShape(tensor, form.Stacked());
    }
    return absl::OkStatus();
  }

 private:
  Tensor& At(TensorId id) const { return model_.subgraphs[id.subgraph].tensors[id.tensor]; }
  bool IsList(TensorId id) const {
    return id.tensor != kNoTensor && At(id).type == DType::kVariant;
  }

  int32_t ListOf(TensorId id) {
    const auto [place, added] = members_.try_emplace(id, lists_.size());
    if (added) lists_.Add();
    return lists_.Find(place->second);
  }

  absl::Status ForEachNode(absl::Status (ListTracer::*visit)(int32_t, const Node&)) {
    for (int32_t s = 0; s < model_.subgraphs.size(); ++s) {
      for (const Node& node : model_.subgraphs[s].nodes) {
        const absl::Status status = (this->*visit)(s, node);
        if (!status.ok()) return Annotate(status, Describe(model_.subgraphs[s], node));
      }
    }
    return absl::OkStatus();
  }

  // Pairs the operands from the back, since a branch's selector does not go into its subgraphs.
  void JoinLists(int32_t first_graph, std::span<const int32_t> first, int32_t second_graph,
                 std::span<const int32_t> second) {
    for (size_t back = 1; back <= std::min(first.size(), second.size()); ++back) {
      const TensorId a = {first_graph, first[first.size() - back]};
      const TensorId b = {second_graph, second[second.size() - back]};
      if (!IsList(a) || !IsList(b)) continue;
      const int32_t list = ListOf(a);
      lists_.Join(list, ListOf(b));
    }
  }

  absl::Status Connect(int32_t s, const Node& node) {
    if (const ListOperator* op = FindListOperator(node, runtime_)) {
      TFLQ_RETURN_IF_ERROR(CheckListOperands(model_.subgraphs[s], node, *op));
      JoinLists(s, std::span(node.inputs).first(1), s, node.outputs);
    }
    for (const int32_t callee : CalledSubgraphs(node)) {
      JoinLists(s, node.inputs, callee, model_.subgraphs[callee].inputs);
      JoinLists(s, node.outputs, callee, model_.subgraphs[callee].outputs);
    }
    const OpDef* def = FindOp(node, runtime_);
    if (def != nullptr && def->control == Control::kLoop)
      JoinLists(s, node.inputs, s, node.outputs);
    return absl::OkStatus();
  }

  absl::Status Learn(int32_t s, const Node& node) {
    const ListOperator* op = FindListOperator(node, runtime_);
    if (op == nullptr) return absl::OkStatus();
    ListForm& form = forms_[ListOf({s, op->reads_list ? node.inputs[0] : node.outputs[0]})];
    if (op->action == ListAction::kLength) return absl::OkStatus();
    if (op->action == ListAction::kReserve) {
      const Tensor& length = At({s, node.inputs[1]});
      TFLQ_ENSURE(length.type == DType::kInt32 && length.size() == 1,
                  "its length must be a single int32");
      form.SeeLength(length.is_constant() ? std::max(length.data.As<int32_t>()[0], -1) : -1);
      return absl::OkStatus();
    }
    const bool single = op->action == ListAction::kSetItem || op->action == ListAction::kGetItem;
    const Tensor& values = At({s, op->action == ListAction::kSetItem ? node.inputs[2]
                                  : op->gives_list                   ? node.inputs[0]
                                                                     : node.outputs[0]});
    TFLQ_ENSURE(TypeBits(values.type) >= 8, "a list of ", TypeName(values.type),
                " cannot become a tensor");
    form.type = values.type;
    // A tensor without a shape may be a scalar or of unknown rank. Scalars are the default.
    Shape shape = DeclaredShape(values);
    if (op->action == ListAction::kFromTensor) form.SeeLength(shape.empty() ? -1 : shape[0]);
    if (shape.empty()) return absl::OkStatus();
    if (!single) shape.erase(shape.begin());
    if (form.SeeElement(shape)) return absl::OkStatus();
    return Unsupported("its list holds elements of different shapes, which one tensor cannot. ",
                       "Pad them to one shape before exporting");
  }

  Model& model_;
  const RuntimeOptions& runtime_;
  std::map<TensorId, int32_t> members_;
  DisjointSets lists_;
  std::map<int32_t, ListForm> forms_;
};

}  // namespace

absl::StatusOr<int64_t> LowerTensorLists(Model& model, RewriteContext& context) {
  const auto has_lists = [&](const Subgraph& graph) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
      return FindListOperator(node, context.runtime) != nullptr;
    });
  };
  if (std::ranges::none_of(model.subgraphs, has_lists)) return 0;
  TFLQ_RETURN_IF_ERROR(ListTracer(model, context.runtime).Retype());
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    const ListOperator* op = FindListOperator(editor.node(id), context.runtime);
    if (op != nullptr) ListRewriter(editor, id).Rewrite(op->action, context.static_shapes);
    return op != nullptr;
  });
}

}  // namespace tflq
