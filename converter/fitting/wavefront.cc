#include "converter/fitting/wavefront.h"

#include <cstring>

#include "calibration/tensor_bytes.h"
#include "runtime/arena_planner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr size_t kMostSpareBuffers = 8;
// Between stretches, the spare buffers of all workers take one part in so many of the budget.
constexpr int64_t kSpareShare = 32;
// Enough rows that reading a layer's weights takes less time than multiplying by them.
constexpr int64_t kStackedRows = 128;

// Runs the decompositions of composite operators.
class CompositeHost : public Host {
 public:
  CompositeHost(const Model& model, const RuntimeOptions& runtime)
      : model_(model), runtime_(runtime) {}

  absl::StatusOr<std::span<const TensorView* const>> Call(
      int32_t subgraph, std::span<const TensorView* const> arguments) override {
    const Subgraph& graph = model_.subgraphs[subgraph];
    TFLQ_ENSURE(arguments.size() == graph.inputs.size(), "subgraph ", subgraph, " takes ",
                graph.inputs.size(), " inputs, not ", arguments.size());
    Frame& frame = frames_[subgraph];
    if (frame.slots.empty()) {
      frame = {MakeSlots(graph), std::vector<PreparedNode>(graph.nodes.size())};
      for (const int32_t output : graph.outputs) frame.results.push_back(&frame.slots[output].view);
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      TensorView& input = frame.slots[graph.inputs[i]].view;
      TFLQ_ENSURE(input.type == arguments[i]->type, "input ", i, " of subgraph ", subgraph, " is ",
                  TypeName(input.type));
      input.shape = arguments[i]->shape;
      input.data = arguments[i]->data;
    }
    for (size_t n = 0; n < graph.nodes.size(); ++n) {
      TFLQ_RETURN_IF_ERROR(
          runner_.Run({model_, graph, graph.nodes[n], runtime_}, frame.slots, {}, frame.nodes[n]));
    }
    return std::span<const TensorView* const>(frame.results);
  }
  absl::Status CountIteration() override { return absl::OkStatus(); }
  int32_t StateHandle(const std::string&) override { return -1; }
  Array* State(int32_t) override { return nullptr; }
  void Probe(const Node&, int, std::span<const float>) override {}

  void FreeMemory() { frames_.clear(); }

 private:
  struct Frame {
    std::vector<Slot> slots;
    std::vector<PreparedNode> nodes;
    std::vector<const TensorView*> results;
  };

  const Model& model_;
  const RuntimeOptions& runtime_;
  NodeRunner runner_;
  std::map<int32_t, Frame> frames_;
};

bool WidensConstant(const Subgraph& graph, const Node& node) {
  return node.code == OpCode::kDequantize && graph.tensors[node.inputs[0]].is_constant();
}

// Whether every tensor that it reads or gives has a value, and it calls nothing.
bool IsSelfContained(const Subgraph& graph) {
  const UseIndex uses(graph);
  for (size_t t = 0; t < graph.tensors.size(); ++t) {
    const bool has_value =
        uses.producer[t] >= 0 || uses.is_input[t] || graph.tensors[t].is_constant();
    if (!has_value && (uses.is_output[t] || !uses.consumers[t].empty())) return false;
  }
  return std::ranges::all_of(graph.nodes,
                             [](const Node& node) { return CalledSubgraphs(node).empty(); });
}

}  // namespace

bool IsPlainGraph(const Model& model, const Subgraph& graph, const RuntimeOptions& runtime) {
  return runtime.fed_back.empty() && std::ranges::all_of(graph.nodes, [&](const Node& node) {
           const OpDef& def = *FindOp(node, runtime);
           if (node.code != OpCode::kStablehloComposite)
             return !def.stateful && def.flow != Flow::kCall;
           return std::ranges::all_of(CalledSubgraphs(node), [&](int32_t body) {
             return IsSelfContained(model.subgraphs[body]) &&
                    IsPlainGraph(model, model.subgraphs[body], runtime);
           });
         });
}

Model ModelOfEntry(const Model& model, const Entry& entry) {
  Model part = {.signatures = {{entry.key, 0, entry.inputs, entry.outputs}}};
  std::vector<int32_t> sources = {entry.subgraph};
  std::map<int32_t, int32_t> places = {{entry.subgraph, 0}};
  for (size_t s = 0; s < sources.size(); ++s) {
    for (Node& node : part.subgraphs.emplace_back(model.subgraphs[sources[s]]).nodes) {
      std::vector<int32_t> called = CalledSubgraphs(node);
      for (int32_t& callee : called) {
        const auto [place, added] = places.try_emplace(callee, std::ssize(sources));
        if (added) sources.push_back(callee);
        callee = place->second;
      }
      if (!called.empty()) SetCalledSubgraphs(node, called);
    }
  }
  return part;
}

class Wavefront::Worker {
 public:
  Worker(const Model& model, const Subgraph& graph, const RuntimeOptions& runtime)
      : slots(MakeSlots(graph)), host(model, runtime), runner(&host) {}

  // The smallest spare buffer that is large enough.
  Storage TakeBuffer(size_t bytes) {
    auto best = spare_.end();
    for (auto buffer = spare_.begin(); buffer != spare_.end(); ++buffer) {
      if (buffer->capacity() >= bytes &&
          (best == spare_.end() || buffer->capacity() < best->capacity()))
        best = buffer;
    }
    // A small value must not hold on to a large buffer in each of many samples.
    if (best == spare_.end() || best->capacity() > bytes + bytes / 4 + 256) return {};
    Storage taken = std::move(*best);
    spare_.erase(best);
    return taken;
  }

  // Takes the memory of a value that is about to be dropped, unless another shares it.
  void Recycle(const Value& value) {
    if (value.spans_samples || value.memory.use_count() > 1) return;
    if (spare_.size() == kMostSpareBuffers) spare_.erase(spare_.begin());
    spare_.push_back(std::move(*value.memory));
  }

  // Frees the oldest spare buffers until the others take at most `bytes`.
  void KeepSpare(size_t bytes) {
    auto first = spare_.end();
    for (; first != spare_.begin() && std::prev(first)->capacity() <= bytes; --first)
      bytes -= std::prev(first)->capacity();
    spare_.erase(spare_.begin(), first);
  }

  std::vector<Slot> slots;
  CompositeHost host;
  NodeRunner runner;
  // For the nodes of the stretch that is being run.
  std::vector<PreparedNode> prepared;
  Sample sample;

 private:
  // Fresh pages cost more than many a layer, so buffers go from sample to sample.
  std::vector<Storage> spare_;
};

Wavefront::Wavefront(const Model& model, Entry entry, RunSettings settings)
    : model_(ModelOfEntry(model, entry)),
      entry_{std::move(entry.key), 0, std::move(entry.inputs), std::move(entry.outputs)},
      settings_(std::move(settings)),
      last_use_(graph().tensors.size(), -1),
      kept_(graph().tensors.size()) {
  for (int32_t n = 0; n < graph().nodes.size(); ++n) {
    const Node& node = graph().nodes[n];
    for (const int32_t input : node.inputs) {
      if (input != kNoTensor) last_use_[input] = n;
    }
    if (WidensConstant(graph(), node)) wideners_[node.outputs[0]] = n;
  }
  for (const NamedTensor& output : entry_.outputs) kept_[output.tensor] = true;
  StartWorkers();
}

Wavefront::Wavefront(const Wavefront& other)
    : model_(other.model_),
      entry_(other.entry_),
      settings_(other.settings_),
      last_use_(other.last_use_),
      kept_(other.kept_),
      wideners_(other.wideners_),
      samples_(other.samples_),
      front_(other.front_),
      recomputed_up_to_(other.recomputed_up_to_),
      unread_(other.unread_),
      first_input_bytes_(other.first_input_bytes_) {
  StartWorkers();
}

Wavefront::~Wavefront() = default;

void Wavefront::StartWorkers() {
  for (int w = 0; w < std::max(settings_.job.threads, 1); ++w)
    workers_.push_back(std::make_unique<Worker>(model_, graph(), settings_.runtime));
}

absl::StatusOr<int64_t> Wavefront::AffordableSamples(const SourcePtr& samples) const {
  const Subgraph& source = model_.subgraphs[entry_.subgraph];
  const Feed feed = {entry_.key, samples};
  TFLQ_ASSIGN_OR_RETURN(TensorBytes all_sizes, TensorBytesOn(model_, {&feed, 1}, settings_));
  std::vector<int64_t>& sizes = all_sizes[entry_.subgraph];
  for (const auto& [widened, node] : wideners_) sizes[widened] = 0;
  int64_t bytes = PlanArena(source, sizes).bytes;
  for (const int32_t input : source.inputs) bytes += sizes[input];
  // Buffers that were used once and are now too large roughly double the cost.
  return settings_.job.memory_budget / 3 / std::max<int64_t>(bytes, 1);
}

absl::StatusOr<Wavefront::Value> Wavefront::InputValue(int32_t input, const Array& values,
                                                       Worker& worker) {
  const Tensor& tensor = graph().tensors[input];
  Slot slot = {{&tensor, tensor.type, tensor.shape}};
  slot.storage = worker.TakeBuffer(ByteSize(tensor.type, NumElements(values.shape)));
  TFLQ_RETURN_IF_ERROR(BindInput(values, slot, settings_.runtime.limits));
  if (const void* borrowed = slot.view.data; borrowed == values.bytes.data()) {
    slot.view.data =
        std::memcpy(slot.storage.Reserve(slot.view.bytes()), borrowed, slot.view.bytes());
  }
  RoundToTrainedGrid(slot);
  return Value{slot.view, std::make_shared<Storage>(std::move(slot.storage))};
}

absl::Status Wavefront::Load(SourcePtr source) {
  samples_.resize(source->size());
  unread_ = std::move(source);
  if (samples_.empty()) return absl::OkStatus();
  Sample& first = workers_[0]->sample;
  TFLQ_RETURN_IF_ERROR(unread_->Read(0, first));
  for (const Array& input : first) first_input_bytes_ += std::ssize(input.bytes);
  return absl::OkStatus();
}

absl::Status Wavefront::ReadInputs(int64_t sample, Worker& worker, Live& live) {
  TFLQ_RETURN_IF_ERROR(unread_->Read(sample, worker.sample));
  for (size_t i = 0; i < entry_.inputs.size(); ++i) {
    const int32_t input = entry_.inputs[i].tensor;
    TFLQ_ASSIGN_OR_RETURN(live[input], InputValue(input, worker.sample[i], worker));
  }
  return absl::OkStatus();
}

// Kernels hold a packed copy of their weights, so each stretch has only one layer, beside those
// that RunAhead has run.
absl::Status Wavefront::AdvanceTo(int32_t end) {
  const auto is_layer = [&](int32_t n) {
    const Node& node = graph().nodes[n];
    const OpDef& def = *FindOp(node, settings_.runtime);
    const int32_t weights =
        def.flow == Flow::kDotProduct ? node.input(def.weights.input) : kNoTensor;
    return weights != kNoTensor &&
           (graph().tensors[weights].is_constant() || wideners_.contains(weights));
  };
  const int64_t count = std::ssize(samples_);
  const auto run_stacked = [&](Worker& worker, int64_t stack) {
    const int64_t first = stack * kStackedRows;
    return RunOnStackedRows(
        front_, worker, std::span(samples_).subspan(first, std::min(kStackedRows, count - first)));
  };
  // After RunAhead the inputs are not held, but read on the way.
  if (unread_ != nullptr && (recomputed_up_to_ < 0 || end == 0)) {
    TFLQ_RETURN_IF_ERROR(RunStretch(0, count, [&](Worker& worker, int64_t sample) {
      return ReadInputs(sample, worker, samples_[sample]);
    }));
    unread_ = nullptr;
  }
  while (front_ < end) {
    int32_t stop = front_ + 1;
    if (is_layer(front_) && TakesOneRow(graph().nodes[front_])) {
      TFLQ_RETURN_IF_ERROR(
          RunStretch(stop, (count + kStackedRows - 1) / kStackedRows, run_stacked));
    } else {
      while (stop < end && (stop <= recomputed_up_to_ || !is_layer(stop))) ++stop;
      TFLQ_RETURN_IF_ERROR(RunStretch(stop, count, [&](Worker& worker, int64_t sample) {
        return RunNodes(stop, sample, worker, samples_[sample]);
      }));
    }
    front_ = stop;
    unread_ = nullptr;
  }
  return absl::OkStatus();
}

absl::Status Wavefront::RunAhead(int32_t end, int32_t tensor, const Look& look) {
  recomputed_up_to_ = end;
  return RunStretch(end, std::ssize(samples_), [&](Worker& worker, int64_t sample) -> absl::Status {
    Live live = samples_[sample];
    TFLQ_RETURN_IF_ERROR(RunNodes(end, sample, worker, live));
    if (const auto found = live.find(tensor); found != live.end()) look(sample, found->second.view);
    for (const auto& [index, value] : live) worker.Recycle(value);
    return absl::OkStatus();
  });
}

// Where each sample gives a dense layer one row, it is far faster on many of them at once.
bool Wavefront::TakesOneRow(const Node& node) {
  if (node.code != OpCode::kFullyConnected || samples_.size() < 2) return false;
  const Shape& weights = graph().tensors[node.inputs[1]].shape;
  const bool computed_bias = node.input(2) != kNoTensor && samples_[0].contains(node.inputs[2]);
  return weights.size() == 2 && !computed_bias && std::ranges::all_of(samples_, [&](Live& live) {
           const auto input = live.find(node.inputs[0]);
           return input != live.end() && input->second.view.size() == weights[1] &&
                  input->second.view.rank() > 0 && input->second.view.dim(-1) == weights[1];
         });
}

// What a thread holds while it runs the nodes up to `end`. The samples and the Hessians have most
// of the budget, so this counts double.
int64_t Wavefront::BytesOfWorker(int32_t end) {
  // A node's inputs, its output and its scratch space.
  constexpr int64_t kTensorsAtOnce = 4;
  // The file's shapes say nothing where extents are free.
  int64_t largest = unread_ != nullptr ? first_input_bytes_ : 0, packed = 0;
  if (!samples_.empty()) {
    for (const auto& [tensor, value] : samples_[0]) largest = std::max(largest, value.view.bytes());
  }
  for (int32_t n = front_; n < end; ++n) {
    packed += ConstantBytes(graph(), graph().nodes[n]);
    for (const int32_t output : graph().nodes[n].outputs)
      largest = std::max(largest, workers_[0]->slots[output].view.bytes());
  }
  return 2 * (kTensorsAtOnce * largest + packed);
}

// Readies the workers for the nodes from the front up to `end`, and shares the tasks among them.
absl::Status Wavefront::RunStretch(int32_t end, int64_t tasks,
                                   const std::function<absl::Status(Worker&, int64_t)>& task) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<int32_t> widened, WidenConstants(end));
  for (const auto& worker : workers_) worker->prepared.resize(end - front_);
  Job job = settings_.job;
  job.threads = AffordableThreads(job, BytesOfWorker(end));
  const absl::Status status =
      ParallelFor(job, "", tasks, [&](int w, int64_t index) { return task(*workers_[w], index); });
  for (const auto& worker : workers_) {
    worker->prepared.clear();
    worker->sample.clear();
    worker->host.FreeMemory();
    worker->KeepSpare(job.memory_budget / kSpareShare / workers_.size());
  }
  for (const int32_t tensor : widened) {
    Tensor computed = graph().tensors[tensor];
    computed.data = {};
    ReplaceConstant(tensor, std::move(computed));
  }
  return status;
}

absl::Status Wavefront::RunNodes(int32_t end, int64_t sample, Worker& worker, Live& live) {
  if (unread_ != nullptr) TFLQ_RETURN_IF_ERROR(ReadInputs(sample, worker, live));
  for (int32_t n = front_; n < end; ++n) {
    if (WidensConstant(graph(), graph().nodes[n])) continue;
    TFLQ_RETURN_IF_ERROR(RunNode(n, worker, live));
    DropDeadOperands(n, worker, live);
  }
  return absl::OkStatus();
}

// Makes constants of what the nodes up to `end` read from behind a DEQUANTIZE, and lists them.
absl::StatusOr<std::vector<int32_t>> Wavefront::WidenConstants(int32_t end) {
  std::vector<int32_t> widened;
  for (int32_t n = front_; n < end; ++n) {
    for (const int32_t input : graph().nodes[n].inputs) {
      const auto widener = wideners_.find(input);
      if (widener == wideners_.end() || graph().tensors[input].is_constant()) continue;
      TFLQ_ASSIGN_OR_RETURN(
          std::vector<Array> values,
          EvaluateNode({model_, graph(), graph().nodes[widener->second], settings_.runtime}));
      Tensor constant = graph().tensors[input];
      constant.data = Bytes::Of(std::move(values[0].bytes));
      ReplaceConstant(input, std::move(constant));
      widened.push_back(input);
    }
  }
  return widened;
}

absl::Status Wavefront::RunNode(int32_t n, Worker& worker, Live& live) {
  const Node& node = graph().nodes[n];
  for (const int32_t input : node.inputs) {
    if (input == kNoTensor) continue;
    Slot& slot = worker.slots[input];
    if (const auto found = live.find(input); found != live.end()) {
      slot.view = found->second.view;
    } else if (slot.view.data == nullptr) {
      TFLQ_RETURN_IF_ERROR(slot.Resize(slot.view.shape, settings_.runtime.limits));
      std::memset(slot.view.data, 0, slot.view.bytes());
    }
  }
  for (const int32_t output : node.outputs)
    worker.slots[output].storage = worker.TakeBuffer(worker.slots[output].view.bytes());
  TFLQ_RETURN_IF_ERROR(worker.runner.Run({model_, graph(), node, settings_.runtime}, worker.slots,
                                         {}, worker.prepared[n - front_]));
  for (const int32_t output : node.outputs) {
    Slot& slot = worker.slots[output];
    live[output] = {slot.view, std::make_shared<Storage>(std::exchange(slot.storage, {}))};
  }
  return absl::OkStatus();
}

absl::Status Wavefront::RunOnStackedRows(int32_t n, Worker& worker, std::span<Live> samples) {
  const Node& node = graph().nodes[n];
  const int32_t input = node.inputs[0], output = node.outputs[0];
  TensorView rows = samples[0].at(input).view;
  const int64_t row_bytes = rows.bytes();
  rows.shape = {static_cast<int32_t>(samples.size()), rows.dim(-1)};
  Storage memory;
  rows.data = memory.Reserve(rows.bytes());
  for (size_t i = 0; i < samples.size(); ++i)
    std::memcpy(rows.As<uint8_t>() + i * row_bytes, samples[i].at(input).view.data, row_bytes);
  Live stacked = {{input, {rows}}};
  TFLQ_RETURN_IF_ERROR(RunNode(n, worker, stacked));
  const Value& results = stacked.at(output);
  for (size_t i = 0; i < samples.size(); ++i) {
    TensorView row = results.view;
    row.shape = node.options.Bool("keep_num_dims") ? samples[i].at(input).view.shape : Shape{1, 1};
    row.shape.back() = results.view.dim(-1);
    row.data = row.As<uint8_t>() + i * row.bytes();
    samples[i][output] = {std::move(row), results.memory, /*spans_samples=*/true};
    DropDeadOperands(n, worker, samples[i]);
  }
  return absl::OkStatus();
}

void Wavefront::DropDeadOperands(int32_t n, Worker& worker, Live& live) {
  const Node& node = graph().nodes[n];
  for (const std::vector<int32_t>* side : {&node.inputs, &node.outputs}) {
    for (const int32_t tensor : *side) {
      const auto found = live.find(tensor);
      if (found == live.end() || last_use_[tensor] > n || kept_[tensor]) continue;
      worker.Recycle(found->second);
      live.erase(found);
    }
  }
}

std::vector<int32_t> Wavefront::LiveTensors() const {
  std::vector<int32_t> tensors;
  for (const auto& [tensor, value] : samples_.front()) tensors.push_back(tensor);
  return tensors;
}

std::vector<const TensorView*> Wavefront::Values(int32_t tensor) const {
  std::vector<const TensorView*> views;
  for (const Live& live : samples_) {
    if (const auto found = live.find(tensor); found != live.end())
      views.push_back(&found->second.view);
  }
  return views;
}

void Wavefront::ReplaceConstant(int32_t tensor, Tensor value) {
  const Tensor& held = graph().tensors[tensor] = std::move(value);
  for (const auto& worker : workers_) {
    worker->slots[tensor].view = {&held, held.type, held.shape,
                                  const_cast<uint8_t*>(held.data.data())};
  }
}

}  // namespace tflq
