#ifndef TFLQ_GRAPH_EDIT_H_
#define TFLQ_GRAPH_EDIT_H_

#include <string>
#include <vector>

#include "graph/model.h"

namespace tflq {

int32_t AddTensor(Subgraph& graph, Tensor tensor);

// A computed tensor with the shape of `like`.
Tensor TensorLike(const Tensor& like, std::string name, DType type, QuantParams quant = {});

template <typename T>
Tensor ConstantTensor(std::string name, DType type, Shape shape, std::vector<T> values) {
  return {.name = std::move(name),
          .type = type,
          .shape = std::move(shape),
          .has_rank = true,
          .data = Bytes::Of(std::move(values))};
}

// Drops the tensors that nothing names, and renumbers the rest everywhere.
void RemoveUnusedTensors(Model& model);

}  // namespace tflq

#endif  // TFLQ_GRAPH_EDIT_H_
