#include "runtime/decoding/scan.h"

#include <algorithm>
#include <cstring>

#include "runtime/decoding/call_inputs.h"
#include "runtime/decoding/short_caches.h"
#include "runtime/registry.h"
#include "runtime/session.h"

namespace tflq {
namespace {

// Integers are kept as they are, as an engine keeps them.
void KeepState(const TensorView& output, DType input_type, Array& state) {
  if (output.type == input_type) {
    state.Reset(output.type, output.shape);
    std::copy_n(output.As<const uint8_t>(), state.bytes.size(), state.bytes.begin());
    return;
  }
  std::vector<float> real;
  ToReal(output, real);
  state.Reset(DType::kFloat32, output.shape);
  std::ranges::copy(real, state.As<float>().begin());
}

}  // namespace

// One thread's means to run stretches. It shows the observer the model's own nodes and tensors.
class Scan::Worker : public Host {
 public:
  explicit Worker(Scan& scan)
      : scan_(scan),
        call_(scan.call_),
        host_(scan.options_.host),
        observer_(host_ != nullptr ? host_->observer() : nullptr),
        slots_(MakeSlots(call_.graph)),
        runner_(this) {}

  void Open(const Stretch& stretch) {
    prepared_.resize(stretch.nodes.size());
    for (const int32_t n : stretch.nodes) {
      for (const int32_t t : call_.graph.nodes[n].inputs) {
        if (t == kNoTensor || !call_.graph.tensors[t].is_constant()) continue;
        slots_[t].view.data = const_cast<uint8_t*>(call_.graph.tensors[t].data.data());
      }
    }
  }

  // Kernels may hold packed weights, so they go too.
  void Close(const Stretch& stretch) {
    prepared_.clear();
    next_states_.clear();
    for (const int32_t n : stretch.nodes) {
      for (const int32_t t : call_.graph.nodes[n].outputs) slots_[t] = {slots_[t].view};
    }
  }

  absl::Status RunOnce(const Stretch& stretch, int64_t sequence, int64_t call) {
    for (const int32_t t : stretch.reads) Point(t, scan_.At(t, sequence, call));
    for (const size_t s : stretch.states) {
      Array& state = scan_.states_[sequence][s];
      for (const int32_t t : call_.states[s].inputs) {
        const Tensor& input = call_.graph.tensors[t];
        if (state.bytes.empty())
          state = {input.type, input.shape, std::vector<uint8_t>(call_.BytesOf(t))};
        TFLQ_RETURN_IF_ERROR(
            Annotate(BindInput(state, slots_[t], scan_.options_.runtime.limits), input.name));
        RoundToTrainedGrid(slots_[t]);
        Show(t, slots_[t].view);
      }
    }
    for (size_t i = 0; i < stretch.nodes.size(); ++i) {
      TFLQ_RETURN_IF_ERROR(RunNode(stretch.nodes[i], prepared_[i]));
      ShowNode(stretch.nodes[i]);
    }
    for (const int32_t t : stretch.writes) {
      const TensorView& view = slots_[t].view;
      if (view.shape != view.tensor->shape)
        return Unsupported("the shape of '", view.tensor->name, "' changes from call to call");
      std::copy_n(view.As<const uint8_t>(), view.bytes(), scan_.At(t, sequence, call));
    }
    // One state's next value may be another's present one.
    next_states_.resize(call_.states.size());
    for (const size_t s : stretch.states) {
      const CallGraph::State& state = call_.states[s];
      KeepState(slots_[state.output].view, slots_[state.inputs[0]].view.type, next_states_[s]);
    }
    for (const size_t s : stretch.states) std::swap(next_states_[s], scan_.states_[sequence][s]);
    return absl::OkStatus();
  }

  absl::Status RunStacked(const Stretch& stretch) {
    const Node& node = call_.graph.nodes[stretch.nodes[0]];
    const int32_t input = node.inputs[0], output = node.outputs[0];
    const int64_t count = scan_.Count(stretch.scope);
    for (const int32_t t : stretch.reads) Point(t, scan_.At(t, 0, 0));
    const int32_t depth = call_.graph.tensors[node.inputs[1]].shape[1];
    slots_[input].view.shape = {static_cast<int32_t>(count * slots_[input].view.size() / depth),
                                depth};
    if (!stretch.writes.empty()) {
      slots_[output].planned = scan_.At(output, 0, 0);
      slots_[output].planned_bytes = count * call_.BytesOf(output);
    }
    TFLQ_RETURN_IF_ERROR(RunNode(stretch.nodes[0], prepared_[0]));
    auto* results = slots_[output].view.As<uint8_t>();
    for (int64_t i = 0; observer_ != nullptr && i < count; ++i) {
      Point(input, scan_.At(input, i, i));
      Point(output, results + i * call_.BytesOf(output));
      ShowNode(stretch.nodes[0]);
    }
    return absl::OkStatus();
  }

  void Show(int32_t tensor, TensorView view) {
    if (observer_ == nullptr) return;
    for (const auto [subgraph, own] : call_.tensor_sources[tensor]) {
      view.tensor = &scan_.model_->subgraphs[subgraph].tensors[own];
      observer_->OnTensor(subgraph, own, view);
    }
  }

  absl::StatusOr<std::span<const TensorView* const>> Call(
      int32_t subgraph, std::span<const TensorView* const> arguments) override {
    return host_->Call(subgraph, arguments);
  }
  absl::Status CountIteration() override { return host_->CountIteration(); }
  int32_t StateHandle(const std::string& name) override { return host_->StateHandle(name); }
  Array* State(int32_t handle) override { return host_->State(handle); }
  void Probe(const Node& node, int probe, std::span<const float> values) override {
    if (observer_ == nullptr) return;
    const NodeId id = *call_.node_sources[&node - call_.graph.nodes.data()];
    observer_->OnProbe(id.subgraph, scan_.model_->subgraphs[id.subgraph].nodes[id.node], probe,
                       values);
  }

 private:
  void Point(int32_t t, void* data) {
    slots_[t].view.shape = call_.graph.tensors[t].shape;
    slots_[t].view.data = data;
  }

  absl::Status RunNode(int32_t n, PreparedNode& prepared) {
    return runner_.Run({*scan_.model_, call_.graph, call_.graph.nodes[n], scan_.options_.runtime},
                       slots_, {}, prepared);
  }

  void ShowNode(int32_t n) {
    if (observer_ == nullptr) return;
    const Node& node = call_.graph.nodes[n];
    for (const int32_t output : node.outputs) Show(output, slots_[output].view);
    const std::optional<NodeId> id = call_.node_sources[n];
    if (!id) return;
    const Subgraph& source = scan_.model_->subgraphs[id->subgraph];
    std::vector<Slot>& shown = shown_[id->subgraph];
    if (shown.empty()) shown = MakeSlots(source);
    for (const auto side : {&Node::inputs, &Node::outputs}) {
      for (size_t i = 0; i < (node.*side).size(); ++i) {
        if ((node.*side)[i] == kNoTensor) continue;
        TensorView& view = shown[(source.nodes[id->node].*side)[i]].view;
        view.shape = slots_[(node.*side)[i]].view.shape;
        view.data = slots_[(node.*side)[i]].view.data;
      }
    }
    observer_->OnNode(id->subgraph, id->node, shown);
  }

  Scan& scan_;
  const CallGraph& call_;
  Host* host_;
  Observer* observer_;
  std::vector<Slot> slots_;
  NodeRunner runner_;
  // For the nodes of the open stretch.
  std::vector<PreparedNode> prepared_;
  std::vector<Array> next_states_;
  // For each of the model's subgraphs: slots by its own numbers.
  std::map<int32_t, std::vector<Slot>> shown_;
};

Scan::Scan(const Model& model, CallGraph call, ScanOptions options)
    : model_(&model), call_(std::move(call)), options_(std::move(options)) {
  const bool observed = options_.host != nullptr && options_.host->observer() != nullptr;
  schedule_ = std::make_shared<const Schedule>(MakeSchedule(
      call_, options_.gives_logits ? call_.logits : kNoTensor, observed, options_.runtime));
  columns_.resize(call_.graph.tensors.size());
}

absl::StatusOr<Scan> Scan::Create(const Model& model, const DecoderCall& call,
                                  ScanOptions options) {
  options.runtime.streams_weights = true;
  TFLQ_ASSIGN_OR_RETURN(CallGraph graph,
                        MakeCallGraph(model, call, options.positions, options.runtime));
  Scan scan(model, std::move(graph), std::move(options));
  if (!scan.schedule_->is_plain && scan.options_.host == nullptr) {
    return Unsupported("signature '", call.key(), "' has loops, branches or variables, so it ",
                       "cannot decode several sequences side by side");
  }
  return scan;
}

int64_t Scan::Count(Scope scope) const {
  return scope == Scope::kOnce       ? 1
         : scope == Scope::kSequence ? std::ssize(states_)
                                     : first_calls_.back();
}

absl::Status Scan::Allocate(int32_t tensor) {
  const int64_t bytes = Count(schedule_->scopes[tensor]) * call_.BytesOf(tensor);
  if (bytes > options_.runtime.limits.tensor_bytes) {
    return OverLimit("the values of '", call_.graph.tensors[tensor].name, "' need ", bytes,
                     " bytes at once; raise " TFLQ_OPTION(limit) " tensor-bytes if that is meant");
  }
  (columns_[tensor] = std::make_shared<Storage>())->Reserve(bytes);
  return absl::OkStatus();
}

uint8_t* Scan::At(int32_t tensor, int64_t sequence, int64_t call) const {
  const Scope scope = schedule_->scopes[tensor];
  const int64_t index = scope == Scope::kOnce ? 0 : scope == Scope::kSequence ? sequence : call;
  return static_cast<uint8_t*>(columns_[tensor]->Reserve(0)) + index * call_.BytesOf(tensor);
}

absl::Status Scan::Fill(const CallGraph::Input& input, std::span<const Part> parts) {
  TFLQ_RETURN_IF_ERROR(Allocate(input.tensor));
  const Tensor& tensor = call_.graph.tensors[input.tensor];
  const auto put = [&](const Array& values, int64_t sequence, int64_t call) -> absl::Status {
    Slot slot = {{&tensor, tensor.type, tensor.shape}};
    TFLQ_RETURN_IF_ERROR(Annotate(BindInput(values, slot, options_.runtime.limits), tensor.name));
    if (values.shape != tensor.shape)
      return Unsupported("'", tensor.name, "' must have the shape ", ShapeText(tensor.shape));
    RoundToTrainedGrid(slot);
    std::copy_n(slot.view.As<const uint8_t>(), slot.view.bytes(), At(input.tensor, sequence, call));
    workers_[0]->Show(input.tensor, slot.view);
    return absl::OkStatus();
  };
  for (int64_t s = 0; s < std::ssize(parts); ++s) {
    const Part& part = parts[s];
    if (input.supply == Supply::kRaw) TFLQ_RETURN_IF_ERROR(put(part.raw[input.source], s, 0));
    for (int64_t c = 0; input.supply != Supply::kRaw && c < part.calls; ++c) {
      TFLQ_RETURN_IF_ERROR(
          put(MakeCallInput(call_, input, part.tokens, part.start + c * call_.length), s,
              first_calls_[s] + c));
    }
  }
  return absl::OkStatus();
}

absl::Status Scan::Begin(std::span<const Part> parts, bool is_last) {
  states_.resize(parts.size(), std::vector<Array>(call_.states.size()));
  first_calls_ = {0};
  for (const Part& part : parts) first_calls_.push_back(first_calls_.back() + part.calls);
  front_ = 0;
  is_last_ = is_last;
  ++batches_;
  if (call_.logits != kNoTensor) columns_[call_.logits].reset();
  if (workers_.empty()) workers_.push_back(std::make_shared<Worker>(*this));
  for (const CallGraph::Input& input : call_.inputs) {
    if (input.supply != Supply::kRaw || batches_ == 1) TFLQ_RETURN_IF_ERROR(Fill(input, parts));
  }
  return absl::OkStatus();
}

absl::Status Scan::AdvanceTo(NodeId layer) {
  const auto node = call_.nodes.find(layer);
  if (node == call_.nodes.end() || !schedule_->stops.contains(node->second))
    return absl::OkStatus();
  return RunStretches(schedule_->stops.at(node->second));
}

absl::Status Scan::RunStretches(size_t end) {
  for (; front_ < end; ++front_) {
    const Stretch& stretch = schedule_->stretches[front_];
    if (stretch.scope != Scope::kSequence || batches_ == 1) TFLQ_RETURN_IF_ERROR(Run(stretch));
    for (const int32_t t : stretch.frees) {
      if (is_last_ || !schedule_->lasting.contains(t)) columns_[t].reset();
    }
  }
  return absl::OkStatus();
}

absl::Status Scan::Run(const Stretch& stretch) {
  for (const int32_t t : stretch.reads) {
    if (columns_[t] != nullptr) continue;
    // No node writes it. As in a session, it starts as zeros.
    TFLQ_RETURN_IF_ERROR(Allocate(t));
    std::memset(At(t, 0, 0), 0, columns_[t]->capacity());
  }
  for (const int32_t t : stretch.writes) TFLQ_RETURN_IF_ERROR(Allocate(t));
  const Job& job = options_.job;
  while (std::ssize(workers_) < job.threads) workers_.push_back(std::make_shared<Worker>(*this));
  for (const auto& worker : workers_) worker->Open(stretch);
  const auto run = [&](int w, int64_t sequence) -> absl::Status {
    Worker& worker = *workers_[w];
    if (stretch.stacked) return worker.RunStacked(stretch);
    if (stretch.scope != Scope::kCall) return worker.RunOnce(stretch, sequence, 0);
    for (int64_t call = first_calls_[sequence]; call < first_calls_[sequence + 1]; ++call)
      TFLQ_RETURN_IF_ERROR(worker.RunOnce(stretch, sequence, call));
    for (size_t s = 0; is_last_ && s < stretch.states.size(); ++s)
      states_[sequence][stretch.states[s]] = {};
    return absl::OkStatus();
  };
  const int64_t tasks = stretch.stacked || stretch.scope == Scope::kOnce ? 1 : std::ssize(states_);
  absl::Status status;
  // Without a loop of its own, kernels find the idle threads of the caller's.
  for (int64_t task = 0; job.threads <= 1 && task < tasks && status.ok(); ++task)
    status = run(0, task);
  if (job.threads > 1) status = ParallelFor(job, "", tasks, run);
  for (const auto& worker : workers_) worker->Close(stretch);
  return status;
}

std::vector<TensorView> Scan::Column(int32_t tensor) const {
  std::vector<TensorView> views;
  const Tensor& held = call_.graph.tensors[tensor];
  for (int64_t s = 0; columns_[tensor] != nullptr && s < std::ssize(states_); ++s) {
    Shape shape = held.shape.empty() ? Shape{1} : held.shape;
    if (schedule_->scopes[tensor] == Scope::kCall)
      shape[0] *= static_cast<int32_t>(first_calls_[s + 1] - first_calls_[s]);
    views.push_back({&held, held.type, std::move(shape), At(tensor, s, first_calls_[s])});
  }
  return views;
}

std::vector<TensorView> Scan::Values(TensorId id) const {
  const auto place = call_.tensors.find(id);
  return place == call_.tensors.end() ? std::vector<TensorView>() : Column(place->second);
}

void Scan::ReplaceConstant(TensorId id, const Tensor& value) {
  const auto place = call_.tensors.find(id);
  if (place == call_.tensors.end()) return;
  Tensor& held = call_.graph.tensors[place->second];
  held.data = value.data;
  // Block scales keep their place, and are replaced by themselves.
  if (!value.quant.blocks) held.quant = value.quant;
}

void Scan::CopyStates(const Scan& other) {
  for (size_t sequence = 0; sequence < states_.size(); ++sequence) {
    for (size_t s = 0; s < call_.states.size(); ++s) {
      const Array& state = other.states_[sequence][s];
      const Shape& shape = call_.graph.tensors[call_.states[s].output].shape;
      states_[sequence][s] = {state.type, shape, Cropped(state.bytes, state.shape, shape)};
    }
  }
}

}  // namespace tflq
