#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <map>

#include "converter/reshape/passes.h"
#include "converter/transformer/rewrites.h"

// A few tokens of a transformer are tens to hundreds of times as long as the rest (Massive
// Activations, Sun et al. 2024), and no rotation mends that. But a norm ignores the length of a
// row. So such tokens are multiplied by a factor below 1, before the layer that makes them large
// rounds its output. They point in a few directions, so a small layer can tell their length ahead.
// The factor need not be precise, as long as all terms of the sum get the same one. For ordinary
// tokens it is exactly 1. In a pre-norm model the stream keeps the factor, and every later branch
// gets it too.

namespace tflq {
namespace {

// All are lengths of rows, as multiples of the median one. Massive tokens are shrunk to the first.
constexpr float kShrunkLength = 1.6f;
// A shrink starts above these. A stream that goes on has to carry the factor through all later
// branches, and its longest token is often the class token, so it takes more to be worth it.
constexpr float kMassiveBeforeNorm = 2.5f;
constexpr float kMassiveInStream = 4;
constexpr float kMassiveInInt16 = 24;
// A layer with a longer output is given its input shrunk.
constexpr float kLargeTerm = 2;
// With squares up to 256 times the threshold, the threshold is still one step.
constexpr float kMostShrinkPerStage = 16;
constexpr int kMostDirections = 4;
// What is left of a unit row below this would not change its length.
constexpr float kNegligibleRest = 0.1f;

using Directions = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The first right singular vectors of the rows above a length, each row taken at length 1.
Directions DirectionsOf(const std::vector<std::vector<float>>& rows, float least_length) {
  Eigen::MatrixXf units;
  for (const std::vector<float>& row : rows) {
    const Eigen::Map<const Eigen::RowVectorXf> vector(row.data(), std::ssize(row));
    if (!(vector.norm() > least_length) || !std::isfinite(vector.norm())) continue;
    units.conservativeResize(units.rows() + 1, vector.size());
    units.row(units.rows() - 1) = vector.normalized();
  }
  if (units.size() == 0) return {};
  const Eigen::MatrixXf basis = units.jacobiSvd(Eigen::ComputeThinV).matrixV();
  Eigen::VectorXf rest = Eigen::VectorXf::Ones(units.rows());
  Eigen::Index count = 0;
  while (count < std::min<Eigen::Index>(kMostDirections, basis.cols()) &&
         rest.maxCoeff() >= kNegligibleRest * kNegligibleRest) {
    rest -= units.lazyProduct(basis.col(count++)).cwiseAbs2();
  }
  return basis.leftCols(count).transpose();
}

// A factor for each token that a stream has been multiplied by.
struct TokenGain {
  int32_t tensor = kNoTensor;
  // What it would be on the survey's rows.
  std::vector<float> values;
};

// A dense layer whose output is too large to be rounded before it is shrunk.
struct LargeTerm {
  int32_t input = kNoTensor;
  DenseWeights weights;
  int32_t node = -1;
};

// Builds gain * sum in the place of one residual sum.
class ShrunkSum {
 public:
  ShrunkSum(GraphEditor& editor, int32_t root, int32_t gain)
      : editor_(editor),
        with_(editor, root),
        shape_(editor.tensor(with_.output()).open_shape()),
        gain_(gain) {}

  // `carried` has the gain already, and may be absent. The others go from the shortest up.
  void AddSmallTerms(int32_t carried, const std::vector<int32_t>& terms) {
    for (const int32_t term : terms) rest_ = Plus(rest_, Shaped(term));
    if (rest_ != kNoTensor) rest_ = Times(rest_, gain_);
    if (carried != kNoTensor) rest_ = Plus(rest_, Shaped(carried));
  }

  void AddLargeTerm(LargeTerm term) {
    term.input = Times(Shaped(term.input), gain_);
    large_.push_back(std::move(term));
  }

  // Multiplies all by min(1, length / |sum|), with the sum taken in a few directions only.
  void Shrink(const Directions& directions, float length, bool rounds_squares) {
    // A mean of squares is their sum if each is as many times too large as there are terms.
    const auto terms = static_cast<float>(rounds_squares ? directions.rows() : 1);
    const Directions scaled = directions / (length / std::sqrt(terms));
    int32_t reach = rest_ == kNoTensor ? kNoTensor : Dense(rest_, scaled);
    for (const LargeTerm& term : large_) {
      const Eigen::Map<const Directions> matrix(term.weights.Row(0).data(), term.weights.units,
                                                term.weights.depth);
      reach = Plus(reach, Dense(term.input, scaled.lazyProduct(matrix)));
    }
    const int32_t squares =
        (rounds_squares ? AddMeanOfSquares : AddSumOfSquares)(editor_, with_, NextStep(), reach);
    const int32_t root = Add(OpCode::kRsqrt, {squares});
    const int32_t factor = Add(OpCode::kMinimum, {root, with_.Scalar(NextStep(), 1)});
    if (rest_ != kNoTensor) rest_ = Times(rest_, factor);
    for (LargeTerm& term : large_) term.input = Times(term.input, factor);
    gain_ = Times(factor, gain_);
  }

  // Returns the gain.
  int32_t Finish() {
    int32_t sum = kNoTensor;
    for (LargeTerm& term : large_) {
      // The bias is multiplied by the gain too, so it is a layer that reads the gain.
      if (const std::vector<float> bias = std::exchange(term.weights.bias, {}); !bias.empty()) {
        sum = Plus(sum, AddDense(editor_, with_, NextStep(), gain_,
                                 {term.weights.units, 1, Bytes::Of(bias)}));
      }
      const int32_t output = AddDense(editor_, with_, NextStep(), term.input, term.weights);
      // It stays what flags and reports know as that layer.
      editor_.Edit(editor_.producer(output), [&](Node& node) {
        node.origin = editor_.node(term.node).origin.Step("shrunk");
        node.region = editor_.node(term.node).region;
      });
      sum = Plus(sum, output);
    }
    // The last node moves to the root's place.
    const int32_t last = editor_.producer(Plus(sum, rest_));
    with_.Finish(editor_.node(last), "shrunk");
    MarkChanged(editor_.tensor(with_.output()), "shrunk");
    return gain_;
  }

 private:
  std::string NextStep() { return Cat("shrink", steps_++); }
  int32_t Add(OpCode code, std::vector<int32_t> inputs) {
    return with_.Add(NextStep(), MakeNode(code, std::move(inputs)));
  }
  int32_t Plus(int32_t a, int32_t b) {
    return a == kNoTensor ? b : b == kNoTensor ? a : Add(OpCode::kAdd, {a, b});
  }
  int32_t Times(int32_t rows, int32_t factor) {
    return factor == kNoTensor ? rows : Add(OpCode::kMul, {rows, factor});
  }
  int32_t Dense(int32_t input, const Directions& matrix) {
    return AddDense(editor_, with_, NextStep(), input,
                    {static_cast<int32_t>(matrix.rows()), static_cast<int32_t>(matrix.cols()),
                     Bytes::Of(std::vector(matrix.data(), matrix.data() + matrix.size()))});
  }
  int32_t Shaped(int32_t rows) {
    return AddReshape(editor_, with_, NextStep(), rows,
                      WithWidth(shape_, WidthOf(editor_.tensor(rows))));
  }

  GraphEditor& editor_;
  Replacement with_;
  Shape shape_;
  int32_t gain_;
  int32_t rest_ = kNoTensor;
  std::vector<LargeTerm> large_;
  int steps_ = 0;
};

class TokenShrinker {
 public:
  TokenShrinker(GraphEditor& editor, int32_t subgraph, const TransformerContext& context)
      : editor_(editor),
        subgraph_(subgraph),
        context_(context),
        norms_(FindNorms(editor, context.runtime)) {}

  int64_t Run() {
    // A sum may have a gain if all that it leads to can take one, so this goes backward.
    for (const Norm& norm : norms_) {
      for (const int32_t id : norm.nodes) norm_nodes_.insert(id);
    }
    for (auto norm = norms_.rbegin(); norm != norms_.rend(); ++norm) Admit(norm->input);
    int64_t shrunk = 0;
    for (auto sum = admitted_.rbegin(); sum != admitted_.rend(); ++sum)
      shrunk += Rebuild(*sum) ? 1 : 0;
    return shrunk;
  }

 private:
  const RowSurvey& Seen(int32_t tensor) const { return context_.survey[{subgraph_, tensor}]; }

  bool OnlyNormsRead(int32_t tensor, bool or_sums) const {
    return !editor_.is_output(tensor) && std::ranges::all_of(editor_.uses(tensor), [&](Use use) {
      const Node& reader = editor_.node(use.node);
      if (reader.code == OpCode::kShape || norm_nodes_.contains(use.node) ||
          (or_sums && carries_.contains({use.node, tensor})))
        return true;
      const bool selects = reader.code != OpCode::kMean && PassesRowsOn(reader);
      return selects && OnlyNormsRead(reader.outputs[0], false);
    });
  }

  bool PassesRowsOn(const Node& node) const {
    return node.code != OpCode::kConcatenation && MovesWholeRows(editor_, node);
  }

  void Admit(int32_t tensor) {
    // The class token may be picked out before the last norm.
    for (int32_t id = editor_.producer(tensor);
         id >= 0 && !IsReshape(editor_.node(id).code) && PassesRowsOn(editor_.node(id)) &&
         ComputedOperands(editor_, editor_.node(id)) == std::vector{0};
         id = editor_.producer(tensor)) {
      tensor = editor_.node(id).inputs[0];
    }
    const ResidualSum sum = FindResidualSum(editor_, tensor);
    const size_t rows = Seen(tensor).lengths.size();
    const auto is_whole = [&](int32_t term) {
      const bool shapes_known =
          ShapeUpToBatch(editor_.graph(), tensor) ||
          editor_.tensor(term).open_shape() == editor_.tensor(tensor).open_shape();
      return shapes_known && Seen(term).lengths.size() == rows;
    };
    if (sum.terms.size() < 2 || rows == 0 || sums_.contains(tensor) ||
        !std::ranges::all_of(sum.terms, is_whole) || !OnlyNormsRead(tensor, true)) {
      return;
    }
    // Of several earlier sums, only one could bring a gain along. It is the first.
    const auto earlier = std::ranges::find_if(sum.terms, [&](int32_t term) {
      return std::ranges::count(norms_, term, &Norm::input) > 0;
    });
    for (const int32_t id : sum.nodes) {
      if (earlier != sum.terms.end() && std::ranges::count(sum.terms, *earlier) == 1)
        carries_.insert({id, *earlier});
    }
    sums_[tensor] = sum;
    admitted_.push_back(tensor);
  }

  std::optional<LargeTerm> AsLargeTerm(int32_t term, float median) const {
    const int32_t id = editor_.producer(term);
    std::optional<DenseWeights> weights = DenseAt(editor_, id);
    if (!weights || !editor_.HasOneUse(term) ||
        FusedActivation(editor_.node(id)) != Activation::kNone ||
        std::ranges::max(Seen(term).lengths) <= kLargeTerm * median) {
      return std::nullopt;
    }
    const int32_t input = editor_.node(id).inputs[0];
    if (!ShapeUpToBatch(editor_.graph(), input) &&
        WithWidth(editor_.tensor(input).open_shape(), weights->units) !=
            editor_.tensor(term).open_shape()) {
      return std::nullopt;
    }
    return LargeTerm{input, *std::move(weights), id};
  }

  // Returns whether tokens were shrunk here.
  bool Rebuild(int32_t tensor) {
    const RowSurvey& seen = Seen(tensor);
    std::vector<int32_t> terms = sums_.at(tensor).terms;
    const auto with_gain =
        std::ranges::find_if(terms, [&](int32_t term) { return gains_.contains(term); });
    const int32_t carried = with_gain == terms.end() ? kNoTensor : *with_gain;
    std::erase(terms, carried);
    TokenGain gain = carried != kNoTensor
                         ? gains_.at(carried)
                         : TokenGain{kNoTensor, std::vector<float>(seen.lengths.size(), 1)};
    const float median = Median(seen.lengths);
    float longest = 0;
    for (size_t r = 0; r < seen.lengths.size(); ++r)
      longest = std::max(longest, gain.values[r] * seen.lengths[r]);
    const float massive = context_.precision == Precision::kInt16 ? kMassiveInInt16
                          : OnlyNormsRead(tensor, false) || carried != kNoTensor
                              ? kMassiveBeforeNorm
                              : kMassiveInStream;
    const Directions directions = median > 0 && longest > massive * median
                                      ? DirectionsOf(seen.longest_rows, kLargeTerm * median)
                                      : Directions();
    if (carried == kNoTensor && directions.size() == 0) return false;

    ShrunkSum sum(editor_, editor_.producer(tensor), gain.tensor);
    std::ranges::stable_sort(terms, {}, [&](int32_t term) { return Median(Seen(term).lengths); });
    std::erase_if(terms, [&](int32_t term) {
      std::optional<LargeTerm> large = AsLargeTerm(term, median);
      if (!large) return false;
      sum.AddLargeTerm(*std::move(large));
      return true;
    });
    sum.AddSmallTerms(carried, terms);
    const float shrunk = kShrunkLength * median;
    for (float length = longest; directions.size() > 0 && length > shrunk;) {
      length = std::max(shrunk, length / kMostShrinkPerStage);
      sum.Shrink(directions, length, context_.has_accelerator);
    }
    for (size_t r = 0; r < seen.lengths.size() && directions.size() > 0; ++r)
      gain.values[r] = std::min(gain.values[r], shrunk / seen.lengths[r]);
    gain.tensor = sum.Finish();
    gains_[tensor] = std::move(gain);
    return directions.size() > 0;
  }

  GraphEditor& editor_;
  int32_t subgraph_;
  const TransformerContext& context_;
  std::vector<Norm> norms_;
  std::set<int32_t> norm_nodes_;
  // The sums that may be multiplied by a gain, the last one first.
  std::vector<int32_t> admitted_;
  std::map<int32_t, ResidualSum> sums_;
  // The nodes of such sums, each with the earlier sum whose gain it can take along.
  std::set<std::pair<int32_t, int32_t>> carries_;
  std::map<int32_t, TokenGain> gains_;
};

}  // namespace

int64_t ShrinkMassiveTokens(Model& model, const TransformerContext& context) {
  if (!context.has_operator(OpCode::kBatchMatmul) || !context.has_operator(OpCode::kRsqrt))
    return 0;
  return ForEachGraph(model, [&](GraphEditor& editor, int32_t subgraph) {
    return TokenShrinker(editor, subgraph, context).Run();
  });
}

}  // namespace tflq
