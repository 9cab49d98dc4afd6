#include "runtime/session.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>
#include <utility>

#include "graph/constants.h"
#include "kernels/fixed_point.h"
#include "runtime/arena_planner.h"
#include "runtime/feedback.h"
#include "runtime/spare_buffers.h"

namespace tflq {
namespace {

struct Frame {
  bool ready = false;
  Storage arena;
  std::vector<Slot> slots;
  std::vector<PreparedNode> own;
  // For each tensor that a node writes, the last node that needs it; else -1.
  std::vector<int32_t> last_use;
  // Tensors that are read but that no node writes: state, for the most part.
  std::vector<int32_t> unwritten;
  // Two sets, used in turn, since a call's arguments may be the results of the one before.
  std::vector<Storage> arguments[2];
  int turn = 0;
  std::vector<const TensorView*> results;
};

void Clear(const TensorView& view) {
  const int32_t zero = view.affine().zero_point;
  if (view.type == DType::kInt16) {
    std::ranges::fill(view.Span<int16_t>(), static_cast<int16_t>(zero));
  } else {
    std::memset(view.data, TypeBits(view.type) == 8 ? zero : 0, view.bytes());
  }
}

bool ShapeAllowed(const Tensor& tensor, const Shape& shape) {
  if (shape == tensor.shape || (tensor.shape.empty() && !tensor.has_rank)) return true;
  return std::ranges::equal(
             tensor.shape_signature, shape,
             [](int32_t allowed, int32_t given) { return allowed < 0 || allowed == given; }) &&
         !shape.empty();
}

}  // namespace

absl::Status BindInput(const Array& value, Slot& slot, const Limits& limits) {
  TensorView& view = slot.view;
  const Tensor& tensor = *view.tensor;
  TFLQ_ENSURE(ShapeAllowed(tensor, value.shape), "it has the shape ",
              ShapeText(tensor.shape_signature.empty() ? tensor.shape : tensor.shape_signature),
              ", but the sample has ", ShapeText(value.shape));
  TFLQ_RETURN_IF_ERROR(CheckShape(value.type, value.shape, limits));
  TFLQ_ENSURE(value.bytes.size() == ByteSize(value.type, NumElements(value.shape)),
              "the sample's size does not fit its shape");
  if (value.type == tensor.type) {
    view.shape = value.shape;
    view.data =
        value.bytes.empty() ? slot.storage.Reserve(0) : const_cast<uint8_t*>(value.bytes.data());
    return absl::OkStatus();
  }
  // The samples of a model with float16 inputs also go to one that was given other inputs.
  if (value.type == DType::kFloat16) {
    Array wide;
    wide.Reset(DType::kFloat32, value.shape);
    std::ranges::transform(value.As<uint16_t>(), wide.As<float>().begin(), HalfToFloat);
    if (tensor.type != DType::kFloat32) return BindInput(wide, slot, limits);
    TFLQ_RETURN_IF_ERROR(slot.Resize(value.shape, limits));
    std::ranges::copy(wide.bytes, view.As<uint8_t>());
    return absl::OkStatus();
  }
  if (value.type == DType::kFloat32 && view.affine().scale > 0) {
    TFLQ_RETURN_IF_ERROR(slot.Resize(value.shape, limits));
    // Ties go to even, unlike in QUANTIZE. Pixels scaled to [-1, 1] all lie on ties at the usual
    // scale, and rounding those away from zero would give the model a bias that is not its own.
    const auto quantize = [&value, affine = view.affine()]<typename T>(T* stored) {
      for (const float real : value.As<float>()) {
        const double steps = std::rint(std::isnan(real) ? 0.0F : real / affine.scale);
        *stored++ = TruncateAndSaturate<T>(steps + affine.zero_point);
      }
      return absl::OkStatus();
    };
    if (tensor.type == DType::kInt8) return quantize(view.As<int8_t>());
    if (tensor.type == DType::kUint8) return quantize(view.As<uint8_t>());
    if (tensor.type == DType::kInt16) return quantize(view.As<int16_t>());
  }
  return Invalid("it takes ", TypeName(tensor.type), ", but the sample holds ",
                 TypeName(value.type));
}

class Session::Impl : public Host {
 public:
  Impl(std::shared_ptr<const Program> program, RepackedNodes repacked)
      : program_(std::move(program)),
        repacked_(std::move(repacked)),
        frames_(program_->model().subgraphs.size()),
        runner_(this),
        feedback_(program_->options().fed_back) {
    repacked_.resize(frames_.size());
  }

  absl::Status Run(const Entry& entry, std::span<const Array> inputs) {
    TFLQ_ENSURE(inputs.size() == entry.inputs.size(), "the model has ", entry.inputs.size(),
                " inputs, but the sample has ", inputs.size());
    TFLQ_RETURN_IF_ERROR(Open(entry.subgraph));
    Frame& frame = frames_[entry.subgraph];
    for (size_t i = 0; i < inputs.size(); ++i) {
      Slot& slot = frame.slots[entry.inputs[i].tensor];
      const Array* state = feedback_.ValueFor(entry.inputs[i].name, *slot.view.tensor);
      const absl::Status status = BindInput(state != nullptr ? *state : inputs[i], slot, limits());
      if (!status.ok()) return Annotate(status, Cat("input '", entry.inputs[i].name, "'"));
    }
    for (const int32_t input : program_->model().subgraphs[entry.subgraph].inputs) {
      TFLQ_ENSURE(std::ranges::count(entry.inputs, input, &NamedTensor::tensor) > 0, "signature '",
                  entry.key, "' leaves out the input '", frame.slots[input].view.tensor->name, "'");
    }
    iterations_ = 0;
    depth_ = 0;
    TFLQ_RETURN_IF_ERROR(Execute(entry.subgraph));
    for (const NamedTensor& output : entry.outputs)
      feedback_.Keep(output.name, frame.slots[output.tensor].view);
    return absl::OkStatus();
  }

  absl::StatusOr<std::span<const TensorView* const>> Call(
      int32_t subgraph, std::span<const TensorView* const> arguments) override {
    TFLQ_ENSURE(subgraph >= 0 && subgraph < frames_.size(), "there is no subgraph ", subgraph);
    if (depth_ >= limits().subgraph_depth) {
      return OverLimit("subgraphs are nested more than ", limits().subgraph_depth,
                       " deep; raise " TFLQ_OPTION(limit) " subgraph-depth if that is meant");
    }
    const Subgraph& graph = program_->model().subgraphs[subgraph];
    TFLQ_ENSURE(arguments.size() == graph.inputs.size(), "subgraph ", subgraph, " takes ",
                graph.inputs.size(), " inputs, not ", arguments.size());
    TFLQ_RETURN_IF_ERROR(Open(subgraph));
    Frame& frame = frames_[subgraph];
    std::vector<Storage>& copies = frame.arguments[frame.turn ^= 1];
    copies.resize(arguments.size());
    staged_.resize(std::max(staged_.size(), arguments.size()));
    for (size_t i = 0; i < arguments.size(); ++i) {
      const TensorView& argument = *arguments[i];
      const Tensor& input = graph.tensors[graph.inputs[i]];
      TFLQ_ENSURE(argument.type == input.type, "input '", input.name, "' of subgraph ", subgraph,
                  " is ", TypeName(input.type), ", but it is given ", TypeName(argument.type));
      staged_[i].shape = argument.shape;
      staged_[i].data = copies[i].Reserve(argument.bytes());
      if (argument.bytes() > 0) std::memcpy(staged_[i].data, argument.data, argument.bytes());
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      frame.slots[graph.inputs[i]].view.shape = staged_[i].shape;
      frame.slots[graph.inputs[i]].view.data = staged_[i].data;
    }
    const int32_t caller = current_;
    ++depth_;
    TFLQ_RETURN_IF_ERROR(Execute(subgraph));
    --depth_;
    current_ = caller;
    return std::span<const TensorView* const>(frame.results);
  }

  absl::Status CountIteration() override {
    if (++iterations_ <= limits().loop_iterations) return absl::OkStatus();
    return OverLimit(
        "one sample took more than ", limits().loop_iterations,
        " loop iterations; raise " TFLQ_OPTION(limit) " loop-iterations if that is meant");
  }

  int32_t StateHandle(const std::string& name) override {
    const auto [entry, added] = handles_.try_emplace(name, static_cast<int32_t>(states_.size()));
    if (added) states_.emplace_back();
    return entry->second;
  }

  Array* State(int32_t handle) override {
    return handle >= 0 && handle < states_.size() ? &states_[handle] : nullptr;
  }

  void Probe(const Node& node, int probe, std::span<const float> values) override {
    if (observer_ != nullptr) observer_->OnProbe(current_, node, probe, values);
  }

  int64_t ValuesBeforePadding(int32_t tensor) override {
    if (observer_ == nullptr || !program_->options().skips_padding) return INT64_MAX;
    return observer_->ValuesBeforePadding(current_, tensor, View(current_, tensor));
  }

  Observer* observer() override { return observer_; }

  void ResetState() {
    feedback_.Reset();
    for (Array& state : states_) state = {};
    for (const Frame& frame : frames_) {
      for (const int32_t tensor : frame.unwritten) Clear(frame.slots[tensor].view);
    }
  }

  int64_t HeldBytes() const {
    size_t bytes = runner_.ScratchBytes() + spare_.bytes();
    for (const int32_t subgraph : opened_) {
      const Frame& frame = frames_[subgraph];
      const Subgraph& graph = program_->model().subgraphs[subgraph];
      bytes += frame.arena.capacity();
      for (const Slot& slot : frame.slots) bytes += slot.storage.capacity();
      // A kernel that a frame owns has packed its own copy of the weights.
      for (size_t n = 0; n < frame.own.size(); ++n) {
        if (frame.own[n].kernel) bytes += ConstantBytes(graph, graph.nodes[n]);
      }
    }
    for (const Array& state : states_) bytes += state.bytes.size();
    return static_cast<int64_t>(bytes);
  }

  const Program& program() const { return *program_; }
  void SetObserver(Observer* observer) { observer_ = observer; }
  const TensorView& View(int32_t subgraph, int32_t tensor) const {
    return frames_[subgraph].slots[tensor].view;
  }

 private:
  const Limits& limits() const { return program_->options().limits; }

  // Frames are made on first use, so that signatures that are not run cost no memory.
  absl::Status Open(int32_t subgraph) {
    Frame& frame = frames_[subgraph];
    if (frame.ready) return absl::OkStatus();
    frame = {};
    const Subgraph& source = program_->model().subgraphs[subgraph];
    const Program::Graph& graph = program_->graph(subgraph);
    frame.slots = MakeSlots(source);
    frame.own.resize(source.nodes.size());
    auto* arena = static_cast<uint8_t*>(frame.arena.Reserve(kSharesMemory ? graph.arena_bytes : 0));
    const UseIndex uses(source);
    frame.last_use = LastUses(source);
    int64_t state_bytes = 0;
    for (int32_t t = 0; t < frame.slots.size(); ++t) {
      Slot& slot = frame.slots[t];
      if (kSharesMemory && graph.bytes[t] > 0) {
        slot.planned = arena + graph.offsets[t];
        slot.planned_bytes = graph.bytes[t];
      }
      if (!kSharesMemory || uses.producer[t] < 0) frame.last_use[t] = -1;
      const bool is_read = !uses.consumers[t].empty() || uses.is_output[t];
      if (!is_read || uses.is_input[t] || source.tensors[t].is_constant()) continue;
      if (uses.producer[t] >= 0) continue;
      TFLQ_RETURN_IF_ERROR(
          Annotate(slot.Resize(source.tensors[t].shape, limits()), source.tensors[t].name));
      if ((state_bytes += slot.view.bytes()) > limits().tensor_bytes) {
        return OverLimit("the state of subgraph ", subgraph,
                         " passes " TFLQ_OPTION(limit) " tensor-bytes");
      }
      Clear(slot.view);
      frame.unwritten.push_back(t);
    }
    for (const int32_t output : source.outputs) {
      TFLQ_ENSURE(!source.tensors[output].sparsity, "the output '", source.tensors[output].name,
                  "' is sparse");
      frame.results.push_back(&frame.slots[output].view);
    }
    frame.ready = true;
    opened_.push_back(subgraph);
    return absl::OkStatus();
  }

  absl::Status Execute(int32_t subgraph) {
    const Model& model = program_->model();
    const Subgraph& source = model.subgraphs[subgraph];
    const Program::Graph& graph = program_->graph(subgraph);
    Frame& frame = frames_[subgraph];
    current_ = subgraph;
    for (const int32_t input : source.inputs) RoundToTrainedGrid(frame.slots[input]);
    Show(subgraph, source.inputs);
    for (int32_t n = 0; n < source.nodes.size(); ++n) {
      if (graph.folded[n]) continue;
      const Node& node = source.nodes[n];
      if (!spare_.empty()) LendBuffers(node, frame);
      const NodeSite site = {model, source, node, program_->options()};
      if (!repacked_[subgraph].empty() && repacked_[subgraph][n]) {
        PreparedNode for_this_run;
        TFLQ_RETURN_IF_ERROR(runner_.Run(site, frame.slots, {}, for_this_run));
      } else {
        TFLQ_RETURN_IF_ERROR(runner_.Run(site, frame.slots, graph.nodes[n], frame.own[n]));
      }
      Show(subgraph, node.outputs);
      if (observer_ != nullptr) observer_->OnNode(subgraph, n, frame.slots);
      TakeBuffersBack(node, n, frame);
    }
    return absl::OkStatus();
  }

  // The arena is planned for the shapes in the file. Tensors that outgrow it, as those of an image
  // of a free size do, pass their buffers on, or a session would hold all of them at once.
  void LendBuffers(const Node& node, Frame& frame) {
    for (const int32_t output : node.outputs) {
      Slot& slot = frame.slots[output];
      // The view still has the shape of the run before, which is the best guess.
      if (slot.storage.capacity() == 0) slot.storage = spare_.TakeNearest(slot.view.bytes());
    }
  }

  void TakeBuffersBack(const Node& node, int32_t n, Frame& frame) {
    for (const std::vector<int32_t>* side : {&node.inputs, &node.outputs}) {
      for (const int32_t tensor : *side) {
        if (tensor == kNoTensor) continue;
        Slot& slot = frame.slots[tensor];
        if (slot.storage.capacity() > 0 &&
            (frame.last_use[tensor] == n || slot.view.data == slot.planned))
          spare_.Give(std::exchange(slot.storage, {}));
      }
    }
  }

  void Show(int32_t subgraph, const std::vector<int32_t>& tensors) {
    if (observer_ == nullptr) return;
    for (const int32_t tensor : tensors)
      observer_->OnTensor(subgraph, tensor, View(subgraph, tensor));
  }

  std::shared_ptr<const Program> program_;
  RepackedNodes repacked_;
  std::vector<Frame> frames_;
  std::vector<int32_t> opened_;
  NodeRunner runner_;
  SpareBuffers spare_;
  Feedback feedback_;
  Observer* observer_ = nullptr;
  std::map<std::string, int32_t> handles_;
  std::deque<Array> states_;
  std::vector<TensorView> staged_;
  int32_t current_ = 0;
  int64_t depth_ = 0;
  int64_t iterations_ = 0;
};

Session::Session(std::shared_ptr<const Program> program, RepackedNodes repacked)
    : impl_(std::make_unique<Impl>(std::move(program), std::move(repacked))) {}
Session::~Session() = default;

const Program& Session::program() const { return impl_->program(); }
Host& Session::host() { return *impl_; }
void Session::SetObserver(Observer* observer) { impl_->SetObserver(observer); }
void Session::ResetState() { impl_->ResetState(); }
int64_t Session::HeldBytes() const { return impl_->HeldBytes(); }

absl::Status Session::Run(const Entry& entry, std::span<const Array> inputs) {
  return impl_->Run(entry, inputs);
}

const TensorView& Session::Output(const Entry& entry, size_t i) const {
  return impl_->View(entry.subgraph, entry.outputs[i].tensor);
}

}  // namespace tflq
