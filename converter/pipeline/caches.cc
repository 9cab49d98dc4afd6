#include "converter/pipeline/caches.h"

#include <algorithm>

#include "converter/core/roles.h"
#include "converter/plan/precisions.h"
#include "converter/plan/weight_sets.h"
#include "runtime/decoder.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

std::string EndName(const Model& model, const DecoderStage& stage, int32_t tensor, bool is_output) {
  const Signature& signature = *std::ranges::find(model.signatures, stage.key, &Signature::key);
  return std::ranges::find(is_output ? signature.outputs : signature.inputs, tensor,
                           &NamedTensor::tensor)
      ->name;
}

// For each tensor, whether it is one of `sources` or is computed from one.
std::vector<bool> Descendants(const Subgraph& graph, const std::vector<int32_t>& sources) {
  std::vector<bool> marked(graph.tensors.size());
  for (const int32_t t : sources) marked[t] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](int32_t t) { return t != kNoTensor && marked[t]; }))
      continue;
    for (const int32_t output : node.outputs) marked[output] = true;
  }
  return marked;
}

// The names of a decoder's ends, by what they hold.
struct DecoderEnds {
  std::map<std::string, std::set<std::string>> states, encoded;
  std::set<std::string> floats;

  void Add(const Model& model, const Decoder& decoder, const DecoderCall& call) {
    for (const DecoderState& state : call.states)
      states[state.name].insert(EndName(model, call.stages[state.stage], state.output, true));
    for (size_t s = 0; s < call.stages.size(); ++s) {
      for (const DecoderInput& input : call.stages[s].inputs) {
        if (input.supply == Supply::kRaw) continue;
        std::set<std::string> names = {EndName(model, call.stages[s], input.tensor, false)};
        std::set<std::string>* kind = &floats;
        if (input.supply == Supply::kState) kind = &states[call.states[input.source].name];
        if (input.supply == Supply::kHandedOn) {
          const DecoderStage& giver = call.stages[input.source];
          const std::string given = EndName(model, giver, input.output, true);
          names.insert(given);
          if (decoder.encoder && giver.key == decoder.encoder->key) kind = &encoded[given];
          if (input.source == call.main) kind = &StateOfSlice(model, call, s, input.tensor);
        }
        kind->insert(names.begin(), names.end());
      }
    }
  }

  std::set<std::string>& StateOfSlice(const Model& model, const DecoderCall& call, size_t stage,
                                      int32_t slice) {
    const std::vector<bool> fed =
        Descendants(model.subgraphs[call.stages[stage].subgraph], {slice});
    for (const DecoderState& state : call.states) {
      if (state.stage == stage && fed[state.output]) return states[state.name];
    }
    return floats;
  }
};

void KeepPositionsInFloat(const Model& model, const DecoderCall& call, Request& request) {
  // For each stage and tensor, whether it depends on the text.
  std::vector<std::vector<bool>> varies;
  for (const DecoderStage& stage : call.stages) {
    const Subgraph& graph = model.subgraphs[stage.subgraph];
    std::vector<int32_t> sources;
    for (const auto& [supply, tensor, source, output] : stage.inputs) {
      if (supply == Supply::kTokens || supply == Supply::kState || supply == Supply::kRaw ||
          (supply == Supply::kHandedOn && varies[source][output])) {
        sources.push_back(tensor);
      }
    }
    // A table's range holds for all its rows.
    for (const Node& node : graph.nodes) {
      if (TableOf(graph, node) != nullptr) sources.push_back(node.outputs[0]);
    }
    const std::vector<bool>& own = varies.emplace_back(Descendants(graph, sources));
    for (const Node& node : graph.nodes) {
      const auto is_fixed = [&](int32_t t) { return !own[t] && IsFloat(graph, t); };
      if (IsInteger(request.Of(node).precision) && std::ranges::any_of(node.outputs, is_fixed))
        request.Set(node.origin,
                    InFloat("it follows from the positions, of which calibration sees few"));
    }
  }
}

void KeepCachesInIntegers(const Model& model, const DecoderCall& call, const Choice& choice,
                          const RuntimeOptions& runtime, Request& request) {
  for (const DecoderStage& stage : call.stages) {
    const Subgraph& graph = model.subgraphs[stage.subgraph];
    std::set<int32_t> cached;
    for (const DecoderInput& input : stage.inputs) {
      if (input.supply == Supply::kState && call.states[input.source].axis)
        cached.insert(input.tensor);
    }
    for (const Node& node : graph.nodes) {
      const Flow flow = FindOp(node, runtime)->flow;
      if ((flow != Flow::kCopy && flow != Flow::kDotProduct) ||
          std::ranges::none_of(node.inputs, [&](int32_t t) { return cached.contains(t); })) {
        continue;
      }
      if (flow == Flow::kCopy) cached.insert(node.outputs.begin(), node.outputs.end());
      request.Set(node.origin, choice);
    }
  }
}

}  // namespace

absl::Status PlanCaches(PipelineState& state) {
  const Model& model = state.bench.model;
  PlanOptions& plan = state.bench.plan_options;
  std::optional<DType> type = state.options.cache_type;
  const absl::StatusOr<Decoder> decoder = FindDecoder(model);
  if (type && !decoder.ok()) return Annotate(decoder.status(), TFLQ_OPTION(cache_type));
  if (!decoder.ok()) return absl::OkStatus();
  if (!type && state.calibrates && state.target.integer_caches)
    type = state.options.mode == Mode::kInt16x8 ? DType::kInt16 : DType::kInt8;
  if (!state.calibrates && !state.options.has_integer_caches()) return absl::OkStatus();
  DecoderEnds ends;
  for (const DecoderCall* call : decoder->Calls()) {
    ends.Add(model, *decoder, *call);
    if (!plan.integer_only) KeepPositionsInFloat(model, *call, *state.request);
  }
  for (const DecoderState& each : decoder->decode.states) {
    for (const std::string& name : plan.shared_ends.emplace_back(ends.states[each.name])) {
      if (each.axis || state.calibrates) plan.end_types[name] = type.value_or(plan.input_type);
    }
  }
  for (const auto& [output, names] : ends.encoded) plan.shared_ends.push_back(names);
  for (const std::string& name : ends.floats) {
    if (!state.target.integer_only) plan.end_types[name] = DType::kFloat32;
  }
  return absl::OkStatus();
}

absl::Status QuantizeAttention(PipelineState& state) {
  if (!state.options.has_integer_caches() || state.calibrates) return absl::OkStatus();
  const Model& model = state.bench.model;
  TFLQ_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(model));
  const bool wide = state.options.cache_type == DType::kInt16;
  for (const DecoderCall* call : decoder.Calls()) {
    KeepCachesInIntegers(model, *call, {.precision = wide ? Precision::kInt16 : Precision::kInt8},
                         state.bench.run.runtime, *state.request);
  }
  state.calibrates = true;
  return absl::OkStatus();
}

}  // namespace tflq
