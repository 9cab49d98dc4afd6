#ifndef TFLQ_RUNTIME_KERNEL_H_
#define TFLQ_RUNTIME_KERNEL_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/limits.h"
#include "base/status.h"
#include "graph/model.h"

// What an operator's code sees. Its prepare function checks the operands, sets the output shapes
// and precomputes; the kernel that it returns only computes. A kernel is shared by all threads, so
// it changes nothing it captured, and it never reads or writes past the end of a tensor.

namespace tflq {

class Observer;
struct OpDef;

// Runtimes round differently in a few operators, so bit-exactness is always to one of them.
enum class Runtime { kLiteRt, kMicro };

// An output that the caller hands back as an input of the next run. Both by their names in Entry.
struct FedBackState {
  std::string output;
  std::string input;
};

struct RuntimeOptions {
  Runtime rounding = Runtime::kLiteRt;
  // Use the plain Eigen kernels, which are the specification, in place of the tuned ones.
  bool reference_kernels = false;
  Limits limits;
  // Custom operators from the caller; they go before the registry's.
  std::vector<std::shared_ptr<const OpDef>> custom_ops;
  // A session feeds these back itself. It takes the input from the sample only in its first run.
  std::vector<FedBackState> fed_back;
  // For tracing a decoder's layers. It takes only so many steps of a token sequence, with caches of
  // the length in the file.
  int64_t most_decode_steps = INT64_MAX;
  // Padding stays out of statistics and fits, and dense layers leave out the rows that a session's
  // observer calls padding. For a model that PaddingIsInert has passed.
  bool skips_padding = false;
  // Large dense layers with float data read their weights where they lie, and keep no packed or
  // widened copy. For language models, whose weights may not fit the memory.
  bool streams_weights = false;
  // The entry for token sequences gives the logits of all positions. Otherwise it gives those of
  // the last few, since a long text's can take gigabytes; SequenceRun has them all, piece by piece.
  bool gives_all_logits = false;
};

// A tensor as it is now: its shape may differ from the one in the file.
struct TensorView {
  const Tensor* tensor = nullptr;
  DType type = DType::kFloat32;
  Shape shape;
  void* data = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  // A negative axis counts from the end.
  int32_t dim(int axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  int64_t size() const { return NumElements(shape); }
  int64_t bytes() const { return ByteSize(type, size()); }
  const QuantParams& quant() const { return tensor->quant; }
  Affine affine() const { return tensor->quant.affine(); }

  template <typename T>
  T* As() const {
    return static_cast<T*>(data);
  }
  template <typename T>
  std::span<T> Span() const {
    return {As<T>(), static_cast<size_t>(size())};
  }
};

// Memory that only grows, aligned for any vector load.
class Storage {
 public:
  // The contents are lost when it grows.
  void* Reserve(size_t bytes);
  size_t capacity() const { return capacity_; }

 private:
  struct Free {
    void operator()(void* memory) const;
  };
  std::unique_ptr<void, Free> memory_;
  size_t capacity_ = 0;
};

// A view and the memory behind it: a place in the arena while it fits, else its own storage.
struct Slot {
  TensorView view;
  void* planned = nullptr;
  int64_t planned_bytes = 0;
  Storage storage;

  absl::Status Resize(const Shape& shape, const Limits& limits);
};

// Fails for a negative extent or a shape past the limits.
absl::Status CheckShape(DType type, const Shape& shape, const Limits& limits);

// What kernels with state or subgraphs need of the interpreter.
class Host {
 public:
  virtual ~Host() = default;

  // The results stay valid until that subgraph is called again; they may be passed back to it.
  virtual absl::StatusOr<std::span<const TensorView* const>> Call(
      int32_t subgraph, std::span<const TensorView* const> arguments) = 0;
  // Fails past Limits::loop_iterations.
  virtual absl::Status CountIteration() = 0;
  // State that lives until the session is reset, such as a resource variable or a generator. The
  // handle is the same for the same name. A new one has no bytes.
  virtual int32_t StateHandle(const std::string& name) = 0;
  // Null for a handle that was never given out.
  virtual Array* State(int32_t handle) = 0;
  // Shows calibration values that exist only inside a float operator, such as an LSTM's cell at
  // each step. The operator's `plan_operands` gets the range of each probe.
  virtual void Probe(const Node& node, int probe, std::span<const float> values) = 0;
  // How many of a tensor's values come before padding whose results nothing needs.
  virtual int64_t ValuesBeforePadding(int32_t /*tensor*/) { return INT64_MAX; }
  // For a kernel that runs nodes itself. May be null.
  virtual Observer* observer() { return nullptr; }
};

class Operands {
 public:
  const Node& node() const { return *node_; }
  const RuntimeOptions& runtime() const { return *runtime_; }
  int num_inputs() const { return static_cast<int>(node_->inputs.size()); }
  int num_outputs() const { return static_cast<int>(node_->outputs.size()); }
  bool has_input(int i) const { return node_->input(i) != kNoTensor; }
  // Inputs below OpDef::min_inputs are always there. One that `is_variable` may be written to.
  const TensorView& input(int i) const { return slots_[node_->inputs[i]].view; }
  const TensorView& output(int i = 0) const { return slots_[node_->outputs[i]].view; }

 protected:
  Operands(const Node& node, std::span<Slot> slots, const RuntimeOptions& runtime)
      : node_(&node), slots_(slots), runtime_(&runtime) {}

  const Node* node_;
  std::span<Slot> slots_;
  const RuntimeOptions* runtime_;
};

// Shapes, types and parameters are known here. Only constants have values, unless RequireValues
// says otherwise. A kernel is prepared again whenever an input's shape changes.
class PrepareContext : public Operands {
 public:
  PrepareContext(const Model& model, const Subgraph& graph, const Node& node, std::span<Slot> slots,
                 const RuntimeOptions& runtime, bool values_known);

  const Model& model() const { return *model_; }
  const Subgraph& graph() const { return *graph_; }
  const Attributes& options() const { return node_->options; }
  bool is_constant(int i) const { return input(i).tensor->is_constant() || input(i).size() == 0; }

  // Asks for an input's values, because shapes depend on them. For one that is not constant this
  // fails at first; return that status, and the operator is prepared before each run instead.
  absl::Status RequireValues(int i);
  // RequireValues, then the values of an input of any integer type.
  absl::StatusOr<std::vector<int64_t>> Ints(int i);
  // Outputs that are given no shape keep the one in the file.
  absl::Status SetOutputShape(int i, Shape shape);

  bool used_values() const { return used_values_; }
  std::vector<Shape> TakeOutputShapes() { return std::move(output_shapes_); }

 private:
  const Model* model_;
  const Subgraph* graph_;
  bool values_known_;
  bool used_values_ = false;
  std::vector<Shape> output_shapes_;
};

class RunContext : public Operands {
 public:
  static constexpr int kScratchBuffers = 4;

  RunContext(const Node& node, std::span<Slot> slots, const RuntimeOptions& runtime,
             std::span<Storage, kScratchBuffers> scratch, Host& host)
      : Operands(node, slots, runtime), scratch_(scratch), host_(&host) {}

  // This thread's own memory, with any contents.
  template <typename T>
  T* Scratch(int64_t count, int buffer = 0) const {
    return static_cast<T*>(scratch_[buffer].Reserve(count * sizeof(T)));
  }
  // For an output whose shape is known only once it is computed. Its contents are lost.
  absl::Status ResizeOutput(int i, const Shape& shape) const {
    return slots_[node_->outputs[i]].Resize(shape, runtime_->limits);
  }
  Host& host() const { return *host_; }

 private:
  std::span<Storage, kScratchBuffers> scratch_;
  Host* host_;
};

// Outputs never share memory with inputs. The interpreter puts the operator's name before errors.
using Kernel = std::function<absl::Status(const RunContext&)>;

}  // namespace tflq

#endif  // TFLQ_RUNTIME_KERNEL_H_
