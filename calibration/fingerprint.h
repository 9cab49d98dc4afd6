#ifndef TFLQ_CALIBRATION_FINGERPRINT_H_
#define TFLQ_CALIBRATION_FINGERPRINT_H_

#include <bit>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "graph/model.h"

namespace tflq {

// Feeds a hash with what a model computes. `Hash` has Add for a word and for bytes, and value.
// Stored statistics depend on every step of this.

template <typename Hash>
void AddText(Hash& hash, const std::string& text) {
  hash.Add(std::span(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
}

template <typename Hash>
void AddList(Hash& hash, const std::vector<int32_t>& list) {
  hash.Add(list.size());
  for (const int32_t value : list) hash.Add(static_cast<uint32_t>(value));
}

// The fields' order does not count, nor do those that are zero or empty, so that the schema can
// gain fields without changing any fingerprint.
template <typename Hash>
uint64_t HashOfOptions(const Attributes& options) {
  uint64_t sum = 0;
  for (const auto& [name, field] : options.fields()) {
    Hash hash;
    AddText(hash, name);
    const auto add = [&]<typename T>(const T& value) {
      if constexpr (std::is_arithmetic_v<T>) {
        hash.Add(std::bit_cast<uint64_t>(value));
      } else {
        hash.Add(std::span(reinterpret_cast<const uint8_t*>(value.data()),
                           std::span(value).size_bytes()));
      }
      if (value != T()) sum += hash.value();
    };
    std::visit(add, field);
  }
  return sum;
}

template <typename Hash>
uint64_t Fingerprint(const Model& model) {
  Hash hash;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      hash.Add(static_cast<uint64_t>(tensor.type));
      AddText(hash, tensor.name);
      AddList(hash, tensor.shape);
      hash.Add(tensor.data.span());
      for (const float scale : tensor.quant.scale) hash.Add(std::bit_cast<uint32_t>(scale));
      for (const int64_t zero_point : tensor.quant.zero_point) hash.Add(zero_point);
    }
    for (const Node& node : graph.nodes) {
      hash.Add(static_cast<uint64_t>(node.code));
      AddText(hash, node.custom_name);
      hash.Add(node.custom_options.span());
      hash.Add(HashOfOptions<Hash>(node.options));
      AddList(hash, node.inputs);
      AddList(hash, node.outputs);
    }
  }
  return hash.value();
}

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_FINGERPRINT_H_
