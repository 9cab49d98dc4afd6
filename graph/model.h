#ifndef TFLQ_GRAPH_MODEL_H_
#define TFLQ_GRAPH_MODEL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "graph/attributes.h"
#include "graph/op_code.h"
#include "graph/origin.h"
#include "graph/quant_params.h"
#include "graph/types.h"

// A model as plain values. Copying one is cheap, since constants share their bytes.

namespace tflq {

// Stands in for an optional input that is left out.
inline constexpr int32_t kNoTensor = -1;

struct SparseDimension {
  bool compressed = false;
  int32_t dense_size = 0;
  std::vector<int32_t> segments;
  std::vector<int32_t> indices;
};

struct Sparsity {
  std::vector<int32_t> traversal_order;
  std::vector<int32_t> block_map;
  std::vector<SparseDimension> dimensions;
};

struct VariantElement {
  Shape shape;
  DType type = DType::kFloat32;
  bool has_rank = false;
};

// Parameters that training fixed for a float tensor, lifted from its quantize/dequantize pair.
struct TrainedParams {
  DType type = DType::kInt8;
  QuantParams quant;
};

struct Tensor {
  std::string name;
  DType type = DType::kFloat32;
  Shape shape;
  // Like `shape`, with -1 for extents that may change. Empty where none may.
  Shape shape_signature;
  bool has_rank = false;
  // State that an operator updates in place, such as an LSTM's cell.
  bool is_variable = false;
  // Aligned for the element type. Empty unless the tensor is constant.
  Bytes data;
  QuantParams quant;
  std::optional<Sparsity> sparsity;
  std::vector<VariantElement> variant_elements;
  uint32_t external_buffer = 0;
  // Never written to a file. A constant that has it holds values that lie on its grid.
  std::optional<TrainedParams> trained;
  // Never written to a file. Computed tensors with equal origins hold equal values.
  Origin origin;
  // Never written to a file. Bit i is set if axis i follows the inputs when an app resizes them,
  // although the user's file does not say so. See converter/extents/extents.h.
  uint32_t undeclared_axes = 0;

  // The shape, with -1 for the extents that may change.
  const Shape& open_shape() const { return shape_signature.empty() ? shape : shape_signature; }
  // Whether resizing changes an extent that open_shape() gives as a number.
  bool is_resizable() const {
    for (size_t axis = 0; axis < shape.size() && axis < 32; ++axis) {
      if ((undeclared_axes >> axis & 1) != 0 && open_shape()[axis] >= 0) return true;
    }
    return false;
  }
  bool is_constant() const { return !data.empty(); }
  int64_t size() const { return NumElements(shape); }
};

struct Node {
  OpCode code = OpCode::kAdd;
  std::string custom_name;
  int32_t version = 1;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  std::vector<int32_t> intermediates;
  Attributes options;
  Bytes custom_options;
  std::vector<bool> mutating_variable_inputs;
  int32_t debug_metadata_index = -1;

  // The fields below are never written to a file.
  Origin origin;
  // The other operators whose work it has taken over, such as a RELU that was fused into it.
  std::vector<Origin> absorbed;
  // An index into Subgraph::regions, or -1.
  int32_t region = -1;
  // In a quantized model: the index of the float node that this one came from, or -1 for a
  // conversion that was inserted.
  int32_t float_node = -1;
  // Bit i is set if a rewrite has relied on the file's extent for axis i of the first input. The
  // batch is exempt.
  uint32_t assumed_axes = 0;

  int32_t input(size_t i) const { return i < inputs.size() ? inputs[i] : kNoTensor; }
};

// Nodes that make up one thing, such as a composite operator or a detector's decoding. Searches
// give a region one precision, and reports give it one line.
struct Region {
  // In lower case: "composite".
  std::string kind;
  std::string name;
};

struct Subgraph {
  std::string name;
  std::vector<Tensor> tensors;
  // In the order of execution.
  std::vector<Node> nodes;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  int32_t debug_metadata_index = -1;

  // Never written to a file. The origin is the subgraph's index in the user's file.
  int32_t origin = -1;
  std::vector<Region> regions;
  // Normalization has relied on the shapes that the file gives the inputs, with their batch.
  bool assumes_input_shapes = false;
};

// A tensor keeps its index until RemoveUnusedTensors, however the graph is edited.
struct TensorId {
  int32_t subgraph = 0;
  int32_t tensor = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0.
  friend auto operator<=>(const TensorId&, const TensorId&) = default;
};

// A node's place in the order of execution.
struct NodeId {
  int32_t subgraph = 0;
  int32_t node = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0.
  friend auto operator<=>(const NodeId&, const NodeId&) = default;
};

struct NamedTensor {
  std::string name;
  int32_t tensor = 0;
};

struct Signature {
  std::string key;
  int32_t subgraph = 0;
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
};

struct Metadata {
  std::string name;
  Bytes data;
};

struct ExternalBuffer {
  uint32_t id = 0;
  uint32_t group = 0;
  uint64_t offset = 0;
  uint64_t length = 0;
  std::string packing;
};

// A zip archive of label files after the model. Its offsets count from the start of the file it
// was found in, where it began at `origin`.
struct AppendedArchive {
  Bytes data;
  uint64_t origin = 0;
};

struct Model {
  std::string description;
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;
  std::vector<Metadata> metadata;
  std::vector<Bytes> unnamed_metadata;
  std::vector<std::string> external_groups;
  std::vector<ExternalBuffer> external_buffers;
  AppendedArchive archive;
};

}  // namespace tflq

#endif  // TFLQ_GRAPH_MODEL_H_
