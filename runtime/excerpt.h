#ifndef TFLQ_RUNTIME_EXCERPT_H_
#define TFLQ_RUNTIME_EXCERPT_H_

#include <memory>
#include <span>
#include <vector>

#include "runtime/session.h"

namespace tflq {

// Some nodes of a subgraph, run as a model of their own. A pass can then learn what they compute by
// trying them, however an exporter has spelled it.
class Excerpt {
 public:
  // The nodes are in the order of execution, and read only constants, `inputs` and each other.
  // Only the tensors of `graph` are used, so it may be in an editor's hands.
  static absl::StatusOr<Excerpt> Of(const Subgraph& graph, std::vector<Node> nodes,
                                    const std::vector<int32_t>& inputs,
                                    const std::vector<int32_t>& outputs,
                                    const RuntimeOptions& options);

  // The real values of each output. Any thread may call this.
  absl::StatusOr<std::vector<std::vector<float>>> Run(std::span<const Array> inputs) const;

 private:
  std::shared_ptr<const Program> program_;
  Entry entry_;
};

// Values in the type and shape of a float32, int32, int64 or bool tensor. They repeat to fill it.
Array ArrayFor(const Tensor& tensor, std::span<const float> values);

}  // namespace tflq

#endif  // TFLQ_RUNTIME_EXCERPT_H_
