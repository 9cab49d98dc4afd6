#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "converter/transformer/parts.h"
#include "runtime/registry.h"

// Exporters spell a norm in many ways: with or without reshapes, with RSQRT, SQRT or POW, with the
// gain applied before or after the mean is taken off. So only the root is found by its operator.
// The nodes around it are then run on random rows, and are a norm if their result is one.

namespace tflq {
namespace {

// Keras 2 spells a norm in about 25 operators, with those that compute shapes.
constexpr size_t kMostNormNodes = 64;
constexpr int kLongestWayToRoot = 10;
constexpr int32_t kNarrowestNorm = 4;
// A line through fewer rows could fit by chance.
constexpr int64_t kProbeRows = 8;
// Large enough for any epsilon to vanish beside the variance.
constexpr float kProbeScale = 300;
constexpr double kLargestMisfit = 1e-3;

bool IsRoot(const Node& node) {
  return node.code == OpCode::kRsqrt || node.code == OpCode::kSqrt || node.code == OpCode::kPow;
}

struct RowMoments {
  double mean = 0;
  double variance = 0;
};

RowMoments MomentsOf(std::span<const float> row, bool centres) {
  RowMoments moments;
  const auto width = static_cast<double>(row.size());
  for (const float x : row) moments.mean += centres ? x / width : 0;
  for (const float x : row) moments.variance += (x - moments.mean) * (x - moments.mean) / width;
  return moments;
}

// Fits y = gain * unit + shift for each channel. Returns whether that explains y.
bool FitAffine(const std::vector<float>& x, const std::vector<float>& y, int32_t width,
               Norm& norm) {
  const size_t rows = x.size() / width;
  std::vector<RowMoments> moments;
  for (size_t r = 0; r < rows; ++r)
    moments.push_back(MomentsOf(std::span(x).subspan(r * width, width), norm.centres));
  norm.gain.resize(width);
  norm.shift.resize(width);
  double explained = 0;
  double left = 0;
  for (int32_t c = 0; c < width; ++c) {
    double u = 0, v = 0, uu = 0, uv = 0, vv = 0;
    for (size_t r = 0; r < rows; ++r) {
      const double unit = (x[r * width + c] - moments[r].mean) / std::sqrt(moments[r].variance);
      const double value = y[r * width + c];
      u += unit, v += value, uu += unit * unit, uv += unit * value, vv += value * value;
    }
    const auto count = static_cast<double>(rows);
    const double covariance = uv - u * v / count;
    const double gain = covariance / (uu - u * u / count);
    norm.gain[c] = static_cast<float>(gain);
    norm.shift[c] = static_cast<float>((v - gain * u) / count);
    explained += gain * covariance;
    left += vv - v * v / count - gain * covariance;
  }
  if (!(left < kLargestMisfit * kLargestMisfit * explained)) return false;
  const auto all_near = [](const std::vector<float>& values, float wanted) {
    return std::ranges::all_of(values,
                               [&](float value) { return std::abs(value - wanted) < 1e-4f; });
  };
  if (all_near(norm.gain, 1)) norm.gain.clear();
  if (all_near(norm.shift, 0)) norm.shift.clear();
  return true;
}

class NormFinder {
 public:
  NormFinder(const GraphEditor& editor, const RuntimeOptions& runtime)
      : editor_(editor), runtime_(runtime) {}

  // A layer norm holds an RMS norm of the centred rows, so that is only the second choice.
  std::optional<Norm> Around(int32_t root) const {
    std::optional<Norm> found;
    for (const int32_t input : PossibleInputs(root)) {
      std::optional<Norm> norm = Probe(input, root);
      if (norm && norm->centres) return norm;
      if (!found) found = std::move(norm);
    }
    return found;
  }

 private:
  bool IsPlain(const Node& node) const {
    const OpDef& def = *FindOp(node, runtime_);
    return def.weights.input < 0 && !def.stateful && def.flow != Flow::kCall &&
           def.flow != Flow::kSoftmax && node.code != OpCode::kCustom;
  }

  // The tensors before the root that have a row for each of its values, the latest first.
  std::vector<int32_t> PossibleInputs(int32_t root) const {
    const int32_t variance = editor_.node(root).inputs[0];
    const int64_t rows = editor_.tensor(variance).size();
    std::vector<int32_t> inputs;
    std::set<int32_t> front = {variance};
    for (int depth = 0; depth < kLongestWayToRoot; ++depth) {
      for (const int32_t tensor : std::exchange(front, {})) {
        const int32_t width = WidthOf(editor_.tensor(tensor));
        if (rows > 0 && width >= kNarrowestNorm && editor_.tensor(tensor).size() == rows * width &&
            std::ranges::count(inputs, tensor) == 0) {
          inputs.push_back(tensor);
        }
        if (editor_.producer(tensor) < 0) continue;
        const Node& node = editor_.node(editor_.producer(tensor));
        if (!IsPlain(node) || node.code == OpCode::kRsqrt || node.code == OpCode::kSqrt) continue;
        for (const int i : ComputedOperands(editor_, node)) front.insert(node.inputs[i]);
      }
    }
    std::ranges::stable_sort(inputs, std::greater(),
                             [&](int32_t t) { return editor_.producer(t); });
    return inputs;
  }

  // The first nodes that depend on nothing but the input and constants.
  std::vector<int32_t> NodesAfter(int32_t input) const {
    std::set<int32_t> known = {input};
    std::set<int32_t> waiting;
    for (const Use& use : editor_.uses(input)) waiting.insert(use.node);
    std::vector<int32_t> nodes;
    while (!waiting.empty() && nodes.size() < kMostNormNodes) {
      const int32_t id = waiting.extract(waiting.begin()).value();
      const Node& node = editor_.node(id);
      const auto at_hand = [&](int32_t t) {
        return t == kNoTensor || known.contains(t) || editor_.tensor(t).is_constant();
      };
      const auto is_small = [&](int32_t t) {
        return editor_.tensor(t).size() <= editor_.tensor(input).size();
      };
      if (!IsPlain(node) || !std::ranges::all_of(node.inputs, at_hand) ||
          !std::ranges::all_of(node.outputs, is_small)) {
        continue;
      }
      nodes.push_back(id);
      for (const int32_t output : node.outputs) {
        known.insert(output);
        for (const Use& use : editor_.uses(output)) waiting.insert(use.node);
      }
    }
    return nodes;
  }

  // Those of the nodes that a tensor depends on.
  std::vector<int32_t> Ancestors(const std::vector<int32_t>& nodes, int32_t tensor) const {
    std::set<int32_t> needed = {editor_.producer(tensor)};
    std::vector<int32_t> ancestors;
    for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
      if (!needed.contains(*id)) continue;
      ancestors.insert(ancestors.begin(), *id);
      for (const int32_t t : editor_.node(*id).inputs) {
        if (t != kNoTensor) needed.insert(editor_.producer(t));
      }
    }
    return ancestors;
  }

  bool IsClosed(const std::vector<int32_t>& nodes) const {
    return std::all_of(nodes.begin(), nodes.end() - 1, [&](int32_t id) {
      return std::ranges::all_of(editor_.node(id).outputs,
                                 [&](int32_t t) { return IsReadOnlyBy(editor_, t, nodes); });
    });
  }

  // The first tensor after the root that is a norm of the input.
  std::optional<Norm> Probe(int32_t input, int32_t root) const {
    const std::vector<int32_t> after = NodesAfter(input);
    if (std::ranges::count(after, root) == 0) return std::nullopt;
    for (const int32_t id : after) {
      const int32_t output = editor_.node(id).outputs[0];
      if (id <= root || editor_.tensor(output).shape != editor_.tensor(input).shape ||
          editor_.tensor(output).type != DType::kFloat32) {
        continue;
      }
      Norm norm = {.input = input, .output = output, .nodes = Ancestors(after, output)};
      if (std::ranges::count(norm.nodes, root) > 0 && IsClosed(norm.nodes) && Measure(root, norm))
        return norm;
    }
    return std::nullopt;
  }

  // Runs the nodes on random rows, and fills in the norm's parameters if they are a norm's.
  bool Measure(int32_t root, Norm& norm) const {
    const std::optional<Excerpt> excerpt = ExcerptOf(
        editor_, norm.nodes, {norm.input}, {norm.output, editor_.node(root).inputs[0]}, runtime_);
    if (!excerpt) return false;
    const Tensor& input = editor_.tensor(norm.input);
    const int32_t width = WidthOf(input);
    const size_t taken = std::min(input.size(), kProbeRows * width);
    std::mt19937 random(1);
    const auto draw = [&] { return static_cast<float>(random() % 2001) / 1000 - 1; };
    std::vector<float> x;
    std::vector<float> y;
    float under_root = 0;
    while (x.size() < kProbeRows * width) {
      for (size_t at = 0; at < taken; at += width) {
        const float scale = kProbeScale * (2 + draw());
        const float offset = draw();
        for (int32_t c = 0; c < width; ++c) x.push_back(scale * (offset + draw()));
      }
      const auto outputs = excerpt->Run(std::array{ArrayFor(input, std::span(x).last(taken))});
      if (!outputs.ok() || (*outputs)[0].size() != input.size()) return false;
      if (y.empty()) under_root = (*outputs)[1][0];
      y.insert(y.end(), (*outputs)[0].begin(),
               (*outputs)[0].begin() + std::ssize(x) - std::ssize(y));
    }
    norm.centres = true;
    if (!FitAffine(x, y, width, norm)) {
      norm.centres = false;
      if (!FitAffine(x, y, width, norm)) return false;
    }
    // The root is taken of a multiple of the variance plus epsilon.
    const auto at_zero = excerpt->Run(std::array{ArrayFor(input, std::array{0.0f})});
    if (!at_zero.ok()) return false;
    norm.epsilon = static_cast<float>((*at_zero)[1][0] / under_root *
                                      MomentsOf(std::span(x).first(width), norm.centres).variance);
    return norm.epsilon >= 0 && std::isfinite(norm.epsilon);
  }

  const GraphEditor& editor_;
  const RuntimeOptions& runtime_;
};

}  // namespace

std::vector<Norm> FindNorms(const GraphEditor& editor, const RuntimeOptions& runtime) {
  const NormFinder finder(editor, runtime);
  std::vector<Norm> norms;
  std::set<int32_t> taken;
  for (const int32_t id : editor.Nodes()) {
    const Node& node = editor.node(id);
    if (!IsRoot(node) || taken.contains(id) || ComputedOperands(editor, node) != std::vector{0})
      continue;
    std::optional<Norm> norm = finder.Around(id);
    if (!norm || std::ranges::any_of(norm->nodes, [&](int32_t n) { return taken.contains(n); }))
      continue;
    taken.insert(norm->nodes.begin(), norm->nodes.end());
    norms.push_back(*std::move(norm));
  }
  return norms;
}

}  // namespace tflq
