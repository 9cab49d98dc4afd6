#include <algorithm>
#include <limits>
#include <map>

#include "converter/arena/bands.h"
#include "graph/edit.h"
#include "graph/pattern.h"
#include "graph/replacement.h"

namespace tflq {
namespace {

// Micro's CONCATENATION takes no more.
constexpr size_t kMostJoined = 10;

// Some rows of a tensor of the plain model, as a tensor of their own.
struct Piece {
  int32_t tensor = kNoTensor;
  Rows rows;
};

class BandWriter {
 public:
  BandWriter(Subgraph& graph, std::span<const std::optional<RowAccess>> accesses)
      : graph_(graph), accesses_(accesses) {}

  std::vector<Node> Write(std::span<const Stage> stages) && {
    auto next = graph_.nodes.begin();
    for (const Stage& stage : stages) {
      nodes_.insert(nodes_.end(), next, graph_.nodes.begin() + stage.first);
      WriteStage(stage, *BandSchedule::Of(graph_, accesses_, stage));
      next = graph_.nodes.begin() + stage.last + 1;
    }
    nodes_.insert(nodes_.end(), next, graph_.nodes.end());
    return std::move(nodes_);
  }

 private:
  void WriteStage(const Stage& stage, const BandSchedule& schedule) {
    const size_t length = schedule.sources.size();
    // The inputs are cut up at the start. Each piece lies within its input, and gives its space up
    // as soon as its band is done.
    std::vector<std::vector<Piece>> pieces(stage.bands,
                                           std::vector<Piece>(schedule.tensors.size()));
    for (size_t slot = length; slot < schedule.tensors.size(); ++slot) {
      const int32_t t = schedule.tensors[slot];
      const Piece whole = {t, {0, RowCount(graph_.tensors[t])}};
      for (int32_t band = 0; band < stage.bands; ++band) {
        Rows read = schedule.at(band, slot).read;
        read.first -= read.first % AlignedRowStep(graph_.tensors[t]);
        pieces[band][slot] = graph_.tensors[t].is_constant() ? whole : Slice(t, whole, read);
      }
    }
    std::vector<Piece> kept(length);
    std::vector<Piece> results;
    for (int32_t band = 0; band < stage.bands; ++band) {
      for (size_t i = 0; i < length; ++i) {
        const int32_t t = schedule.tensors[i];
        Piece& piece = pieces[band][i] = kept[i];
        if (const Rows made = schedule.at(band, i).made; made.count() > 0) {
          const Piece fresh = Compute(stage.first + i, made, schedule.sources[i], pieces[band]);
          piece = piece.tensor == kNoTensor ? fresh : Join(t, {piece, fresh});
        }
        kept[i] = Slice(t, piece, schedule.at(band + 1, i).kept);
      }
      results.push_back(pieces[band][length - 1]);
    }
    const int32_t output = schedule.tensors[length - 1];
    while (results.size() > kMostJoined) {
      const auto end = results.begin() + std::min(kMostJoined, results.size() - kMostJoined + 1);
      results[0] = Join(output, {results.begin(), end});
      results.erase(results.begin() + 1, end);
    }
    Join(output, results);
    nodes_.back().outputs = {output};
  }

  Piece Compute(size_t n, Rows made, const std::vector<size_t>& sources,
                const std::vector<Piece>& pieces) {
    Node node = graph_.nodes[n];
    const RowAccess& access = *accesses_[n];
    const int32_t output = node.outputs[0];
    const Rows behind = access.Behind(made);
    for (size_t i = 0; i < sources.size(); ++i) {
      int32_t& input = node.inputs[access.operands[i]];
      const int32_t whole = input;
      const Rows real = {std::max(behind.first, 0),
                         std::min(behind.end, RowCount(graph_.tensors[whole]))};
      input = Slice(whole, pieces[sources[i]], real).tensor;
      if (access.paddings.empty()) continue;
      std::vector<int32_t> amounts = access.paddings;
      const size_t axis = RowAxis(graph_.tensors[whole].shape);
      amounts[2 * axis] = real.first - behind.first;
      amounts[2 * axis + 1] = behind.end - real.end;
      input = Pad(input, amounts, /*lowest=*/node.code == OpCode::kMaxPool2D);
    }
    if (node.code == OpCode::kPad) return {node.inputs[0], made};
    if (!access.paddings.empty())
      node.options.Set("padding", static_cast<int64_t>(Padding::kValid));
    const Piece result = NewPiece(output, made);
    if (IsReshape(node.code))
      node =
          MakeNode(OpCode::kReshape, {node.inputs[0], Ints(graph_.tensors[result.tensor].shape)});
    Add(std::move(node), result.tensor);
    return result;
  }

  Piece NewPiece(int32_t whole, Rows rows) {
    const Tensor& like = graph_.tensors[whole];
    // Names take flash, and the whole of a long one would be repeated for each piece.
    Tensor piece = TensorLike(like, Cat("band", pieces_++), like.type, like.quant);
    piece.shape[RowAxis(like.shape)] = rows.count();
    return {AddTensor(graph_, std::move(piece)), rows};
  }

  Piece Slice(int32_t whole, const Piece& from, Rows rows) {
    if (rows.count() == 0) return {};
    if (rows == from.rows) return from;
    const Piece part = NewPiece(whole, rows);
    const Shape size = graph_.tensors[part.tensor].shape;
    Shape begin(size.size());
    begin[RowAxis(graph_.tensors[whole].shape)] = rows.first - from.rows.first;
    Add(MakeNode(OpCode::kSlice, {from.tensor, Ints(begin), Ints(size)}), part.tensor);
    return part;
  }

  Piece Join(int32_t whole, const std::vector<Piece>& parts) {
    Node join = MakeNode(OpCode::kConcatenation, {});
    join.options = Attributes("ConcatenationOptions")
                       .Set("axis", static_cast<int64_t>(RowAxis(graph_.tensors[whole].shape)));
    for (const Piece& part : parts) join.inputs.push_back(part.tensor);
    const Piece joined = NewPiece(whole, {parts.front().rows.first, parts.back().rows.end});
    Add(std::move(join), joined.tensor);
    return joined;
  }

  // With zeros, or with a value that no maximum takes.
  int32_t Pad(int32_t input, const std::vector<int32_t>& amounts, bool lowest) {
    if (std::ranges::max(amounts) == 0) return input;
    Tensor padded = graph_.tensors[input];
    padded.name = Cat("band", pieces_++);
    padded.data = {};
    for (size_t i = 0; i < amounts.size(); ++i) padded.shape[i / 2] += amounts[i];
    Node pad = MakeNode(lowest ? OpCode::kPadV2 : OpCode::kPad, {input, Ints(amounts, 2)});
    if (lowest) {
      Tensor fill = TensorLike(padded, "lowest", padded.type, padded.quant);
      fill.shape = {1};
      fill.data = padded.type == DType::kInt8    ? Bytes::Of(std::vector<int8_t>{INT8_MIN})
                  : padded.type == DType::kInt16 ? Bytes::Of(std::vector<int16_t>{INT16_MIN})
                                                 : Bytes::Of(std::vector{-kInfinity});
      pad.inputs.push_back(AddTensor(graph_, std::move(fill)));
    }
    return Add(std::move(pad), AddTensor(graph_, std::move(padded)));
  }

  // Each tensor takes a record in the arena, so equal constants are one.
  int32_t Ints(std::vector<int32_t> values, int32_t columns = 1) {
    Shape shape = {static_cast<int32_t>(values.size()) / columns};
    if (columns > 1) shape.push_back(columns);
    const auto [place, added] = constants_.try_emplace({shape, values});
    if (added)
      place->second =
          AddTensor(graph_, ConstantTensor("", DType::kInt32, shape, std::move(values)));
    return place->second;
  }

  int32_t Add(Node node, int32_t output) {
    node.outputs = {output};
    nodes_.push_back(std::move(node));
    return output;
  }

  Subgraph& graph_;
  std::span<const std::optional<RowAccess>> accesses_;
  std::vector<Node> nodes_;
  std::map<std::pair<Shape, std::vector<int32_t>>, int32_t> constants_;
  int64_t pieces_ = 0;
};

}  // namespace

void ComputeInBands(Subgraph& graph, std::span<const std::optional<RowAccess>> accesses,
                    std::span<const Stage> stages) {
  graph.nodes = BandWriter(graph, accesses).Write(stages);
}

}  // namespace tflq
