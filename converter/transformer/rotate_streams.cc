#include <Eigen/Core>
#include <algorithm>
#include <map>
#include <tuple>

#include "converter/core/layer.h"
#include "converter/core/spill.h"
#include "converter/transformer/composite_norms.h"
#include "converter/transformer/rewrites.h"
#include "converter/transformer/rotation.h"
#include "converter/transformer/streams.h"

// A few channels of a transformer's residual stream are tens of times as large as the rest, and set
// the step for all. A norm gives the same result in any orthogonal basis, so the stream is kept in
// one that spreads those channels over all others (SliceGPT and QuaRot, Ashkboos et al. 2024). What
// writes the stream takes on the rotation, and what reads a norm takes on its inverse, with the
// norm's gain and shift. Where no layer can do that, as on a post-norm skip path, one is added.

namespace tflq {
namespace {

// Skip paths add a sixth to a block of the usual shape, and a third to one with a narrow middle.
constexpr double kMostGrowthByRotation = 1.4;
// Where only the weights are quantized, size is the point, and skip paths would cost more than they
// gain.
constexpr double kMostGrowthForWeights = 1.03;
// A norm's small gains hide its large channels from the layer. Once the gains are in the weights,
// the rounding of those meets the large channels in full. Narrow weights bear that only where the
// gains are this even: folding them made SmolLM2's KL divergence 1.31 in the place of 0.70.
constexpr double kMostUnevenGains = 1.25;

using RowMajorMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixView = Eigen::Map<RowMajorMatrix>;
using ConstVectorView = Eigen::Map<const Eigen::VectorXf>;

// The basis of one stream: it holds z P R where it is centred, and otherwise z R.
struct Basis {
  uint64_t seed = 0;
  bool centres = false;
  Rotation rotation;

  void Enter(std::span<float> rows) const {
    MatrixView matrix(rows.data(), std::ssize(rows) / rotation.width(), rotation.width());
    for (int64_t r = 0; centres && r < matrix.rows(); ++r)
      matrix.row(r).array() -= matrix.row(r).mean();
    rotation.ApplyToRows(rows);
  }
};

// How the new graph holds a tensor of the old one: old = (tensor R') * gain + shift.
struct Held {
  int32_t tensor = kNoTensor;
  const Basis* basis = nullptr;
  std::vector<float> gain;
  std::vector<float> shift;
};

// Changes the weights of layers. Equal requests give the same bytes, so what signatures or layers
// shared stays shared.
class WeightRotator {
 public:
  WeightRotator(const Model& model, double most_unevenness)
      : shared_(SharedConstants(model)),
        bytes_of_model_(BytesOfConstants(model)),
        most_unevenness_(most_unevenness) {}

  // Whether a layer was to take on gains that are too uneven. No more weights are changed then.
  bool is_in_vain() const { return unevenness_ > most_unevenness_; }

  // The layer reads `from` in the place of its old input, and writes in `to`. Either may be null.
  DenseWeights Rotated(DenseWeights weights, const Held* from, const Basis* to) {
    if (from != nullptr && std::ranges::any_of(from->shift, [](float term) { return term != 0; })) {
      weights.bias.resize(weights.units);
      for (int32_t unit = 0; unit < weights.units; ++unit) {
        weights.bias[unit] += ConstVectorView(weights.Row(unit).data(), weights.depth)
                                  .dot(ConstVectorView(from->shift.data(), weights.depth));
      }
    }
    if (from != nullptr) {
      const Eigen::ArrayXf squares =
          ConstVectorView(from->gain.data(), weights.depth).array().square();
      unevenness_ = std::max<double>(unevenness_, squares.mean() * squares.inverse().mean());
    }
    if (is_in_vain()) return weights;
    if (to != nullptr && !weights.bias.empty()) to->Enter(weights.bias);
    weights.matrix = Cached(weights.matrix, from, to, false, [&](std::vector<float>& values) {
      MatrixView matrix(values.data(), weights.units, weights.depth);
      if (from != nullptr) {
        matrix *= ConstVectorView(from->gain.data(), weights.depth).asDiagonal();
        from->basis->rotation.ApplyToRows(values);
      }
      if (to == nullptr) return;
      RowMajorMatrix columns = matrix.transpose();
      to->Enter({columns.data(), values.size()});
      matrix = columns.transpose();
    });
    return weights;
  }

  // A layer that does nothing else.
  DenseWeights Bridge(int32_t width, const Held* from, const Basis* to) {
    Bytes& identity = identities_[width];
    if (identity.empty()) {
      std::vector<float> values(int64_t{width} * width);
      MatrixView(values.data(), width, width).setIdentity();
      identity = Bytes::Of(std::move(values));
      shared_.insert(identity.data());
    }
    return Rotated({width, width, identity}, from, to);
  }

  Bytes Table(const Bytes& rows, const Basis& to) {
    return Cached(rows, nullptr, &to, true, [&](std::vector<float>& values) { to.Enter(values); });
  }

 private:
  using BasisKey = std::tuple<bool, uint64_t, bool>;
  using Key = std::tuple<const uint8_t*, bool, BasisKey, std::vector<float>, BasisKey>;

  Bytes Cached(const Bytes& old, const Held* from, const Basis* to, bool is_table,
               const std::function<void(std::vector<float>&)>& change) {
    const auto key_of = [](const Basis* basis) {
      return basis == nullptr ? BasisKey() : BasisKey(true, basis->seed, basis->centres);
    };
    Bytes unshared;
    Bytes& result =
        !shared_.contains(old.data())
            ? unshared
            : cache_[{old.data(), is_table, key_of(from == nullptr ? nullptr : from->basis),
                      from == nullptr ? std::vector<float>() : from->gain, key_of(to)}];
    if (result.empty()) {
      std::vector<float> values(old.As<float>().begin(), old.As<float>().end());
      change(values);
      result = HoldWeights(std::move(values), bytes_of_model_);
    }
    return result;
  }

  std::set<const uint8_t*> shared_;
  int64_t bytes_of_model_;
  std::map<int32_t, Bytes> identities_;
  std::map<Key, Bytes> cache_;
  // The largest mean(gain^2) * mean(1 / gain^2) so far; 1 for equal gains.
  double unevenness_ = 1;
  double most_unevenness_;
};

// Goes through the nodes in order, and puts a twin in the new basis before each one whose output
// changes. The old nodes then go, or become the layer that restores what others still read.
class StreamRotator {
 public:
  StreamRotator(GraphEditor& editor, Streams found, bool one_rotation, WeightRotator& weights)
      : editor_(editor), found_(std::move(found)), weights_(weights) {
    for (uint64_t s = 0; s < found_.streams.size(); ++s) {
      const Stream& stream = found_.streams[s];
      const uint64_t seed = one_rotation ? 0 : s;
      if (!stream.has_writer) continue;
      bases_.emplace(s, Basis{seed, stream.can_be_centred,
                              Rotation(stream.width, seed, stream.has_layer_norm)});
    }
  }

  int64_t Run() {
    for (const int32_t id : editor_.Nodes()) Visit(id);
    for (auto id = twinned_.rbegin(); id != twinned_.rend(); ++id) Retire(*id);
    return std::ssize(bases_);
  }

 private:
  const Basis* BasisOf(int32_t tensor) const {
    const auto found =
        tensor < found_.stream_of.size() ? bases_.find(found_.stream_of[tensor]) : bases_.end();
    return found == bases_.end() ? nullptr : &found->second;
  }

  const Held* HeldAs(int32_t tensor) const {
    const auto found = held_.find(tensor);
    return found == held_.end() ? nullptr : &found->second;
  }

  void Visit(int32_t id) {
    const Node& node = editor_.node(id);
    if (node.inputs.empty() || node.outputs.empty()) return;
    if (found_.norm_of[id] >= 0) return VisitNormNode(id, found_.norms[found_.norm_of[id]]);
    if (const Basis* basis = BasisOf(node.outputs[0])) return VisitStreamNode(id, *basis);
    const std::optional<int> passing = PassingOperand(editor_, node);
    const std::optional<int> affine = AffineOperand(editor_, node);
    const Held* input = HeldAs(node.inputs[passing.value_or(affine.value_or(0))]);
    if (const std::optional<DenseWeights> dense = DenseAt(editor_, id))
      return VisitReader(id, *dense);
    if (input == nullptr) return;
    if (node.code == OpCode::kShape) return editor_.SetInput(id, 0, input->tensor);
    if (affine) return VisitAffine(id, *input, editor_.tensor(node.inputs[1 - *affine]));
    if (!passing) return;
    Held output = *input;
    Node twin = node;
    twin.inputs[*passing] = input->tensor;
    output.tensor = editor_.node(AddTwin(id, std::move(twin))).outputs[0];
    held_[node.outputs[0]] = std::move(output);
  }

  // A norm commutes with the rotation, so its nodes stay as they are.
  void VisitNormNode(int32_t id, const Norm& norm) {
    const Basis* basis = BasisOf(norm.input);
    if (basis == nullptr) return;
    Node twin = editor_.node(id);
    std::ranges::replace(twin.inputs, norm.input, held_.at(norm.input).tensor);
    if (twin.outputs[0] == norm.output) return Hold(id, AddTwin(id, std::move(twin)), *basis);
    for (const int32_t output : twin.outputs) MarkChanged(editor_.tensor(output), "rotated");
    editor_.Edit(id, [&](Node& inner) { inner.inputs = twin.inputs; });
  }

  void VisitStreamNode(int32_t id, const Basis& basis) {
    Node twin = editor_.node(id);
    if (const std::optional<DenseWeights> writer = WriterAt(editor_, id)) {
      const Held* input = twin.code == OpCode::kFullyConnected ? HeldAs(twin.inputs[0]) : nullptr;
      if (input != nullptr) twin.inputs[0] = input->tensor;
      const int32_t added = AddTwin(id, std::move(twin));
      SetWeights(editor_, added, weights_.Rotated(*writer, input, &basis));
      return Hold(id, added, basis);
    }
    for (const int operand : RotatingOperands(editor_, twin)) {
      const int32_t input = twin.inputs[operand];
      twin.inputs[operand] = editor_.tensor(input).is_constant() ? RotatedConstant(input, basis)
                             : BasisOf(input) == &basis
                                 ? held_.at(input).tensor
                                 : Enter(id, Cat("skip", operand, "_bridge"), input, basis);
    }
    Hold(id, AddTwin(id, std::move(twin)), basis);
  }

  void VisitAffine(int32_t id, Held held, const Tensor& constant) {
    const std::span<const float> values = constant.data.As<float>();
    const bool multiplies = editor_.node(id).code == OpCode::kMul;
    for (size_t c = 0; c < held.gain.size(); ++c) {
      const float value = values[c % values.size()];
      held.gain[c] *= multiplies ? value : 1;
      held.shift[c] = multiplies ? held.shift[c] * value : held.shift[c] + value;
    }
    held_[editor_.node(id).outputs[0]] = std::move(held);
    twinned_.push_back(id);
  }

  void VisitReader(int32_t id, const DenseWeights& dense) {
    const int32_t input = editor_.node(id).inputs[0];
    // A head that is tied to the table takes its input in the table's basis, and stays tied.
    if (const auto table = tables_.find(dense.matrix.data()); table != tables_.end()) {
      const auto [rotated, basis] = table->second;
      if (!basis->centres && editor_.tensor(rotated).shape == Shape{dense.units, dense.depth}) {
        editor_.SetInput(id, 0, Enter(id, "tied_bridge", input, *basis));
        return editor_.SetInput(id, 1, rotated);
      }
    }
    const Held* held = HeldAs(input);
    if (held == nullptr) return;
    SetWeights(editor_, id, weights_.Rotated(dense, held, nullptr));
    editor_.SetInput(id, 0, held->tensor);
  }

  int32_t RotatedConstant(int32_t constant, const Basis& basis) {
    Tensor rotated = editor_.tensor(constant);
    const uint8_t* old = rotated.data.data();
    if (const auto found = tables_.find(old);
        found != tables_.end() && found->second.second == &basis &&
        editor_.tensor(found->second.first).shape == rotated.shape) {
      return found->second.first;
    }
    rotated.data = weights_.Table(rotated.data, basis);
    MarkChanged(rotated, "rotated");
    return (tables_[old] = {AddTensor(editor_.graph(), std::move(rotated)), &basis}).first;
  }

  // Brings a tensor from outside into a stream, by a dense layer before the node.
  int32_t Enter(int32_t id, std::string_view step, int32_t tensor, const Basis& basis) {
    const Held* held = HeldAs(tensor);
    Replacement with(editor_, id);
    return AddDense(editor_, with, step, held == nullptr ? tensor : held->tensor,
                    weights_.Bridge(basis.rotation.width(), held, &basis));
  }

  int32_t AddTwin(int32_t id, Node twin) {
    Tensor output = editor_.tensor(twin.outputs[0]);
    MarkChanged(output, "rotated");
    twin.outputs = {AddTensor(editor_.graph(), std::move(output))};
    twinned_.push_back(id);
    return editor_.InsertBefore(id, std::move(twin));
  }

  void Hold(int32_t id, int32_t twin, const Basis& basis) {
    const int32_t width = basis.rotation.width();
    held_[editor_.node(id).outputs[0]] = {editor_.node(twin).outputs[0], &basis,
                                          std::vector<float>(width, 1), std::vector<float>(width)};
  }

  void Retire(int32_t id) {
    const int32_t output = editor_.node(id).outputs[0];
    if (editor_.IsUnused(output)) return editor_.Erase(id);
    const Held& held = held_.at(output);
    Replacement with(editor_, id);
    with.Finish(DenseNode(editor_, with, "out_bridge", held.tensor,
                          weights_.Bridge(held.basis->rotation.width(), &held, nullptr)),
                "out_bridge");
    editor_.Edit(id, [](Node& node) { node.region = -1; });
  }

  GraphEditor& editor_;
  Streams found_;
  WeightRotator& weights_;
  std::map<int32_t, Basis> bases_;
  std::map<int32_t, Held> held_;
  // By their old bytes: the rotated constants, and their bases.
  std::map<const uint8_t*, std::pair<int32_t, const Basis*>> tables_;
  // The old nodes whose outputs are held in another form, in order.
  std::vector<int32_t> twinned_;
};

std::set<const uint8_t*> DenseMatrices(const Model& model) {
  std::set<const uint8_t*> matrices;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Node& node : graph.nodes) {
      if (node.code == OpCode::kFullyConnected)
        matrices.insert(graph.tensors[node.inputs[1]].data.data());
    }
  }
  matrices.erase(nullptr);
  return matrices;
}

}  // namespace

bool IsBridgeLayer(const Node& node) {
  return node.code == OpCode::kFullyConnected && node.origin.step.ends_with("bridge");
}

int64_t RotateStreams(Model& model, const TransformerContext& context) {
  Model separated = model;
  const CompositeNorms composites(model, context.runtime);
  ForEachGraph(separated, [&](GraphEditor& editor, int32_t) {
    const int64_t changes = SeparateGains(editor, context.runtime);
    composites.SeparateGains(editor);
    return changes;
  });
  SweepDeadNodes(separated, context.runtime);
  const std::set<const uint8_t*> tied = DenseMatrices(separated);
  const bool for_weights = context.precision == Precision::kFloat;
  const double most_growth = for_weights ? kMostGrowthForWeights : kMostGrowthByRotation;
  // A rotation of its own for each stream is more accurate, but layers that share their weights
  // across streams would each need a copy.
  for (const bool one_rotation : {false, true}) {
    Model rotated = separated;
    WeightRotator weights(separated, for_weights ? kMostUnevenGains : kInfinity);
    const int64_t streams = ForEachGraph(rotated, [&](GraphEditor& editor, int32_t) {
      std::vector<Norm> norms = FindNorms(editor, context.runtime);
      std::ranges::move(composites.Find(editor), std::back_inserter(norms));
      return StreamRotator(editor, FindStreams(editor, std::move(norms), tied), one_rotation,
                           weights)
          .Run();
    });
    if (streams == 0 || weights.is_in_vain()) break;
    if (static_cast<double>(BytesOfConstants(rotated)) >
        most_growth * static_cast<double>(BytesOfConstants(model))) {
      continue;
    }
    model = std::move(rotated);
    return streams;
  }
  return 0;
}

}  // namespace tflq
