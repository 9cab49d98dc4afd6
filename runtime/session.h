#ifndef TFLQ_RUNTIME_SESSION_H_
#define TFLQ_RUNTIME_SESSION_H_

#include <memory>
#include <span>

#include "graph/query.h"
#include "runtime/program.h"

namespace tflq {

// Sees values as they are computed, while they are still in cache.
class Observer {
 public:
  virtual ~Observer() = default;

  // For each input of a subgraph as it is entered, and each output of each node.
  virtual void OnTensor(int32_t /*subgraph*/, int32_t /*tensor*/, const TensorView&) {}
  // After a node ran. Its inputs and outputs are in `slots`, by tensor index.
  virtual void OnNode(int32_t /*subgraph*/, int32_t /*node*/, std::span<const Slot> /*slots*/) {}
  // See Host::Probe.
  virtual void OnProbe(int32_t /*subgraph*/, const Node&, int /*probe*/, std::span<const float>) {}
  // See Host::ValuesBeforePadding. It is asked only under RuntimeOptions::skips_padding.
  virtual int64_t ValuesBeforePadding(int32_t /*subgraph*/, int32_t /*tensor*/,
                                      const TensorView& view) {
    return view.size();
  }
};

// For each subgraph and node, whether it packs its weights in each run; see repacking.h. Lists
// without such a node may be empty.
using RepackedNodes = std::vector<std::vector<bool>>;

// One thread's arena and state for a program.
class Session {
 public:
  explicit Session(std::shared_ptr<const Program> program, RepackedNodes repacked = {});
  ~Session();

  const Program& program() const;
  void SetObserver(Observer* observer);
  // For code that runs the program's nodes itself.
  Host& host();

  // `inputs` lines up with entry.inputs, and must outlive the use of the outputs. Float32 values
  // for a quantized input are quantized; all others must have the input's type. A shape may differ
  // from the model's where its shape signature allows.
  absl::Status Run(const Entry& entry, std::span<const Array> inputs);
  // The value of entry.outputs[i], until the next run.
  const TensorView& Output(const Entry& entry, size_t i) const;

  // Puts variables and all other state back as they were before the first run.
  void ResetState();

  // About how much memory the runs so far have left it with.
  int64_t HeldBytes() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Points an input's slot at a sample's array, or quantizes the array into it; see Session::Run.
absl::Status BindInput(const Array& value, Slot& slot, const Limits& limits);

// A numeric or bool view's real values, dequantized where it has parameters.
void ToReal(const TensorView& view, std::vector<float>& values);
Array ToArray(const TensorView& view);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_SESSION_H_
