#include "converter/targets/footprint.h"

#include <algorithm>
#include <cstring>

#include "converter/targets/kernel_memory.h"
#include "graph/query.h"

namespace tflq {
namespace {

// Rounded up from what TFLite Micro's recording allocator shows.
constexpr int64_t kInterpreterBytes = 640;
constexpr int64_t kEndBytes = 104;
// While it prepares a node, it holds a full description of each operand.
constexpr int64_t kPreparingBytes = 256;
constexpr int64_t kOperandBytes = 128;
constexpr int64_t kZeroPointBytes = 4;
// While it plans: for each tensor, and for each buffer that needs a place.
constexpr int64_t kLifetimeBytes = 32;
constexpr int64_t kPlacementBytes = 40;
constexpr int64_t kScratchRequestBytes = 16;
// Calls can multiply at each level. Micro would not finish planning such a model either.
constexpr int32_t kMostSteps = 1 << 22;

// Int32 values: a version, a subgraph, the number of tensors, and the offset of each.
constexpr std::string_view kPlanName = "OfflineMemoryAllocation";
constexpr size_t kPlanHeader = 3;

class LifetimeMarker {
 public:
  LifetimeMarker(const Model& model, Footprint& footprint, std::vector<int32_t> first_scratch)
      : model_(model), footprint_(footprint), first_scratch_(std::move(first_scratch)) {}

  void Mark(int32_t s) {
    const Subgraph& graph = model_.subgraphs[s];
    const auto use_all = [&](const std::vector<int32_t>& tensors) {
      for (const int32_t t : tensors) {
        if (t != kNoTensor) Use(footprint_.BufferOf({s, t}));
      }
    };
    use_all(graph.inputs);
    for (int32_t n = 0; n < std::ssize(graph.nodes) && step_ < kMostSteps; ++n) {
      const Node& node = graph.nodes[n];
      ++step_;
      if (footprint_.buffers[first_scratch_[s] + n].first < 0)
        footprint_.steps.emplace_back(NodeId{s, n}, step_);
      Use(first_scratch_[s] + n);
      use_all(node.outputs);
      for (const int32_t callee : CalledSubgraphs(node)) {
        ++step_;
        Mark(callee);
      }
      use_all(node.inputs);
      use_all(node.outputs);
    }
    // The caller reads these after the last node.
    ++step_;
    use_all(graph.outputs);
  }

 private:
  void Use(int32_t index) {
    Buffer& buffer = footprint_.buffers[index];
    if (buffer.first < 0) buffer.first = step_;
    buffer.last = step_;
  }

  const Model& model_;
  Footprint& footprint_;
  std::vector<int32_t> first_scratch_;
  int32_t step_ = 0;
};

int64_t BytesToPrepare(const Subgraph& graph, const Node& node) {
  int64_t bytes = 0;
  for (const std::vector<int32_t>* side : {&node.inputs, &node.outputs}) {
    for (const int32_t t : *side) {
      if (t != kNoTensor)
        bytes += kOperandBytes + kZeroPointBytes * std::ssize(graph.tensors[t].quant.scale);
    }
  }
  return bytes;
}

void ReadMemoryPlan(const Model& model, std::span<Buffer> tensors) {
  const auto entry = std::ranges::find(model.metadata, kPlanName, &Metadata::name);
  std::vector<int32_t> plan(kPlanHeader + tensors.size());
  if (entry == model.metadata.end() || entry->data.size() != plan.size() * sizeof(int32_t)) return;
  std::memcpy(plan.data(), entry->data.data(), entry->data.size());
  for (size_t t = 0; t < tensors.size(); ++t) tensors[t].offset = plan[kPlanHeader + t];
}

// Micro's own placement: those with an offset, and then the largest first, later ones before their
// equals, each in the lowest gap.
int64_t PlaceAsMicroDoes(std::vector<Buffer> buffers) {
  std::erase_if(buffers, [](const Buffer& buffer) { return buffer.bytes == 0; });
  std::ranges::reverse(buffers);
  std::ranges::stable_sort(buffers, std::greater(), [](const Buffer& buffer) {
    return buffer.offset < 0 ? buffer.bytes : INT64_MAX;
  });
  std::vector<Buffer> placed;
  int64_t reach = 0;
  for (Buffer buffer : buffers) {
    if (buffer.offset < 0) {
      buffer.offset = 0;
      for (const Buffer& other : placed) {
        if (!other.AliveWith(buffer)) continue;
        if (other.offset - buffer.offset >= buffer.bytes) break;
        buffer.offset = std::max(buffer.offset, other.offset + other.bytes);
      }
    }
    placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, &Buffer::offset), buffer);
    reach = std::max(reach, buffer.offset + buffer.bytes);
  }
  return reach;
}

}  // namespace

Footprint::Footprint(const Model& model, const RuntimeOptions& runtime, bool with_cmsis)
    : lasting(kInterpreterBytes), first_buffer({0}) {
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      buffers.push_back({SharedBytes(tensor)});
      lasting += kTensorRecordBytes + (tensor.is_variable ? ArenaBytes(tensor) : 0);
    }
    first_buffer.push_back(static_cast<int32_t>(buffers.size()));
  }
  lasting +=
      kEndBytes * (std::ssize(model.subgraphs[0].inputs) + std::ssize(model.subgraphs[0].outputs));
  int64_t planning = 0;
  for (const Buffer& tensor : buffers)
    planning += kLifetimeBytes + (tensor.bytes > 0 ? kPlacementBytes : 0);
  std::vector<int32_t> first_scratch;
  int64_t requests = 0;
  for (const Subgraph& graph : model.subgraphs) {
    first_scratch.push_back(static_cast<int32_t>(buffers.size()));
    for (const Node& node : graph.nodes) {
      const KernelMemory memory = MemoryOf(graph, node, runtime, with_cmsis);
      lasting += memory.lasting;
      buffers.push_back({memory.scratch});
      requests += memory.scratch > 0 ? 1 : 0;
      preparing = std::max(preparing, BytesToPrepare(graph, node));
    }
  }
  planning += requests * (kLifetimeBytes + kPlacementBytes);
  preparing = kPreparingBytes + requests * kScratchRequestBytes + std::max(preparing, planning);
  LifetimeMarker(model, *this, std::move(first_scratch)).Mark(0);
}

int64_t Footprint::Arena(int64_t reach) const {
  return Aligned(lasting + std::max(reach, preparing));
}

int64_t EstimateArena(const Model& model, const RuntimeOptions& runtime, bool with_cmsis) {
  Footprint footprint(model, runtime, with_cmsis);
  ReadMemoryPlan(model, std::span(footprint.buffers).first(footprint.first_buffer.back()));
  return footprint.Arena(PlaceAsMicroDoes(footprint.buffers));
}

void StoreMemoryPlan(std::span<const Buffer> tensors, Model& model) {
  std::vector<int32_t> plan = {0, 0, static_cast<int32_t>(tensors.size())};
  for (const Buffer& tensor : tensors) plan.push_back(static_cast<int32_t>(tensor.offset));
  model.metadata.push_back({std::string(kPlanName), Bytes::Of(std::move(plan))});
}

}  // namespace tflq
