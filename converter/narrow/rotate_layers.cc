#include "converter/narrow/rotate_layers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <random>

#include "calibration/sample_source.h"
#include "converter/core/roles.h"
#include "converter/core/spill.h"
#include "converter/plan/weight_sets.h"
#include "converter/reshape/passes.h"
#include "graph/edit.h"
#include "graph/editor.h"
#include "graph/replacement.h"
#include "kernels/matrix.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Smaller groups spread an outlier too little.
constexpr int32_t kSmallestRotation = 16;
// Unless it is forced, a rotation has at most this share of its layer's products.
constexpr int64_t kOutputsPerGroupMember = 3;
// And its float matrix takes at most a sixteenth of the bytes of the model's weights at 4 bits.
constexpr double kWeightsPerMatrixEntry = 128;
// Weights that are normal already, as after a rotation that was folded in, gain or lose a
// few hundredths of a decibel by chance.
constexpr float kLeastGainDb = 0.1f;
constexpr int64_t kJudgedRows = 256;

// R': a dense layer with these weights computes x R.
Matrix SignedHadamard(int32_t size) {
  std::mt19937 random(1);
  Matrix matrix(size, size);
  for (int32_t input = 0; input < size; ++input) {
    const float entry = (random() % 2 == 0 ? 1.0f : -1.0f) / std::sqrt(static_cast<float>(size));
    for (int32_t output = 0; output < size; ++output)
      matrix(output, input) = std::popcount<uint32_t>(input & output) % 2 == 0 ? entry : -entry;
  }
  return matrix;
}

std::vector<float> Rotated(std::span<const float> values, const Matrix& hadamard) {
  const int64_t size = hadamard.view().rows, groups = std::ssize(values) / size;
  std::vector<float> rotated(values.size());
  AddProduct(1, {values.data(), groups, size}, hadamard.view().Transposed(),
             {rotated.data(), groups, size});
  return rotated;
}

// Judged at 4 bits whatever the width, so that a search for widths does not change the graph.
bool RoundsBetterRotated(const WeightSet& set, const Matrix& hadamard) {
  const int64_t depth = set.weights->shape[1];
  std::vector<float> rows;
  for (const int64_t row : EvenSubset(set.weights->shape[0], kJudgedRows)) {
    const std::span<const float> own = set.weights->data.As<float>().subspan(row * depth, depth);
    rows.insert(rows.end(), own.begin(), own.end());
  }
  const int64_t run = set.grouping.block_size > 0 ? set.grouping.block_size : depth;
  const WeightGrouping grouping = {.bits = 4, .run = run, .scales = std::ssize(rows) / run};
  return SearchedError(rows, grouping) >
         SearchedError(Rotated(rows, hadamard), grouping) * std::pow(10.0, kLeastGainDb / 10);
}

// The size of the groups, or 0 if the set is not to be rotated. Only a forced one passes
// `affordable`.
int32_t GroupSize(const Model& model, const Choices& choices, const WeightSet& set,
                  int64_t affordable) {
  const Shape& shape = set.weights->shape;
  if (shape.size() != 2 || set.weights->trained) return 0;
  int forced = 0;
  bool has_layer = false;
  for (const auto [s, n] : set.readers) {
    const Node& node = model.subgraphs[s].nodes[n];
    const bool is_layer = node.code == OpCode::kFullyConnected;
    const Tensor& rows = model.subgraphs[s].tensors[is_layer ? node.inputs[0] : node.outputs[0]];
    const Shape& open = rows.open_shape();
    if ((!is_layer && node.code != OpCode::kEmbeddingLookup) || rows.is_constant() ||
        rows.trained || rows.size() == 0 || open.empty() || open.back() != shape[1] ||
        std::ranges::count(open, -1) > 1 || IsInteger(choices[s][n].precision)) {
      return 0;
    }
    has_layer |= is_layer;
    forced = std::max(forced, choices[s][n].forced_rotation);
  }
  // Beside narrow layers, an 8-bit dynamic one still gains by how its kernel rounds its input.
  const NodeId first = set.readers[0];
  const bool gains =
      set.grouping.bits < 8 || choices[first.subgraph][first.node].precision == Precision::kDynamic;
  if (forced == 0 && !(has_layer && gains)) return 0;
  const int64_t limit =
      forced > 0 ? forced : std::min(affordable, shape[0] / kOutputsPerGroupMember);
  const auto size = static_cast<int32_t>(
      std::min<int64_t>({shape[1] & -shape[1],
                         static_cast<int64_t>(std::bit_floor<uint64_t>(limit)), kLargestRotation}));
  if (forced > 0) return size > 1 ? size : 0;
  return size >= kSmallestRotation && RoundsBetterRotated(set, SignedHadamard(size)) ? size : 0;
}

// Edits the readers in one subgraph.
class ReaderRotator {
 public:
  explicit ReaderRotator(Subgraph& graph) : editor_(graph) {}

  void Rotate(int32_t id, int32_t size, const Bytes& weights) {
    Node node = editor_.node(id);
    const auto [stored, added] = weights_.try_emplace(weights.data());
    if (added) {
      Tensor rotated = editor_.tensor(node.inputs[1]);
      rotated.data = weights;
      rotated.origin = rotated.origin.Step("rotated");
      stored->second = AddTensor(editor_.graph(), std::move(rotated));
    }
    node.inputs[1] = stored->second;
    Replacement with(editor_, id);
    if (node.code == OpCode::kEmbeddingLookup) {
      const Shape shape = editor_.tensor(with.output()).open_shape();
      const int32_t rows = with.Add("rotated", std::move(node), shape);
      editor_.tensor(rows).type = DType::kFloat32;
      // The lookup keeps the operator's origin, and with it the choice.
      editor_.Edit(editor_.producer(rows),
                   [&](Node& lookup) { lookup.origin = editor_.node(id).origin; });
      return with.Finish(Turned(with, rows, size, /*back=*/true), "turned back");
    }
    const auto [input, unseen] = inputs_.try_emplace({node.inputs[0], size});
    if (unseen) {
      const Shape shape = editor_.tensor(node.inputs[0]).open_shape();
      input->second =
          with.Add("rotated", Turned(with, node.inputs[0], size, /*back=*/false), shape);
    }
    editor_.SetInput(id, 0, input->second);
    editor_.SetInput(id, 1, stored->second);
  }

 private:
  // Adds all but the last RESHAPE, which it returns.
  Node Turned(Replacement& with, int32_t rows, int32_t size, bool back) {
    const Shape shape = editor_.tensor(rows).open_shape();
    const bool open = std::ranges::count(shape, -1) > 0;
    const Shape groups = {open ? -1 : static_cast<int32_t>(NumElements(shape) / size), size};
    const auto [matrix, added] = matrices_.try_emplace({size, back});
    if (added) {
      Matrix weights = SignedHadamard(size);
      for (int32_t i = 0; back && i < size; ++i) {
        for (int32_t j = 0; j < i; ++j) std::swap(weights(i, j), weights(j, i));
      }
      matrix->second = with.Floats("hadamard matrix", {size, size}, weights.values());
    }
    const int32_t grouped =
        with.Add("groups", ReshapeNode(with, "shape of groups", rows, groups), groups);
    Node product = MakeNode(OpCode::kFullyConnected, {grouped, matrix->second, kNoTensor});
    product.options = Attributes("FullyConnectedOptions");
    const int32_t turned = with.Add("hadamard", std::move(product), groups);
    return MakeNode(OpCode::kReshape, {turned, with.Ints("shape of rows", shape)});
  }

  GraphEditor editor_;
  // Tensors that are made once, by what they are made from.
  std::map<const uint8_t*, int32_t> weights_;
  std::map<std::pair<int32_t, int32_t>, int32_t> inputs_;
  std::map<std::pair<int32_t, bool>, int32_t> matrices_;
};

}  // namespace

int64_t RotateLayers(Model& model, const Request& request, bool where_it_pays,
                     const RuntimeOptions& runtime) {
  const Choices choices = request.For(model);
  // For each reader: the size of its groups, and its rotated weights.
  std::map<NodeId, std::pair<int32_t, Bytes>> changes;
  int64_t count = 0;
  const std::vector<WeightSet> sets = FindWeightSets(model, choices, runtime);
  double weights_in_all = 0;
  for (const WeightSet& set : sets) weights_in_all += static_cast<double>(set.weights->size());
  const auto affordable = static_cast<int64_t>(std::sqrt(weights_in_all / kWeightsPerMatrixEntry));
  where_it_pays &=
      std::ranges::any_of(sets, [](const WeightSet& set) { return set.grouping.bits < 8; });
  for (const WeightSet& set : sets) {
    const auto [s, n] = set.readers[0];
    if (set.weights->size() < choices[s][n].min_weight_elements) continue;
    const int32_t size = GroupSize(model, choices, set, where_it_pays ? affordable : 0);
    if (size == 0) continue;
    const Bytes weights = HoldWeights(Rotated(set.weights->data.As<float>(), SignedHadamard(size)),
                                      static_cast<int64_t>(weights_in_all * sizeof(float)));
    for (const NodeId id : set.readers) changes[id] = {size, weights};
    ++count;
  }
  for (auto change = changes.begin(); change != changes.end();) {
    const int32_t subgraph = change->first.subgraph;
    ReaderRotator rotator(model.subgraphs[subgraph]);
    for (; change != changes.end() && change->first.subgraph == subgraph; ++change)
      rotator.Rotate(change->first.node, change->second.first, change->second.second);
  }
  return count;
}

}  // namespace tflq
