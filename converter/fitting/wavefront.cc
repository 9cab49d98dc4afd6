#include "converter/fitting/wavefront.h"

#include <cstring>

#include "calibration/tensor_bytes.h"
#include "runtime/arena_planner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

constexpr size_t kMostSpareBuffers = 8;

// The smallest spare buffer that is large enough.
Storage TakeBuffer(std::vector<Storage>& spare, size_t bytes) {
  auto best = spare.end();
  for (auto buffer = spare.begin(); buffer != spare.end(); ++buffer) {
    if (buffer->capacity() >= bytes &&
        (best == spare.end() || buffer->capacity() < best->capacity()))
      best = buffer;
  }
  if (best == spare.end()) return {};
  Storage taken = std::move(*best);
  spare.erase(best);
  return taken;
}

void GiveBuffer(std::vector<Storage>& spare, Storage buffer) {
  if (spare.size() == kMostSpareBuffers) spare.erase(spare.begin());
  spare.push_back(std::move(buffer));
}

bool IsFolded(const Subgraph& graph, const Node& node) {
  return !node.outputs.empty() && graph.tensors[node.outputs[0]].is_constant();
}

}  // namespace

bool IsPlainGraph(const Subgraph& graph, const RuntimeOptions& runtime) {
  return runtime.fed_back.empty() && std::ranges::none_of(graph.nodes, [&](const Node& node) {
           const OpDef& def = *FindOp(node, runtime);
           return def.stateful || def.flow == Flow::kCall;
         });
}

Wavefront::Wavefront(Model model, Entry entry, RunSettings settings)
    : model_(std::move(model)),
      entry_(std::move(entry)),
      settings_(std::move(settings)),
      last_use_(LastUses(graph())),
      workers_(std::max(settings_.job.threads, 1)) {
  for (Worker& worker : workers_) worker.slots = MakeSlots(graph());
}

absl::StatusOr<int64_t> Wavefront::AffordableSamples(const SourcePtr& samples) const {
  const Subgraph& source = model_.subgraphs[entry_.subgraph];
  TFLQ_ASSIGN_OR_RETURN(auto all_sizes, TensorBytesOn(model_, {entry_.key, samples}, settings_));
  std::vector<int64_t>& sizes = all_sizes[entry_.subgraph];
  for (const Node& node : source.nodes) {
    if (node.code == OpCode::kDequantize && source.tensors[node.inputs[0]].is_constant())
      sizes[node.outputs[0]] = 0;
  }
  int64_t bytes = PlanArena(source, sizes).bytes;
  for (const int32_t input : source.inputs) bytes += sizes[input];
  // Buffers that were used once and are now too large roughly double the cost.
  return settings_.job.memory_budget / 3 / std::max<int64_t>(bytes, 1);
}

absl::Status Wavefront::Load(const SampleSource& source) {
  samples_.resize(source.size());
  std::vector<Sample> buffers(workers_.size());
  return ParallelFor(settings_.job, "", source.size(), [&](int w, int64_t index) -> absl::Status {
    TFLQ_RETURN_IF_ERROR(source.Read(index, buffers[w]));
    for (size_t i = 0; i < entry_.inputs.size(); ++i) {
      const Tensor& tensor = graph().tensors[entry_.inputs[i].tensor];
      Slot& slot = samples_[index][entry_.inputs[i].tensor];
      slot.view = {&tensor, tensor.type, tensor.shape};
      TFLQ_RETURN_IF_ERROR(BindInput(buffers[w][i], slot, settings_.runtime.limits));
      if (const void* borrowed = slot.view.data; borrowed == buffers[w][i].bytes.data()) {
        slot.view.data =
            std::memcpy(slot.storage.Reserve(slot.view.bytes()), borrowed, slot.view.bytes());
      }
      RoundToTrainedGrid(slot);
    }
    return absl::OkStatus();
  });
}

absl::Status Wavefront::FoldConstants(int32_t end) {
  for (int32_t n = front_; n < end; ++n) {
    const Node& node = graph().nodes[n];
    if (node.code != OpCode::kDequantize || !graph().tensors[node.inputs[0]].is_constant())
      continue;
    TFLQ_ASSIGN_OR_RETURN(std::vector<Array> values,
                          EvaluateNode({model_, graph(), node, settings_.runtime}));
    Tensor widened = graph().tensors[node.outputs[0]];
    widened.data = Bytes::Of(std::move(values[0].bytes));
    ReplaceConstant(node.outputs[0], std::move(widened));
  }
  return absl::OkStatus();
}

absl::Status Wavefront::AdvanceTo(int32_t end) {
  if (end <= front_) return absl::OkStatus();
  TFLQ_RETURN_IF_ERROR(FoldConstants(end));
  for (Worker& worker : workers_) worker.prepared.assign(end - front_, {});
  const absl::Status status =
      ParallelFor(settings_.job, "", static_cast<int64_t>(samples_.size()),
                  [&](int w, int64_t index) -> absl::Status {
                    for (int32_t n = front_; n < end; ++n) {
                      if (!IsFolded(graph(), graph().nodes[n]))
                        TFLQ_RETURN_IF_ERROR(RunNode(n, workers_[w], samples_[index]));
                    }
                    return absl::OkStatus();
                  });
  front_ = end;
  return status;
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
  for (const int32_t output : node.outputs) {
    worker.slots[output].storage = TakeBuffer(worker.spare, worker.slots[output].view.bytes());
  }
  TFLQ_RETURN_IF_ERROR(worker.runner.Run({model_, graph(), node, settings_.runtime}, worker.slots,
                                         {}, worker.prepared[n - front_]));
  for (const int32_t output : node.outputs) {
    live[output] = {.view = worker.slots[output].view,
                    .storage = std::exchange(worker.slots[output].storage, {})};
  }
  for (const std::vector<int32_t>* side : {&node.inputs, &node.outputs}) {
    for (const int32_t tensor : *side) {
      const auto found = live.find(tensor);
      if (found == live.end() || last_use_[tensor] > n) continue;
      GiveBuffer(worker.spare, std::move(found->second.storage));
      live.erase(found);
    }
  }
  return absl::OkStatus();
}

std::vector<int32_t> Wavefront::LiveTensors() const {
  std::vector<int32_t> tensors;
  for (const auto& [tensor, slot] : samples_.front()) tensors.push_back(tensor);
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
  for (Worker& worker : workers_) {
    worker.slots[tensor].view = {&held, held.type, held.shape,
                                 const_cast<uint8_t*>(held.data.data())};
  }
}

}  // namespace tflq
