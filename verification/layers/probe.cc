#include "verification/layers/probe.h"

#include <algorithm>

#include "kernels/quantize.h"

namespace tflq {
namespace {

// How many operators without a counterpart may run along with the one that is measured.
constexpr int kMostDepth = 3;

class Recorder : public Observer {
 public:
  Recorder(Trace& trace, const std::set<TensorKey>& only, size_t most_turns)
      : trace_(trace), only_(only), most_turns_(most_turns) {}

  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    if (!only_.contains({subgraph, tensor})) return;
    std::vector<Array>& turns = trace_[{subgraph, tensor}];
    if (turns.size() < most_turns_) turns.push_back(ToArray(view));
  }

 private:
  Trace& trace_;
  const std::set<TensorKey>& only_;
  size_t most_turns_;
};

absl::Status Record(const SampleStep& step, size_t program, Recorder recorder) {
  step.sessions[program]->SetObserver(&recorder);
  absl::Status status = step.Run(program);
  step.sessions[program]->SetObserver(nullptr);
  return status;
}

std::span<const Array> ValuesOf(const Trace& trace, TensorKey tensor) {
  const auto found = trace.find(tensor);
  return found == trace.end() ? std::span<const Array>() : found->second;
}

void ReadReal(const Model& model, TensorKey tensor, const Array& array,
              std::vector<float>& values) {
  ToReal({&model.subgraphs[tensor.first].tensors[tensor.second], array.type, array.shape,
          const_cast<uint8_t*>(array.bytes.data())},
         values);
}

// False for a type that real values cannot be stored in.
bool Store(std::span<const float> values, const TensorView& view) {
  const auto [scale, zero_point] = view.affine();
  switch (view.type) {
    case DType::kFloat32:
      std::ranges::copy(values, view.As<float>());
      return true;
    case DType::kInt8:
      Quantize(values, scale, zero_point, view.As<int8_t>());
      return true;
    case DType::kUint8:
      Quantize(values, scale, zero_point, view.As<uint8_t>());
      return true;
    case DType::kInt16:
      Quantize(values, scale, zero_point, view.As<int16_t>());
      return true;
    default:
      return false;
  }
}

void AddWithCounterpart(const Correspondence& models, TensorKey tensor, TracedTensors& traced) {
  traced.candidate.insert(tensor);
  if (const TensorKey counterpart = models.Counterpart(tensor); counterpart.second != kNoTensor)
    traced.reference.insert(counterpart);
}

// Follows Probe::RunAlone, which goes on to an input's producer where the reference has no value.
void AddInputs(const Correspondence& models, int32_t subgraph, int32_t node, int depth,
               TracedTensors& traced) {
  const Subgraph& graph = models.pair.candidate().subgraphs[subgraph];
  const GraphMatch& match = models.matches[subgraph];
  for (const int32_t input : graph.nodes[node].inputs) {
    if (input == kNoTensor || graph.tensors[input].is_constant()) continue;
    AddWithCounterpart(models, {subgraph, input}, traced);
    const auto [reference, counterpart] = models.Counterpart({subgraph, input});
    const bool has_value =
        counterpart != kNoTensor && HoldsReals(graph.tensors[input]) &&
        models.pair.reference().subgraphs[reference].tensors[counterpart].size() ==
            graph.tensors[input].size();
    if (!has_value && match.is_activation[input] && match.producer[input] >= 0 &&
        depth < kMostDepth)
      AddInputs(models, subgraph, match.producer[input], depth + 1, traced);
  }
}

}  // namespace

TracedTensors TensorsToTrace(const Correspondence& models, TensorKey tensor, int32_t node) {
  TracedTensors traced;
  AddWithCounterpart(models, tensor, traced);
  AddInputs(models, tensor.first, node, /*depth=*/0, traced);
  return traced;
}

absl::StatusOr<Traces> RecordTraces(const SampleStep& step, const TracedTensors& wanted) {
  Traces traces;
  TFLQ_RETURN_IF_ERROR(
      Record(step, kReference, {traces.reference, wanted.reference, wanted.turns}));
  TFLQ_RETURN_IF_ERROR(
      Record(step, kCandidate, {traces.candidate, wanted.candidate, wanted.turns}));
  return traces;
}

Probe::Probe(const Correspondence& models)
    : models_(models), program_(*models.pair.programs[kCandidate]) {
  for (const Subgraph& graph : program_.model().subgraphs) slots_.push_back(MakeSlots(graph));
}

size_t Probe::Turns(const Traces& traces, TensorKey tensor) const {
  return std::min(ValuesOf(traces.candidate, tensor).size(),
                  ValuesOf(traces.reference, models_.Counterpart(tensor)).size());
}

bool Probe::ReadWanted(const Traces& traces, TensorKey tensor, size_t turn,
                       std::vector<float>& values) {
  const TensorKey counterpart = models_.Counterpart(tensor);
  const std::span<const Array> turns = ValuesOf(traces.reference, counterpart);
  if (turn >= turns.size()) return false;
  ReadReal(models_.pair.reference(), counterpart, turns[turn], values);
  if (const auto map = models_.maps.find(counterpart); map != models_.maps.end()) {
    map->second.Apply(values);
  }
  return true;
}

bool Probe::FillInput(const Traces& traces, TensorKey tensor, size_t turn, int depth) {
  const std::span<const Array> turns = ValuesOf(traces.candidate, tensor);
  if (turn >= turns.size()) return false;
  const Array& own = turns[turn];
  Slot& slot = slots_[tensor.first][tensor.second];
  if (!slot.Resize(own.shape, program_.options().limits).ok()) return false;
  const bool has_counterpart =
      ReadWanted(traces, tensor, turn, input_) && input_.size() == slot.view.size();
  if (has_counterpart && Store(input_, slot.view)) return true;
  const GraphMatch& match = models_.matches[tensor.first];
  if (match.is_activation[tensor.second]) {
    // The candidate's own value cannot be used here, since it includes the error of all earlier
    // layers.
    const int32_t producer = match.producer[tensor.second];
    return producer >= 0 && depth < kMostDepth &&
           RunAlone(traces, tensor.first, producer, turn, depth + 1);
  }
  // Shapes, indices, and weights behind a DEQUANTIZE.
  if (own.bytes.size() != slot.view.bytes()) return false;
  std::ranges::copy(own.bytes, slot.view.As<uint8_t>());
  return true;
}

bool Probe::RunAlone(const Traces& traces, int32_t subgraph, int32_t index, size_t turn,
                     int depth) {
  const Subgraph& graph = program_.model().subgraphs[subgraph];
  const Node& node = graph.nodes[index];
  for (const int32_t input : node.inputs) {
    if (input == kNoTensor) continue;
    const Tensor& tensor = graph.tensors[input];
    if (tensor.is_variable) return false;
    if (tensor.is_constant() || FillInput(traces, {subgraph, input}, turn, depth)) continue;
    if (tensor.size() > 0) return false;
  }
  // Outside a session there are no variables and no subgraphs, so operators that need them fail
  // here.
  PreparedNode own;
  return runner_
      .Run({program_.model(), graph, node, program_.options()}, slots_[subgraph],
           program_.graph(subgraph).nodes[index], own)
      .ok();
}

Readings& Probe::Read(const Traces& traces, TensorKey tensor, int32_t node, size_t turn) {
  ReadWanted(traces, tensor, turn, readings_.want);
  ReadReal(program_.model(), tensor, ValuesOf(traces.candidate, tensor)[turn],
           readings_.accumulated);
  readings_.isolated.clear();
  if (RunAlone(traces, tensor.first, node, turn, /*depth=*/0)) {
    ToReal(slots_[tensor.first][tensor.second].view, readings_.isolated);
  }
  if (readings_.accumulated.size() != readings_.want.size()) readings_ = {};
  if (readings_.isolated.size() != readings_.want.size()) readings_.isolated.clear();
  return readings_;
}

}  // namespace tflq
