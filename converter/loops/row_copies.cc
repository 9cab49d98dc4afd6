// A loop stores row i of its result with DYNAMIC_UPDATE_SLICE or, as TensorFlow's converter writes
// it, by joining the rows before i, the new row and the rows after it. Once i is a constant, it can
// be worked out where each row of such a tensor comes from.

#include <algorithm>
#include <map>
#include <optional>

#include "converter/loops/loops.h"
#include "converter/normalize/common.h"
#include "graph/pattern.h"

namespace tflq {
namespace {

// The tensor that each row along the first axis was copied from.
using RowSources = std::vector<int32_t>;

// More rows than any loop that is unrolled has turns.
constexpr int32_t kMostTracedRows = 1 << 14;

class RowTracer {
 public:
  explicit RowTracer(Subgraph& graph) : editor_(graph) {}

  void Run() {
    for (const int32_t id : editor_.Nodes()) {
      const Node& node = editor_.node(id);
      const bool from_loop = node.origin.subgraph != editor_.graph().origin;
      if (node.outputs.size() != 1 || editor_.tensor(node.outputs[0]).trained) continue;
      if (IsIdentity(editor_.graph(), node) && traced_.contains(node.inputs[0]))
        traced_[node.outputs[0]] = traced_.at(node.inputs[0]);
      if (!from_loop) continue;
      if (node.code == OpCode::kGather) ReadRow(id);
      const std::optional<RowSources> rows = Trace(node);
      if (!rows) continue;
      traced_[node.outputs[0]] = *rows;
      const auto is_one_row = [&](int32_t source) { return ShapeOf(source)[0] == 1; };
      if (node.code != OpCode::kSlice && rows->size() > 1 && std::ranges::all_of(*rows, is_one_row))
        Pack(id, *rows);
    }
  }

 private:
  const Shape& ShapeOf(int32_t t) const { return editor_.tensor(t).shape; }
  static Shape RowShape(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

  RowSources RowsOf(int32_t t) const {
    if (const auto found = traced_.find(t); found != traced_.end()) return found->second;
    RowSources own(ShapeOf(t)[0], t);
    return own;
  }

  bool HasRows(int32_t t) const { return !ShapeOf(t).empty() && ShapeOf(t)[0] <= kMostTracedRows; }

  // The first of a constant's indices, if all the others are zero or are clamped to it.
  std::optional<int32_t> FirstRow(int32_t indices) const {
    const Tensor& tensor = editor_.tensor(indices);
    if (!tensor.is_constant() || tensor.type != DType::kInt32) return std::nullopt;
    const std::span<const int32_t> values = tensor.data.As<int32_t>();
    const bool whole_rows = std::ranges::all_of(values.subspan(1), [](int v) { return v <= 0; });
    return whole_rows && values[0] >= 0 ? std::optional(values[0]) : std::nullopt;
  }

  std::optional<RowSources> Trace(const Node& node) const {
    const bool joins = node.code == OpCode::kConcatenation && node.options.Int("axis") == 0 &&
                       FusedActivation(node) == Activation::kNone;
    if (joins) return TraceJoin(node);
    if (node.code == OpCode::kSlice) return TraceSlice(node);
    return node.code == OpCode::kDynamicUpdateSlice ? TraceUpdate(node) : std::nullopt;
  }

  std::optional<RowSources> TraceJoin(const Node& node) const {
    RowSources rows;
    for (const int32_t input : node.inputs) {
      if (!HasRows(input) || rows.size() > kMostTracedRows) return std::nullopt;
      std::ranges::copy(RowsOf(input), std::back_inserter(rows));
    }
    return rows;
  }

  std::optional<RowSources> TraceSlice(const Node& node) const {
    const std::optional<int32_t> first = FirstRow(node.inputs[1]);
    const Tensor& size = editor_.tensor(node.inputs[2]);
    if (!first || !HasRows(node.inputs[0]) || !size.is_constant() || size.type != DType::kInt32)
      return std::nullopt;
    const std::span<const int32_t> extents = size.data.As<int32_t>();
    const auto takes_all = [](int32_t taken, int32_t extent) {
      return taken < 0 || taken == extent;
    };
    const RowSources rows = RowsOf(node.inputs[0]);
    const int64_t end = extents[0] < 0 ? std::ssize(rows) : int64_t{*first} + extents[0];
    if (*first > end || end > std::ssize(rows) ||
        !std::ranges::equal(extents.subspan(1), RowShape(ShapeOf(node.inputs[0])), takes_all)) {
      return std::nullopt;
    }
    return RowSources(rows.begin() + *first, rows.begin() + end);
  }

  std::optional<RowSources> TraceUpdate(const Node& node) const {
    const int32_t whole = node.inputs[0];
    const int32_t update = node.inputs[1];
    const std::optional<int32_t> first = FirstRow(node.inputs[2]);
    if (!first || !HasRows(whole) || !HasRows(update) ||
        RowShape(ShapeOf(whole)) != RowShape(ShapeOf(update))) {
      return std::nullopt;
    }
    RowSources rows = RowsOf(whole);
    const RowSources fresh = RowsOf(update);
    if (*first + fresh.size() > rows.size()) return std::nullopt;
    std::ranges::copy(fresh, rows.begin() + *first);
    return rows;
  }

  // The tensor that a row was made from by adding the first axis, or kNoTensor.
  int32_t ElementOf(int32_t row) const {
    const int32_t id = editor_.producer(row);
    if (id < 0 || !IsReshape(editor_.node(id).code) || editor_.tensor(row).trained)
      return kNoTensor;
    const int32_t element = editor_.node(id).inputs[0];
    return ShapeOf(element) == RowShape(ShapeOf(row)) ? element : kNoTensor;
  }

  void ReadRow(int32_t id) {
    // Micro's STRIDED_SLICE goes no further.
    constexpr size_t kHighestSlicedRank = 4;
    const Node& gather = editor_.node(id);
    const int32_t source = gather.inputs[0];
    const std::optional<int32_t> row = FirstRow(gather.inputs[1]);
    Shape end = ShapeOf(source);
    if (!row || !ShapeOf(gather.inputs[1]).empty() || gather.options.Int("axis") != 0 ||
        gather.options.Int("batch_dims") != 0 || !HasRows(source) || *row >= end[0] ||
        end.size() > kHighestSlicedRank) {
      return;
    }
    Replacement with(editor_, id);
    // A layer that follows another can take each row straight from the turn that made it.
    const int32_t made = RowsOf(source)[*row];
    if (ShapeOf(made)[0] == 1 && ElementOf(made) != kNoTensor)
      return with.Finish(Identity(ElementOf(made)));

    Shape begin(end.size());
    begin[0] = *row;
    end[0] = *row + 1;
    Node slice =
        MakeNode(OpCode::kStridedSlice, {source, with.Ints("begin", begin), with.Ints("end", end),
                                         with.Ints("strides", Shape(end.size(), 1))});
    slice.options = Attributes("StridedSliceOptions").Set("shrink_axis_mask", int64_t{1});
    if (editor_.tensor(source).type == DType::kBool) slice.version = 3;
    with.Finish(std::move(slice));
  }

  // Micro's CONCATENATION takes at most ten inputs, and its PACK any number.
  void Pack(int32_t id, const RowSources& rows) {
    const auto count = static_cast<int32_t>(rows.size());
    Node pack = MakeNode(OpCode::kPack, {});
    pack.options = Attributes("PackOptions").Set("values_count", int64_t{count});
    for (const int32_t row : rows) pack.inputs.push_back(ElementOf(row));
    Replacement with(editor_, id);
    if (std::ranges::count(pack.inputs, kNoTensor) == 0) return with.Finish(std::move(pack));

    pack.inputs = rows;
    Shape shape = ShapeOf(rows[0]);
    shape.insert(shape.begin(), count);
    const int32_t packed = with.Add("rows", std::move(pack), shape);
    // The values are the same, and so are the statistics.
    editor_.tensor(packed).origin = editor_.tensor(with.output()).origin;
    shape.erase(shape.begin() + 1);
    with.Finish(MakeNode(OpCode::kReshape, {packed, with.Ints("shape", shape)}));
  }

  GraphEditor editor_;
  std::map<int32_t, RowSources> traced_;
};

}  // namespace

void SimplifyRowCopies(Subgraph& graph) { RowTracer(graph).Run(); }

}  // namespace tflq
