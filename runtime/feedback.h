#ifndef TFLQ_RUNTIME_FEEDBACK_H_
#define TFLQ_RUNTIME_FEEDBACK_H_

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/kernel.h"

namespace tflq {

// Does for a session what the caller of a streaming model does: it keeps some outputs of one run,
// and hands them to inputs of the next.
class Feedback {
 public:
  explicit Feedback(std::span<const FedBackState> states);

  // Null unless this input is state, and an earlier run has given its output. The array lasts until
  // the next call for the same input.
  const Array* ValueFor(std::string_view name, const Tensor& input);
  void Keep(std::string_view name, const TensorView& output);
  void Reset();

 private:
  struct Link {
    FedBackState names;
    // Real values where the output is quantized, since the input may have another scale.
    std::optional<Array> kept;
    // A session reads its inputs in place, so they must not change while it keeps its outputs.
    Array fed;
  };

  std::vector<Link> links_;
};

}  // namespace tflq

#endif  // TFLQ_RUNTIME_FEEDBACK_H_
