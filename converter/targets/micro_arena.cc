// The arena holds the interpreter's records, which last, and the tensors, which share space.

#include <algorithm>

#include "converter/targets/micro.h"
#include "graph/query.h"
#include "runtime/arena_planner.h"
#include "runtime/registry.h"

namespace tflq {
namespace {

// Rounded up from what TFLite Micro's recording allocator shows.
constexpr int64_t kInterpreterBytes = 1024;
constexpr int64_t kNodeBytes = 256;
constexpr int64_t kTensorBytes = 24;
constexpr int64_t kEndBytes = 104;
constexpr int64_t kChannelBytes = 8;
// While it prepares and plans, the interpreter works in the space that the tensors get later.
constexpr int64_t kPreparingBytes = 2048;
constexpr int64_t kPlanningBytesPerTensor = 80;

int64_t Aligned(int64_t bytes) { return (bytes + 15) / 16 * 16; }
int64_t BytesOf(const Tensor& tensor) { return Aligned(ByteSize(tensor.type, tensor.size())); }

struct KernelMemory {
  int64_t lasting = 0;
  int64_t scratch = 0;
};

KernelMemory MemoryOf(const Subgraph& graph, const Node& node, const OpDef& def) {
  if (node.outputs.empty() || node.input(0) == kNoTensor) {
    const bool assigns = def.flow == Flow::kVariable && node.input(1) != kNoTensor;
    return {.lasting = assigns ? BytesOf(graph.tensors[node.inputs[1]]) + 64 : 0};
  }
  const Tensor& input = graph.tensors[node.inputs[0]];
  const Tensor& output = graph.tensors[node.outputs[0]];
  const auto size_of = [&](int i) {
    return node.input(i) == kNoTensor ? 0 : graph.tensors[node.inputs[i]].size();
  };
  const bool wide = output.type == DType::kInt16;
  KernelMemory memory;
  if (def.weights.input >= 0 && node.input(def.weights.input) != kNoTensor &&
      !output.shape.empty()) {
    const Tensor& weights = graph.tensors[node.inputs[def.weights.input]];
    const bool convolves = weights.shape.size() == 4 && def.weights.axis >= 0;
    if (convolves || weights.quant.per_channel())
      memory.lasting = 2 * Aligned(kChannelBytes / 2 * output.shape.back());
    if (weights.type == DType::kInt4) memory.scratch = weights.size();
  }
  switch (node.code) {
    case OpCode::kTransposeConv:
      if (output.quant.quantized()) memory.scratch += (output.size() + size_of(3)) * (wide ? 8 : 4);
      break;
    case OpCode::kBatchMatmul:
      memory.lasting += BytesOf(input) + BytesOf(graph.tensors[node.inputs[1]]) + 256;
      break;
    case OpCode::kMean:
    case OpCode::kSum:
      memory.scratch = 4 * output.size() + 128;
      break;
    case OpCode::kSoftmax:
      memory.lasting = wide ? 2 * Aligned(513 * 2) : 0;
      break;
    case OpCode::kElu:
      memory.lasting = 256;
      break;
    case OpCode::kUnidirectionalSequenceLstm:
      memory = {.lasting = 768, .scratch = 4 * Aligned(4 * size_of(19))};
      break;
    case OpCode::kSvdf:
      memory.scratch = 4 * (size_of(4) + output.size());
      break;
    case OpCode::kCustom:
      // Detection post-processing keeps decoded boxes, and scores with their order.
      memory.scratch = 12 * size_of(0) + 12 * size_of(1) + 1024;
      break;
    default:
      break;
  }
  return memory;
}

// The larger of what CMSIS-NN asks for with Helium and with the DSP extension, after its
// get_buffer_size functions.
void AddCmsisMemory(const Subgraph& graph, const Node& node, KernelMemory& memory) {
  // Helium's depthwise kernel works on blocks of this many channels.
  constexpr int64_t kChannelBlock = 124;
  if (node.outputs.empty() || !graph.tensors[node.outputs[0]].quant.quantized()) return;
  const Tensor& output = graph.tensors[node.outputs[0]];
  const int64_t channels = output.shape.empty() ? 1 : std::max(output.shape.back(), 1);
  const int64_t element = ByteSize(output.type, 1);
  const int64_t depth =
      node.input(1) == kNoTensor ? 0 : graph.tensors[node.inputs[1]].size() / channels;
  switch (node.code) {
    case OpCode::kConv2D:
      // Four columns of patches.
      memory.scratch += 4 * Aligned(depth * element);
      break;
    case OpCode::kDepthwiseConv2D:
      memory.scratch += depth * std::max(4 * kChannelBlock, 4 * element * channels);
      break;
    case OpCode::kFullyConnected:
    case OpCode::kBatchMatmul:
      // The sums of the weights.
      memory.lasting += Aligned(4 * channels);
      break;
    case OpCode::kAveragePool2D:
      memory.scratch += 4 * channels;
      break;
    default:
      break;
  }
}

struct Buffer {
  int64_t bytes = 0;
  int32_t first = 0;
  int32_t last = 0;
  int64_t offset = 0;
};

// Micro's own placement, since a tighter one would be of no use: the largest first, later ones
// before their equals, each in the lowest gap.
int64_t PlaceGreedily(std::vector<Buffer> buffers) {
  std::ranges::reverse(buffers);
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);
  std::vector<Buffer> placed;
  int64_t total = 0;
  for (Buffer buffer : buffers) {
    for (const Buffer& other : placed) {
      if (other.first > buffer.last || buffer.first > other.last) continue;
      if (other.offset - buffer.offset >= buffer.bytes) break;
      buffer.offset = std::max(buffer.offset, other.offset + other.bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, &Buffer::offset), buffer);
    total = std::max(total, buffer.offset + buffer.bytes);
  }
  return total;
}

std::vector<Buffer> TensorBuffers(const Subgraph& graph) {
  const std::vector<int32_t> last = LastUses(graph);
  const UseIndex uses(graph);
  std::vector<Buffer> buffers;
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    const Tensor& tensor = graph.tensors[i];
    if (tensor.is_constant() || tensor.is_variable) continue;
    buffers.push_back({BytesOf(tensor), uses.producer[i], std::max(last[i], uses.producer[i])});
  }
  return buffers;
}

}  // namespace

int64_t EstimateArena(const Model& model, const RuntimeOptions& options, bool with_cmsis) {
  int64_t lasting = kInterpreterBytes;
  int64_t shared = 0;
  int64_t planning = kPreparingBytes;
  for (const Subgraph& graph : model.subgraphs) {
    std::vector<Buffer> buffers = TensorBuffers(graph);
    for (int32_t i = 0; i < std::ssize(graph.nodes); ++i) {
      KernelMemory memory = MemoryOf(graph, graph.nodes[i], *FindOp(graph.nodes[i], options));
      if (with_cmsis) AddCmsisMemory(graph, graph.nodes[i], memory);
      lasting += kNodeBytes + memory.lasting;
      if (memory.scratch > 0) buffers.push_back({Aligned(memory.scratch), i, i});
    }
    for (const Tensor& tensor : graph.tensors)
      lasting += kTensorBytes + (tensor.is_variable ? BytesOf(tensor) : 0);
    lasting += kEndBytes * (std::ssize(graph.inputs) + std::ssize(graph.outputs));
    planning += kPlanningBytesPerTensor * std::ssize(graph.tensors);
    // A called subgraph's tensors are alive together with its caller's.
    shared += PlaceGreedily(std::move(buffers));
  }
  return Aligned(lasting + std::max(shared, planning));
}

}  // namespace tflq
