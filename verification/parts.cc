#include "verification/parts.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/node_runner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Bounds on the time and memory of the search, set well above what a detector's head needs. Tensors
// are joined close to the output.
constexpr int kMostDepth = 24;
constexpr int64_t kMostElements = 1 << 24;
constexpr size_t kMostParts = 64;
// If a tensor's channels are multiplied by constants that differ by this ratio, they count as
// separate parts: a shared scale would leave the smaller ones only 3 of 8 bits.
constexpr float kUnlikeFactors = 32;

// Gives each element the number of the tensor it came from, or 0, by running the copying operators
// on those numbers.
class Tracer {
 public:
  Tracer(const Model& model, const Subgraph& graph, const RuntimeOptions& options)
      : model_(model), graph_(graph), options_(options), uses_(graph) {}

  const Array& Labels(int32_t tensor, int depth) {
    if (const auto found = labels_.find(tensor); found != labels_.end()) return found->second;
    std::optional<Array> traced = depth < kMostDepth ? Trace(tensor, depth) : std::nullopt;
    if (!traced) {
      traced.emplace().Reset(DType::kFloat32, graph_.tensors[tensor].shape);
      if (!IsConstant(tensor)) {
        std::ranges::fill(traced->As<float>(), NewLabel(graph_.tensors[tensor].name));
      }
    }
    return labels_[tensor] = *std::move(traced);
  }

  const std::vector<std::string>& sources() const { return sources_; }

 private:
  float NewLabel(std::string name) {
    sources_.push_back(std::move(name));
    return static_cast<float>(sources_.size());
  }

  // Float16 constants sit behind a conversion.
  bool IsConstant(int32_t tensor) const {
    const int32_t producer = uses_.producer[tensor];
    return graph_.tensors[tensor].is_constant() ||
           (producer >= 0 && graph_.nodes[producer].code == OpCode::kDequantize &&
            graph_.tensors[graph_.nodes[producer].inputs[0]].is_constant());
  }

  std::optional<Array> Trace(int32_t tensor, int depth) {
    if (uses_.producer[tensor] < 0) return std::nullopt;
    const Node& node = graph_.nodes[uses_.producer[tensor]];
    const OpDef* def = FindOp(node, options_);
    if (def == nullptr) return std::nullopt;
    std::vector<int> data;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoTensor || !HasInput(def->data_inputs, i)) continue;
      const Tensor& input = graph_.tensors[node.inputs[i]];
      if (input.type != DType::kFloat32 || input.size() > kMostElements) return std::nullopt;
      if (!IsConstant(node.inputs[i])) data.push_back(i);
    }
    if (def->flow == Flow::kCopy && !data.empty()) return TraceCopy(node, *def, tensor, depth);

    constexpr Flow kByElement[] = {Flow::kRectifier, Flow::kClamp,      Flow::kElementwise,
                                   Flow::kSum,       Flow::kDifference, Flow::kProduct};
    if (std::ranges::count(kByElement, def->flow) == 0) return std::nullopt;
    const size_t computed = data.size();
    std::erase_if(data, [&](int i) {
      return graph_.tensors[node.inputs[i]].shape != graph_.tensors[tensor].shape;
    });
    if (data.size() == 2 && def->flow == Flow::kSum) return TraceDisjointSum(node, depth);
    // Parts are only followed through one operand of the output's size. Another computed operand
    // may scale it, but one that is added could hide its parts.
    if (data.size() != 1 || (computed > 1 && def->flow != Flow::kProduct)) return std::nullopt;
    std::optional<Array> labels = IfJoined(Labels(node.inputs[data[0]], depth + 1));
    if (labels || computed > 1 || def->flow != Flow::kProduct) return labels;
    return ByFactor(graph_.tensors[node.inputs[1 - data[0]]], graph_.tensors[tensor]);
  }

  // For a product with constants along one axis that fall into a large and a small class, as when
  // the boxes among a head's channels are scaled to pixels and the scores are not.
  std::optional<Array> ByFactor(const Tensor& factors, const Tensor& product) {
    const std::span<const float> values = factors.data.As<float>();
    const auto axis = std::ranges::find(factors.shape, std::ssize(values));
    if (values.size() < 2 || factors.sparsity || axis == factors.shape.end()) return std::nullopt;
    float largest = 0;
    for (const float value : values) largest = std::max(largest, std::abs(value));
    const auto is_small = [&](float value) { return std::abs(value) * kUnlikeFactors < largest; };
    // Learned gains are spread evenly, without a wide gap between small and large ones, so they
    // make no parts.
    const auto is_between = [&](float value) { return is_small(value) && std::abs(value) != 1; };
    if (std::ranges::none_of(values, is_small) || std::ranges::any_of(values, is_between))
      return std::nullopt;
    const float scaled = NewLabel(Cat(product.name, " (scaled)"));
    const float unscaled = NewLabel(Cat(product.name, " (unscaled)"));
    const int64_t run = NumElements(
        std::span(product.shape)
            .last(std::min<size_t>(factors.shape.end() - axis - 1, product.shape.size())));
    Array labels;
    labels.Reset(DType::kFloat32, product.shape);
    for (int64_t i = 0; i < product.size(); ++i)
      labels.As<float>()[i] = is_small(values[i / run % values.size()]) ? unscaled : scaled;
    return labels;
  }

  std::optional<Array> TraceCopy(const Node& node, const OpDef& def, int32_t tensor, int depth) {
    std::vector<const Array*> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.inputs[i] == kNoTensor || !HasInput(def.data_inputs, i)) continue;
      inputs[i] = &Labels(node.inputs[i], depth + 1);
    }
    const size_t which = std::ranges::find(node.outputs, tensor) - node.outputs.begin();
    const auto outputs = MoveLabels({model_, graph_, node, options_}, inputs);
    if (!outputs.ok()) return std::nullopt;
    const Array& labels = (*outputs)[which];
    const auto padding = static_cast<size_t>(std::ranges::count(labels.As<float>(), 0.0f));
    return padding > 0 && padding < labels.As<float>().size() ? labels : IfJoined(labels);
  }

  // Tensors that are padded so as not to overlap are joined by adding them.
  std::optional<Array> TraceDisjointSum(const Node& node, int depth) {
    Array sum = Labels(node.inputs[0], depth + 1);
    const std::span<float> labels = sum.As<float>();
    if (std::ranges::count(labels, 0.0f) == 0) return std::nullopt;
    const std::span<const float> others = Labels(node.inputs[1], depth + 1).As<float>();
    for (size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] != 0 && others[i] != 0) return std::nullopt;
      labels[i] += others[i];
    }
    return sum;
  }

  // A tensor of one piece becomes a source itself, so that parts are named after what was joined.
  static std::optional<Array> IfJoined(const Array& labels) {
    float first = 0;
    for (const float label : labels.As<float>()) {
      if (first == 0) first = label;
      if (label != 0 && label != first) return labels;
    }
    return std::nullopt;
  }

  const Model& model_;
  const Subgraph& graph_;
  const RuntimeOptions& options_;
  UseIndex uses_;
  std::map<int32_t, Array> labels_;
  std::vector<std::string> sources_;
};

}  // namespace

OutputParts FindParts(const Model& model, int32_t subgraph, int32_t output,
                      const RuntimeOptions& options) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const Tensor& tensor = graph.tensors[output];
  if (tensor.type != DType::kFloat32 || tensor.size() > kMostElements) return {};
  Tracer tracer(model, graph, options);
  const std::span<const float> labels = tracer.Labels(output, 0).As<float>();
  OutputParts parts;
  std::vector<int32_t> part_of_source(tracer.sources().size(), -1);
  for (const float label : labels) {
    if (!(label >= 1 && label <= static_cast<float>(part_of_source.size()))) {
      parts.part_of.push_back(-1);
      continue;
    }
    const auto source = static_cast<size_t>(label) - 1;
    if (part_of_source[source] < 0) {
      part_of_source[source] = static_cast<int32_t>(parts.names.size());
      parts.names.push_back(tracer.sources()[source]);
    }
    parts.part_of.push_back(part_of_source[source]);
  }
  return parts.names.size() >= 2 && parts.names.size() <= kMostParts ? parts : OutputParts();
}

}  // namespace tflq
