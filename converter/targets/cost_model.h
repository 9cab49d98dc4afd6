#ifndef TFLQ_CONVERTER_TARGETS_COST_MODEL_H_
#define TFLQ_CONVERTER_TARGETS_COST_MODEL_H_

#include <array>
#include <span>
#include <string_view>

#include "runtime/kernel.h"

namespace tflq {

// Predicts inference time from each operator's work and a measured cost for each unit of it. The
// unit is a multiply-add in a layer, and otherwise an element of the operator's largest tensor. It
// is good for telling a fast form from one that is several times as slow, and no more.

// Cases of an operator that a runtime runs in another kernel.
enum class CostVariant {
  kUsual,
  kLargeWindow,  // a depthwise window of over 25 taps
  kVector,       // a dense layer on so few rows that reading the weights takes the time
  kConstant,     // a matrix product with constant weights
};

// XNNPACK has depthwise kernels for up to this many taps.
inline constexpr int64_t kMostFastTaps = 25;

struct CostRow {
  std::string_view type;
  // Nanoseconds for a unit in float, int8, int16 and dynamic range; 0 where there is no such form.
  std::array<float, 4> nanoseconds;
  CostVariant variant = CostVariant::kUsual;
};

using CostTable = std::span<const CostRow>;
CostTable LiteRtCosts();
CostTable MicroCosts();

// For a float or a quantized node.
double Nanoseconds(CostTable costs, const Subgraph& graph, const Node& node,
                   const RuntimeOptions& runtime);
// Each subgraph counts once.
double Nanoseconds(CostTable costs, const Model& model, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_COST_MODEL_H_
