#include "verification/output_kind.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/query.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"
#include "verification/classifier.h"
#include "verification/model_pair.h"
#include "verification/parts.h"
#include "verification/spread.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// In the order of the enumeration.
constexpr std::string_view kKindNames[] = {"values",      "class-scores", "token-scores", "logits",
                                           "coordinates", "regression",   "waveform",     "indices",
                                           "ranked-list", "sparse-mask",  "detections"};

constexpr int64_t kProbedSamples = 16;
// Values are kept to learn an output's kind only up to this many.
constexpr size_t kMostProbedValues = 1 << 22;
// A longer row holds like things, such as an embedding or landmarks, some of which are near zero.
constexpr int64_t kMostColumns = 16;
// Under one scale, a column that is this many times smaller than another loses 3 of its 8 bits.
constexpr double kUnlikeColumns = 8;
// Scores and masks are sparse if less than this share of them is on.
constexpr double kSparseShare = 0.1;
// A sigmoid of this logit is 0.0003, which is under any threshold in use.
constexpr float kDecidedLogit = 8;
// The shortest output that counts as a sound, a mask or a detector's list.
constexpr int64_t kLeastWaveform = 1024;
constexpr int64_t kLeastMask = 64;

// The node that made a tensor's values, before any copies.
const Node* MakerOf(const Subgraph& graph, const UseIndex& uses, int32_t tensor,
                    const RuntimeOptions& runtime) {
  while (uses.producer[tensor] >= 0) {
    const Node& node = graph.nodes[uses.producer[tensor]];
    const OpDef* def = FindOp(node, runtime);
    if (def == nullptr || (def->flow != Flow::kCopy && node.code != OpCode::kCast)) return &node;
    const auto computed = std::ranges::find_if(
        node.inputs, [&](int32_t t) { return t != kNoTensor && !graph.tensors[t].is_constant(); });
    if (computed == node.inputs.end()) return &node;
    tensor = *computed;
  }
  return nullptr;
}

bool FollowsSelection(const Subgraph& graph, int32_t output, const RuntimeOptions& runtime) {
  std::vector<bool> follows(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const OpDef* def = FindOp(node, runtime);
    const auto is_selected = [&](int32_t t) { return t != kNoTensor && follows[t]; };
    if (!(def != nullptr && def->selects) && std::ranges::none_of(node.inputs, is_selected))
      continue;
    for (const int32_t t : node.outputs) follows[t] = true;
  }
  return follows[output];
}

// A soft argmax sums the positions of a grid, weighted by a softmax. Returns the distance between
// those positions, or 0 for any other node.
float CellOfExpectation(const Subgraph& graph, const UseIndex& uses, const Node* node,
                        const RuntimeOptions& runtime) {
  if (node != nullptr && node->code == OpCode::kSum)
    node = MakerOf(graph, uses, node->inputs[0], runtime);
  if (node == nullptr || node->inputs.size() < 2 || node->inputs[1] == kNoTensor ||
      (node->code != OpCode::kMul && node->code != OpCode::kFullyConnected &&
       node->code != OpCode::kBatchMatmul))
    return 0;
  const bool swapped = graph.tensors[node->inputs[0]].is_constant();
  const Tensor& grid = graph.tensors[node->inputs[swapped ? 0 : 1]];
  const Node* weights = MakerOf(graph, uses, node->inputs[swapped ? 1 : 0], runtime);
  if (grid.type != DType::kFloat32 || weights == nullptr || weights->code != OpCode::kSoftmax)
    return 0;
  const std::set<float> positions(grid.data.As<float>().begin(), grid.data.As<float>().end());
  if (positions.size() < 4) return 0;
  const float cell =
      (*positions.rbegin() - *positions.begin()) / static_cast<float>(positions.size() - 1);
  float next = *positions.begin();
  const auto is_next = [&](float at) {
    return std::abs(at - std::exchange(next, at + cell)) < cell / 8;
  };
  return std::ranges::all_of(positions, is_next) ? cell : 0;
}

void MakeColumns(int32_t columns, OutputMeaning& meaning) {
  meaning.kind = OutputKind::kRegression;
  meaning.parts.clear();
  meaning.part_of.clear();
  meaning.shape = {1, columns};
  for (int32_t c = 0; c < columns; ++c) {
    meaning.parts.push_back({Cat("column ", c)});
    meaning.part_of.push_back(c);
  }
}

// Of n like columns, the one whose mean is nearest to zero is about n times smaller than the others
// by chance. It still varies as much as they do, which one in another unit would not.
bool HasUnlikeColumns(std::span<const float> values, int64_t columns) {
  const double rows = static_cast<double>(values.size()) / static_cast<double>(columns);
  std::vector<double> power(columns), mean(columns), variance;
  for (size_t i = 0; i < values.size(); ++i) {
    power[i % columns] += double{values[i]} * values[i] / rows;
    mean[i % columns] += values[i] / rows;
  }
  for (int64_t c = 0; c < columns; ++c) {
    if (power[c] > 0) variance.push_back(power[c] - mean[c] * mean[c]);
  }
  std::erase(power, 0.0);
  const auto differ = [](const std::vector<double>& squares, double ratio) {
    return !squares.empty() &&
           std::ranges::max(squares) >= ratio * ratio * std::ranges::min(squares);
  };
  return differ(power, kUnlikeColumns *
                           (differ(variance, kUnlikeColumns) ? 1 : static_cast<double>(columns)));
}

// A sound swings about zero, and neighbouring samples of it are alike.
bool SoundsLikeWave(std::span<const float> values) {
  double sum = 0, power = 0, lagged = 0;
  for (size_t i = 1; i < values.size(); ++i) {
    sum += values[i];
    power += double{values[i]} * values[i];
    lagged += double{values[i]} * values[i - 1];
  }
  return lagged > power / 2 && sum * sum < power * static_cast<double>(values.size()) / 16;
}

bool FewAreAbove(std::span<const float> values, float threshold) {
  const auto above = std::ranges::count_if(values, [&](float value) { return value > threshold; });
  return static_cast<double>(above) < kSparseShare * static_cast<double>(values.size());
}

// Whether another output has four or more values for each of this one's rows, as boxes do.
bool HasBoxesBeside(const Subgraph& graph, int32_t output) {
  const Shape& own = graph.tensors[output].shape;
  return own.size() >= 2 && NumElements(own) / std::max(own.back(), 1) >= kLeastMask &&
         std::ranges::any_of(graph.outputs, [&](int32_t t) {
           const Shape& other = graph.tensors[t].shape;
           return t != output && other.size() == own.size() && other.back() >= 4 &&
                  other.back() > own.back() &&
                  std::equal(own.begin(), own.end() - 1, other.begin());
         });
}

void RefineDiscrete(std::span<const float> values, OutputMeaning& meaning) {
  // Where one value is the majority, it is also the median.
  std::vector<float> sorted(values.begin(), values.end());
  std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
  meaning.background = sorted[sorted.size() / 2];
  const auto others =
      static_cast<double>(std::ssize(values) - std::ranges::count(values, meaning.background));
  if (others < kSparseShare * static_cast<double>(values.size()))
    meaning.kind = OutputKind::kSparseMask;
}

// A detector's scores are nearly all close to zero, so their power says little of what they decide.
void MarkSparseProbabilities(std::span<const float> values, OutputMeaning& meaning) {
  std::vector<std::vector<float>> of_part(meaning.parts.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const int32_t part = meaning.part_of.empty() ? 0 : meaning.part_of[i % meaning.part_of.size()];
    if (part >= 0) of_part[part].push_back(values[i]);
  }
  for (size_t p = 0; p < of_part.size(); ++p) {
    const auto is_probability = [](float value) { return value >= 0 && value <= 1; };
    if (std::ranges::all_of(of_part[p], is_probability) && FewAreAbove(of_part[p], 0.1f))
      meaning.parts[p].scale = ErrorScale::kProbability;
  }
}

void MakeLogits(OutputMeaning& meaning) {
  meaning = {OutputKind::kLogits, {{.scale = ErrorScale::kLogit}}};
  meaning.significant = {-kDecidedLogit, kDecidedLogit};
}

void RefineByValues(const Subgraph& graph, int32_t output, std::span<const float> values,
                    OutputMeaning& meaning) {
  const Tensor& tensor = graph.tensors[output];
  if (values.empty()) return;
  if (meaning.kind == OutputKind::kIndices) return RefineDiscrete(values, meaning);
  const int32_t width = tensor.shape.empty() ? 1 : tensor.shape.back();
  const bool has_boxes = HasBoxesBeside(graph, output);
  const bool has_sigmoid = std::ranges::count(graph.nodes, OpCode::kLogistic, &Node::code) > 0;
  // A tail this long leaves the logits that decide less than a quarter of the levels.
  const bool long_tail = std::ranges::min(values) < -4 * kDecidedLogit && FewAreAbove(values, 0);
  if (long_tail && (has_boxes || (width == 1 && std::ranges::max(values) > -kDecidedLogit &&
                                  KindOfScores(graph, output) == ScoreKind::kLogits))) {
    MakeLogits(meaning);
  } else if (has_sigmoid && tensor.size() >= kLeastMask &&
             (graph.outputs.size() > 1 || meaning.parts.size() > 1)) {
    MarkSparseProbabilities(values, meaning);
  } else if (meaning.parts.size() > 1) {
    return;
  } else if (width > 1 && width <= kMostColumns && ScoresPerRow(tensor) > 0 &&
             KindOfScores(graph, output) == ScoreKind::kLogits && HasUnlikeColumns(values, width)) {
    MakeColumns(width, meaning);
  } else if (std::ranges::count(tensor.shape, tensor.size()) > 0 &&
             tensor.size() >= kLeastWaveform && SoundsLikeWave(values)) {
    meaning.kind = OutputKind::kWaveform;
  }
}

// Whether RefineByValues could change anything, so that running the model is worth its time.
bool DependsOnValues(const Subgraph& graph, int32_t output, const OutputMeaning& meaning) {
  const Tensor& tensor = graph.tensors[output];
  if (meaning.kind == OutputKind::kIndices) return tensor.size() >= kLeastMask;
  if (meaning.kind != OutputKind::kValues && meaning.kind != OutputKind::kClassScores) return false;
  const bool narrow = tensor.shape.empty() || tensor.shape.back() <= kMostColumns;
  if (meaning.kind == OutputKind::kClassScores &&
      KindOfScores(graph, output) == ScoreKind::kProbabilities)
    return false;
  return narrow || meaning.parts.size() > 1 || graph.outputs.size() > 1 ||
         (tensor.size() >= kLeastWaveform && ScoresPerRow(tensor) > 0);
}

absl::Status SetStatedKind(const Tensor& tensor, OutputKind kind, OutputMeaning& meaning) {
  const bool discrete = kind == OutputKind::kIndices || kind == OutputKind::kRankedList ||
                        kind == OutputKind::kSparseMask;
  if (kind != OutputKind::kDetections && discrete != IsDiscrete(tensor))
    return Misuse("it has the type ", TypeName(tensor.type), ", so it cannot be ", KindName(kind));
  const int32_t width = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (kind == meaning.kind) return absl::OkStatus();
  meaning = {.kind = kind, .judges_variation = meaning.judges_variation};
  if (kind == OutputKind::kClassScores || kind == OutputKind::kRankedList) meaning.row = width;
  if (kind == OutputKind::kTokenScores) meaning.parts[0].scale = ErrorScale::kCentred;
  if (kind == OutputKind::kCoordinates) meaning.parts[0] = {.scale = ErrorScale::kCell, .cell = 1};
  if (kind == OutputKind::kLogits) MakeLogits(meaning);
  if (kind == OutputKind::kRegression && width > 1) MakeColumns(width, meaning);
  return absl::OkStatus();
}

absl::Status RefineOnSamples(const Model& model, std::span<const Feed> feeds,
                             const RunSettings& settings, OutputMeanings& meanings) {
  std::shared_ptr<const Program> program;
  std::set<std::string> probed;
  for (const Feed& feed : SomeSamples(feeds, kProbedSamples, CarriesState(model, settings))) {
    const absl::StatusOr<Entry> entry = FindEntry(model, feed.signature);
    if (!entry.ok() || !probed.insert(entry->key).second) continue;
    const Subgraph& graph = model.subgraphs[entry->subgraph];
    std::vector<OutputMeaning>& own = meanings[entry->key];
    // For each output that depends on them, for each sample.
    std::map<size_t, std::vector<std::vector<float>>> values;
    for (size_t i = 0; i < own.size(); ++i) {
      if (DependsOnValues(graph, entry->outputs[i].tensor, own[i]))
        values[i].resize(feed.samples->size());
    }
    if (values.empty()) continue;
    if (!program) {
      TFLQ_ASSIGN_OR_RETURN(program, Program::Create(model, settings.runtime));
    }
    TFLQ_RETURN_IF_ERROR(
        ForEachSample({&program, 1}, {&feed, 1}, settings, "", [&](const SampleStep& step) {
          TFLQ_RETURN_IF_ERROR(step.Run(0));
          for (auto& [i, samples] : values) {
            const TensorView& view = step.Output(0, i);
            const bool fits = step.index * view.size() < kMostProbedValues;
            if (fits && (own[i].parts.size() == 1 || own[i].HasPartsAt(view.shape)))
              ToReal(view, samples[step.index]);
          }
          return absl::OkStatus();
        }));
    for (const auto& [i, samples] : values) {
      std::vector<float> all;
      for (const std::vector<float>& sample : samples)
        all.insert(all.end(), sample.begin(), sample.end());
      RefineByValues(graph, entry->outputs[i].tensor, all, own[i]);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view KindName(OutputKind kind) { return kKindNames[static_cast<size_t>(kind)]; }

absl::StatusOr<OutputKind> ParseOutputKind(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found != std::end(kKindNames)) return static_cast<OutputKind>(found - std::begin(kKindNames));
  std::string known;
  for (const std::string_view kind : kKindNames) known += Cat(known.empty() ? "" : ", ", kind);
  return Misuse("there is no kind '", name, "'; there are ", known);
}

bool OutputMeaning::HasPartsAt(const Shape& actual) const {
  if (part_of.empty() || shape.empty() || NumElements(actual) % std::ssize(part_of) != 0)
    return false;
  return actual.size() + 1 >= shape.size() &&
         std::equal(shape.rbegin(), shape.rend() - 1, actual.rbegin());
}

bool IsDiscrete(const Tensor& tensor) {
  const bool integer = BoundsOf(tensor.type).hi > 0 && TypeBits(tensor.type) >= 8;
  return !HoldsReals(tensor) && (integer || tensor.type == DType::kBool);
}

bool ScoresTokens(const Subgraph& graph, int32_t output) {
  const Tensor& scores = graph.tensors[output];
  return scores.type == DType::kFloat32 && !scores.shape.empty() &&
         std::ranges::any_of(graph.nodes, [&](const Node& node) {
           if (node.code != OpCode::kGather && node.code != OpCode::kEmbeddingLookup &&
               node.code != OpCode::kGatherNd)
             return false;
           const int32_t table = node.input(node.code == OpCode::kEmbeddingLookup ? 1 : 0);
           if (table == kNoTensor) return false;
           const Shape& shape = graph.tensors[table].shape;
           return shape.size() == 2 && shape[0] == scores.shape.back() && shape[0] > shape[1];
         });
}

OutputMeaning MeaningInGraph(const Model& model, int32_t subgraph, int32_t output,
                             const RuntimeOptions& runtime) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const Tensor& tensor = graph.tensors[output];
  if (std::ranges::any_of(graph.nodes, IsSequenceOperator))
    return {OutputKind::kTokenScores, {{.scale = ErrorScale::kCentred}}};
  const UseIndex uses(graph);
  const Node* maker = MakerOf(graph, uses, output, runtime);
  const bool selected = FollowsSelection(graph, output, runtime);
  if (IsDiscrete(tensor)) {
    const int64_t row = tensor.shape.empty() ? 1 : tensor.shape.back();
    const bool ranked = maker != nullptr && (maker->code == OpCode::kTopkV2 || selected) && row > 1;
    return {.kind = ranked ? OutputKind::kRankedList : OutputKind::kIndices,
            .row = ranked ? row : 0};
  }
  if (selected) return {OutputKind::kDetections};
  OutputMeaning meaning = {.judges_variation = JudgesVariation(graph, output)};
  if (IsClassifier(graph, output)) {
    meaning.kind = OutputKind::kClassScores;
    meaning.row = ScoresPerRow(tensor);
  }
  if (ScoresTokens(graph, output) && KindOfScores(graph, output) != ScoreKind::kProbabilities) {
    meaning.kind = OutputKind::kTokenScores;
    meaning.parts[0].scale = ErrorScale::kCentred;
  } else if (const float cell = CellOfExpectation(graph, uses, maker, runtime); cell > 0) {
    meaning = {OutputKind::kCoordinates, {{.scale = ErrorScale::kCell, .cell = cell}}};
  } else if (OutputParts parts =
                 HoldsReals(tensor) ? FindParts(model, subgraph, output, runtime) : OutputParts();
             parts.names.size() > 1) {
    meaning.parts.clear();
    for (std::string& name : parts.names) meaning.parts.push_back({std::move(name)});
    meaning.part_of = std::move(parts.part_of);
    meaning.shape = tensor.shape;
  }
  return meaning;
}

absl::StatusOr<OutputMeanings> FindOutputMeanings(const Model& model, std::span<const Feed> feeds,
                                                  const RunSettings& settings,
                                                  const std::map<std::string, OutputKind>& stated) {
  OutputMeanings meanings;
  for (const Entry& entry : Entries(model)) {
    for (const NamedTensor& output : entry.outputs)
      meanings[entry.key].push_back(
          MeaningInGraph(model, entry.subgraph, output.tensor, settings.runtime));
  }
  // A model or a sample that cannot be run is reported by the pass that needs it.
  const absl::Status refined = RefineOnSamples(model, feeds, settings, meanings);
  if (absl::IsCancelled(refined)) return refined;
  for (const auto& [name, kind] : stated) {
    std::string others;
    bool found = false;
    for (const Entry& entry : Entries(model)) {
      for (size_t i = 0; i < entry.outputs.size(); ++i) {
        others += Cat(others.empty() ? "" : ", ", Quoted(entry.outputs[i].name));
        if (entry.outputs[i].name != name) continue;
        found = true;
        const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[entry.outputs[i].tensor];
        TFLQ_RETURN_IF_ERROR(Annotate(SetStatedKind(tensor, kind, meanings[entry.key][i]),
                                      Cat("output ", Quoted(name))));
      }
    }
    if (!found) return Misuse("the model has no output ", Quoted(name), "; it has ", others);
  }
  return meanings;
}

}  // namespace tflq
