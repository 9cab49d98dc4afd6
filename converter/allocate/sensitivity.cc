#include "converter/allocate/sensitivity.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "calibration/tensor_bytes.h"
#include "converter/core/roles.h"
#include "converter/core/weights.h"
#include "converter/gradients/rules.h"
#include "converter/plan/weight_sets.h"
#include "converter/targets/cost_model.h"
#include "graph/query.h"
#include "runtime/registry.h"
#include "verification/in_order.h"

namespace tflq {
namespace {

// With more, measuring takes fewer runs of the model.
constexpr size_t kMostTapes = 24;

using Values = Eigen::Map<const Eigen::ArrayXf>;

Values AsArray(std::span<const float> values) { return {values.data(), std::ssize(values)}; }

// Infinities are masks, which saturate as they should.
double RoundingNoise(std::span<const float> values, std::span<const float> gradient,
                     const Encoding& encoding) {
  if (encoding.is_float() || gradient.empty()) return 0;
  const EffectSums effects =
      RoundingEffects(values.data(), RangeOf(encoding), encoding.params.scale, gradient);
  const double noise = (effects.squares + effects.sum * effects.sum) / 2;
  return std::isfinite(noise) ? noise : 0;
}

// Dynamic-range kernels give each row of a dense layer's input, or each image, its own scale.
double DynamicNoise(const WeightedLayer& layer, const Tape& tape, const Gradient& gradient) {
  const bool by_rows =
      layer.layout == WeightLayout::kDense || layer.layout == WeightLayout::kMatrix;
  const std::span<const float> values = tape.Values(layer.input);
  const size_t width = by_rows ? layer.in_channels : values.size() / tape.ShapeOf(layer.input)[0];
  double noise = 0;
  for (size_t at = 0; at < gradient.size(); at += width) {
    const Values row = AsArray(values.subspan(at, width));
    const double step = WithZero({row.minCoeff(), row.maxCoeff()}).width() / 255;
    noise += step * step / 12 * AsArray(std::span(gradient).subspan(at, width)).square().sum();
  }
  return std::isfinite(noise) ? noise : 0;
}

// Of one sample, or of many.
struct GraphSums {
  std::vector<NodeSensitivity> nodes;

  void Merge(const GraphSums& other, double factor = 1) {
    nodes.resize(other.nodes.size());
    for (size_t n = 0; n < nodes.size(); ++n) {
      const NodeSensitivity& more = other.nodes[n];
      nodes[n].own += factor * more.own;
      nodes[n].dynamic_input += factor * more.dynamic_input;
      nodes[n].weights += factor * more.weights;
      nodes[n].inputs.resize(std::max(nodes[n].inputs.size(), more.inputs.size()));
      for (size_t i = 0; i < more.inputs.size(); ++i) nodes[n].inputs[i] += factor * more.inputs[i];
    }
  }
};

// For each layer, the mean of each channel of its input.
struct InputMeans {
  std::map<int32_t, Eigen::ArrayXf> of_node;

  void Merge(const InputMeans& other) {
    for (const auto& [node, mean] : other.of_node) of_node[node] += mean;
  }
};

// The sensitivities of one entry's subgraph.
class EntryProbe {
 public:
  EntryProbe(const Workbench& bench, const Model& model, const Plan& plan,
             const Evaluator& evaluator, Entry entry)
      : bench_(bench),
        model_(model),
        entry_(std::move(entry)),
        graph_(model_.subgraphs[entry_.subgraph]),
        plan_(plan[entry_.subgraph]),
        meanings_(evaluator.options().meanings.at(entry_.key)) {
    for (int32_t n = 0; n < graph_.nodes.size(); ++n) {
      const std::optional<WeightedLayer> layer =
          LayerOf(graph_, graph_.nodes[n], *FindOp(graph_.nodes[n], bench.run.runtime));
      if (!layer) continue;
      layers_.emplace(n, *layer);
      std::vector<double>& power = weight_power_[n] = std::vector<double>(layer->outputs);
      const std::span<const float> weights = layer->weights->data.As<float>();
      for (int64_t i = 0; i < weights.size(); ++i)
        power[i / layer->output_stride % layer->outputs] += weights[i] * weights[i];
      for (double& sum : power)
        sum *= static_cast<double>(layer->outputs) / static_cast<double>(weights.size());
    }
  }

  absl::StatusOr<GraphSums> Measure(const Comparison& measured, const Feed& probes) {
    std::vector<int32_t> outputs;
    for (const OutputComparison& output : measured.outputs) {
      const int32_t tensor =
          entry_.outputs[std::min(output.index, entry_.outputs.size() - 1)].tensor;
      if (output.entry != entry_.key || output.kind == OutputKind::kDetections ||
          output.parts.empty() || !IsFloat(graph_, tensor))
        continue;
      outputs.push_back(tensor);
      for (const PartComparison& part : output.parts)
        factors_[output.index].push_back(FactorOf(part));
    }
    if (outputs.empty()) return Unsupported("no output has a loss");
    TFLQ_ASSIGN_OR_RETURN(
        const BackwardPass pass,
        BackwardPass::Create(model_, entry_.subgraph, outputs, bench_.run.runtime));
    TFLQ_ASSIGN_OR_RETURN(const TensorBytes sizes, TensorBytesOn(model_, {&probes, 1}, bench_.run));
    // Gradients and a rule's own arrays take about as much again as the tape.
    const int64_t most_bytes = bench_.run.job.memory_budget / 4;
    const Tape::Ranges ranges = Tape::Split(graph_, sizes[entry_.subgraph], most_bytes);
    const std::vector<int32_t>& bounds = ranges.ends;
    if (bounds.size() > kMostTapes + 1 || (bounds.size() > 2 && CarriesState(model_, bench_.run)))
      return Unsupported("the values of a run do not fit the memory budget");

    TFLQ_ASSIGN_OR_RETURN(const auto program, Program::Create(model_, bench_.run.runtime));
    std::vector<Tape> tapes(std::max(bench_.run.job.threads, 1), Tape(graph_));
    // Runs the model for each range of nodes, from the last to the first.
    const auto for_each_tape = [&](const SampleStep& step, const auto& body) -> absl::Status {
      Tape& tape = tapes[step.worker];
      step.sessions[0]->SetObserver(&tape);
      for (size_t i = 1; i < bounds.size(); ++i) {
        tape.Restrict(bounds[i], bounds[i - 1]);
        TFLQ_RETURN_IF_ERROR(step.Run(0));
        TFLQ_RETURN_IF_ERROR(body(tape));
      }
      return absl::OkStatus();
    };
    const auto for_each_probe = [&](const SampleBody& body) {
      return ForEachSample({&program, 1}, {&probes, 1}, bench_.run, "finding sensitive operators",
                           body, ranges.bytes);
    };
    const auto count = static_cast<float>(probes.samples->size());
    TFLQ_RETURN_IF_ERROR(for_each_probe([&](const SampleStep& step) {
      InputMeans means;
      TFLQ_RETURN_IF_ERROR(for_each_tape(step, [&](const Tape& tape) {
        for (const auto& [n, layer] : layers_) {
          if (tape.Covers(n)) means.of_node[n] = RowsOf(layer, tape).rowwise().mean() / count;
        }
        return absl::OkStatus();
      }));
      means_.Add(step.index, std::move(means));
      return absl::OkStatus();
    }));
    InOrder<GraphSums> sums;
    TFLQ_RETURN_IF_ERROR(for_each_probe([&](const SampleStep& step) {
      GraphSums own = {std::vector<NodeSensitivity>(graph_.nodes.size())};
      std::vector<Gradient> gradients;
      TFLQ_RETURN_IF_ERROR(for_each_tape(step, [&](const Tape& tape) {
        if (gradients.empty()) gradients = Seeds(step);
        return pass.Run(tape, gradients, [&](int32_t n, auto of_outputs, auto of_inputs) {
          own.nodes[n] = OfNode(n, tape, of_outputs, of_inputs);
        });
      }));
      sums.Add(step.index, std::move(own));
      return absl::OkStatus();
    }));
    GraphSums mean;
    mean.Merge(sums.total(), 1 / count);
    return mean;
  }

 private:
  // What turns the root of a sample's noise into that of the part's loss.
  static float FactorOf(const PartComparison& part) {
    const auto samples = static_cast<double>(part.noise_by_sample.size());
    if (!(part.yardstick > 0)) return 0;
    const bool measurable = part.noise() > 0 && part.error.broken == 0;
    return static_cast<float>(
        std::sqrt(samples * (measurable ? std::pow(10.0, -part.quality_db / 10) / part.noise()
                                        : 1 / part.yardstick)));
  }

  // A column for each position.
  static Eigen::Map<const Eigen::ArrayXXf> RowsOf(const WeightedLayer& layer, const Tape& tape) {
    const std::span<const float> values = tape.Values(layer.input);
    return {values.data(), layer.in_channels, std::ssize(values) / layer.in_channels};
  }

  std::vector<Gradient> Seeds(const SampleStep& step) const {
    std::vector<Gradient> gradients(graph_.tensors.size());
    std::minstd_rand random(static_cast<uint32_t>(step.index) * 7919 + 1);
    for (const auto& [index, factors] : factors_) {
      const TensorView& output = step.Output(0, index);
      Gradient& seed = gradients[entry_.outputs[index].tensor] = Gradient(output.size());
      for (float& sign : seed) sign = (random() >> 16 & 1) != 0 ? 1 : -1;
      PullBack(meanings_[index], output, factors, seed);
    }
    return gradients;
  }

  // The planned encoding, unless that is coarser because the tensor shares it with others.
  Encoding OwnEncoding(int32_t tensor, const Encoding& planned) const {
    if (planned.is_float()) return planned;
    const Range range = bench_.ranges.For(planned.type, entry_.subgraph).tensors[tensor];
    if (range.empty() || !std::isfinite(range.width()) || graph_.tensors[tensor].trained)
      return planned;
    const Encoding own = EncodingFor(range, planned.type);
    return 2 * own.params.scale < planned.params.scale ? own : planned;
  }

  NodeSensitivity OfNode(int32_t n, const Tape& tape, std::span<const Gradient> outputs,
                         std::span<const Gradient> inputs) const {
    const Node& node = graph_.nodes[n];
    const OpDef& def = *FindOp(node, bench_.run.runtime);
    const NodePlan& plan = plan_.nodes[n];
    const ScaleRule rule =
        ScaleRuleOf(def, ActivationType(plan.choice.precision), bench_.run.runtime.rounding);
    const bool only_moves =
        rule == ScaleRule::kSame && (def.flow == Flow::kCopy || def.flow == Flow::kExtremum);
    const bool joins = rule == ScaleRule::kSame && DataOperands(graph_, node, def).size() > 1;
    const bool looks_up = only_moves && std::ranges::all_of(inputs, &Gradient::empty);
    NodeSensitivity result = {.inputs = std::vector<double>(inputs.size())};
    for (size_t i = 0; i < outputs.size() && (!only_moves || looks_up); ++i) {
      const Encoding encoding = rule == ScaleRule::kFree
                                    ? OwnEncoding(node.outputs[i], plan.outputs[i])
                                    : plan.outputs[i];
      result.own += RoundingNoise(tape.Values(node.outputs[i]), outputs[i], encoding);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].empty()) continue;
      const int32_t t = node.inputs[i];
      const bool constant = graph_.tensors[t].is_constant();
      const Encoding own = constant ? plan.inputs[i] : OwnEncoding(t, plan.inputs[i]);
      const double noise = RoundingNoise(tape.Values(t), inputs[i], own);
      (constant ? result.own : result.inputs[i]) += noise;
      // The node that forces one scale on unlike tensors is the one to widen.
      if (joins && own != plan.inputs[i])
        result.own +=
            std::max(RoundingNoise(tape.Values(t), inputs[i], plan.inputs[i]) - noise, 0.0);
    }
    if (const auto found = layers_.find(n); found != layers_.end()) {
      const WeightedLayer& layer = found->second;
      result.dynamic_input = DynamicNoise(layer, tape, inputs[layer.input_operand]);
      const float corrected = layer.bias != nullptr ? 1 : 0;
      const Eigen::ArrayXXf centred =
          RowsOf(layer, tape).colwise() - corrected * means_.total().of_node.at(n);
      const std::vector<double> energy = WeightGradientEnergy(
          node, layer, tape, {centred.data(), static_cast<size_t>(centred.size())}, outputs[0]);
      result.weights =
          std::inner_product(energy.begin(), energy.end(), weight_power_.at(n).begin(), 0.0);
    } else if (looks_up) {
      result.weights = AsArray(outputs[0]).square().sum() *
                       AsArray(tape.Values(node.outputs[0])).square().mean();
    }
    if (!std::isfinite(result.weights)) result.weights = 0;
    return result;
  }

  const Workbench& bench_;
  const Model& model_;
  Entry entry_;
  const Subgraph& graph_;
  const GraphPlan& plan_;
  const std::vector<OutputMeaning>& meanings_;

  std::map<int32_t, WeightedLayer> layers_;
  // For each layer and output channel, the mean square of its weights.
  std::map<int32_t, std::vector<double>> weight_power_;
  // For each output that has a loss, and each of its parts.
  std::map<size_t, std::vector<float>> factors_;
  InOrder<InputMeans> means_;
};

}  // namespace

absl::StatusOr<Sensitivities> SensitivitiesByGradient(const Workbench& bench, const Plan& plan,
                                                      const Validator& validator,
                                                      const Comparison& measured,
                                                      std::span<const Feed> probes) {
  if (measured.samples == 0) return Unsupported("the quantized model does not run");
  // About what 4 bits do to weights.
  constexpr double kFourBitError = 0.01;
  // The plan's scales are for the equalized model, which the validator's is not.
  const Model model = validator.Exposed(bench.model);
  double explained = 0;
  Sensitivities table;
  for (const GraphPlan& graph : plan) table.emplace_back(graph.nodes.size());
  for (const Feed& feed : probes) {
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feed.signature));
    TFLQ_ASSIGN_OR_RETURN(
        GraphSums sums,
        EntryProbe(bench, model, plan, validator.evaluator(), entry).Measure(measured, feed));
    for (const NodeSensitivity& node : sums.nodes)
      explained += node.own + node.dynamic_input + node.weights * kFourBitError +
                   std::reduce(node.inputs.begin(), node.inputs.end());
    table[entry.subgraph] = std::move(sums.nodes);
  }
  // The harm may lie where the slopes are flat, or beyond the range of a float.
  if (!(explained > std::pow(10.0, -WorstQuality(measured).db / 10) / 100))
    return Unsupported("the gradients do not explain the loss");
  return table;
}

int64_t AffordableProbes(const Workbench& bench) {
  // One random direction for each sample gives each sensitivity to about 1 dB from 32 samples. A
  // model that can afford only two has so many positions that each sample averages over them.
  constexpr double kNanoseconds = 0.3e9;
  return static_cast<int64_t>(std::clamp(
      kNanoseconds / (1 + Nanoseconds(LiteRtCosts(), bench.model, bench.run.runtime)), 2.0, 32.0));
}

double RelativeWeightError(const Tensor& weights, const WeightRule& rule, const Choice& choice) {
  const std::span<const float> values = weights.data.As<float>();
  const WeightGrouping grouping = GroupingOf(weights, rule, choice);
  const double power = std::max<double>(AsArray(values).square().sum(), 1e-30);
  if (choice.weight_bits < 8) return SearchedError(values, grouping) / power;
  const std::vector<float> scales = MinMaxScales(values, grouping);
  return AsArray(scales).square().mean() / 12 * static_cast<double>(values.size()) / power;
}

}  // namespace tflq
