#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "converter/normalize/common.h"
#include "converter/normalize/passes.h"
#include "graph/query.h"

namespace tflq {
namespace {

Range RangeOf(const TrainedParams& grid) {
  const auto [scale, zero] = grid.quant.affine();
  const auto [lo, hi] = BoundsOf(grid.type);
  return {scale * static_cast<float>(lo - zero), scale * static_cast<float>(hi - zero)};
}

bool SameGrid(const TrainedParams& a, const TrainedParams& b) {
  return a.type == b.type && !a.quant.per_channel() && a.quant.affine() == b.quant.affine();
}

// One grid that clips as the two do together. There is none where they share only zero.
std::optional<TrainedParams> Merge(const std::optional<TrainedParams>& first,
                                   const TrainedParams& second) {
  if (!first) return second;
  const Range both = ClampTo(RangeOf(*first), RangeOf(second));
  if (both == RangeOf(second)) return second;
  if (both == RangeOf(*first)) return first;
  const float scale = both.width() / 255;
  if (!std::isnormal(scale)) return std::nullopt;
  const auto zero = static_cast<int32_t>(std::lround(-128 - both.lo / scale));
  return TrainedParams{DType::kInt8, QuantParams::Of({scale, std::clamp(zero, -128, 127)})};
}

class Resolver {
 public:
  explicit Resolver(Subgraph& graph) : editor_(graph) {}

  RewriteCount Run() {
    std::vector<int32_t> identities = editor_.Nodes();
    std::erase_if(identities,
                  [&](int32_t id) { return !IsIdentity(editor_.graph(), editor_.node(id)); });
    ShareEqualRoundings(identities);
    for (const int32_t id : identities) {
      const int32_t from = editor_.node(id).inputs[0];
      const int32_t to = editor_.node(id).outputs[0];
      if (tensor(to).trained && tensor(to).trained->quant.per_channel()) {
        return Unsupported("tensor '", tensor(to).name, "' was trained with a scale for each ",
                           "channel, which runtimes allow only for constants");
      }
      if (!MoveGrid(from, to) || !Join(id, from, to)) KeepApart(id, from, to);
    }
    return std::ssize(identities);
  }

 private:
  Tensor& tensor(int32_t index) { return editor_.tensor(index); }

  // Exporters often give each reader of a tensor its own pair.
  void ShareEqualRoundings(const std::vector<int32_t>& identities) {
    std::map<std::tuple<int32_t, DType, float, int32_t>, int32_t> first;
    for (const int32_t id : identities) {
      const Node& node = editor_.node(id);
      std::optional<TrainedParams>& grid = tensor(node.outputs[0]).trained;
      if (!grid || grid->quant.per_channel()) continue;
      const auto [scale, zero] = grid->quant.affine();
      const auto [place, added] =
          first.try_emplace({node.inputs[0], grid->type, scale, zero}, node.outputs[0]);
      if (added) continue;
      grid.reset();
      editor_.SetInput(id, 0, place->second);
    }
  }

  // Returns whether `from` has the values of `to` afterwards.
  bool MoveGrid(int32_t from, int32_t to) {
    Tensor& source = tensor(from);
    // State changes in place, so a copy of it must stay one.
    if (source.is_variable) return false;
    const std::optional<TrainedParams>& grid = tensor(to).trained;
    if (!grid || (source.trained && SameGrid(*source.trained, *grid))) return true;
    if (!editor_.HasOneUse(from) || source.is_constant()) return false;
    std::optional<TrainedParams> merged = Merge(source.trained, *grid);
    if (!merged) return false;
    source.trained = tensor(to).trained = std::move(merged);
    return true;
  }

  // Makes one tensor of the two, unless each has a role at the graph's ends.
  bool Join(int32_t id, int32_t from, int32_t to) {
    const int32_t producer = editor_.producer(from);
    if (editor_.is_output(to) && (editor_.is_output(from) || producer < 0)) return false;
    editor_.Erase(id);
    if (editor_.is_output(to)) {
      tensor(to).trained = tensor(from).trained;
      editor_.Edit(producer, [&](Node& node) { std::ranges::replace(node.outputs, from, to); });
      std::swap(from, to);
    }
    editor_.ReplaceUses(to, from);
    return true;
  }

  void KeepApart(int32_t id, int32_t from, int32_t to) {
    const Tensor& output = tensor(to);
    Shape shape = output.open_shape();
    const bool constant = !shape.empty() && output.size() > 0 && std::ranges::count(shape, -1) <= 1;
    Replacement with(editor_, id);
    const int32_t new_shape = constant ? with.Ints("shape", std::move(shape))
                                       : with.Add("shape", MakeNode(OpCode::kShape, {from}));
    Node copy = MakeNode(OpCode::kReshape, {from, new_shape});
    copy.assumed_axes = constant ? ~0U : 0;
    with.Finish(std::move(copy));
  }

  GraphEditor editor_;
};

}  // namespace

RewriteCount ResolveIdentities(Model& model, RewriteContext&) {
  int64_t resolved = 0;
  for (Subgraph& graph : model.subgraphs) {
    TFLQ_ASSIGN_OR_RETURN(const int64_t count, Resolver(graph).Run());
    resolved += count;
  }
  return resolved;
}

}  // namespace tflq
