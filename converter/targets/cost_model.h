#ifndef TFLQ_CONVERTER_TARGETS_COST_MODEL_H_
#define TFLQ_CONVERTER_TARGETS_COST_MODEL_H_

#include <span>
#include <string_view>

#include "runtime/kernel.h"

namespace tflq {

// Predicts inference time on one thread from each operator's work, at prices that
// benchmarks/operator_costs.py measured.

// Cases of an operator that a runtime runs in another kernel.
enum class CostVariant {
  kUsual,
  kLargeWindow,  // a depthwise window of over 25 taps
  kConstant,     // a matrix product with constant weights
  kFourBits,     // the weights' width
  kTwoBits,
  kBlocks,      // weights with a scale for each block
  kBroadcast,   // one operand is repeated along the other
  kLastAxis,    // a reduction of rows
  kRequantize,  // a QUANTIZE of integers
};

// Nanoseconds for each kind of work.
struct Price {
  // NOLINTNEXTLINE(google-explicit-constructor): most prices in the tables are one number.
  constexpr Price(double unit = 0, double run = 0, double weight = 0, double input = 0,
                  int tile = 1, int lanes = 1)
      : unit(unit), run(run), weight(weight), input(input), tile(tile), lanes(lanes) {}

  // A multiply-add in a layer, and otherwise an element of the largest tensor.
  double unit;
  // An output of a layer, and otherwise a run of adjacent elements that one loop handles.
  double run;
  // Reading one of a layer's weights, and preparing one of its inputs.
  double weight;
  double input;
  // A layer's kernel rounds its output and input channels up to multiples of these.
  int tile;
  int lanes;
};

struct CostRow {
  std::string_view type;
  // In float, int8, int16 and dynamic range; 0 where there is no such form. Weight-only layers
  // compute in float.
  Price forms[4];
  CostVariant variant = CostVariant::kUsual;
};

struct CostTable {
  // The runtime's own kernels.
  std::span<const CostRow> builtin;
  // For the nodes that XNNPACK takes. Empty if the runtime does not have it.
  std::span<const CostRow> xnnpack;
};

// On a processor with int8 dot-product instructions, and on one without.
CostTable LiteRtCosts();
CostTable LiteRtCostsWithoutDotProducts();
CostTable MicroCosts();

// For a float or a quantized node.
double Nanoseconds(CostTable costs, const Subgraph& graph, const Node& node,
                   const RuntimeOptions& runtime);
// Each subgraph counts once.
double Nanoseconds(CostTable costs, const Model& model, const RuntimeOptions& runtime);

// XNNPACK makes padding around an image a part of the one convolution that reads it, unless that
// first quantizes its input.
bool IsFusedPad(CostTable costs, const Subgraph& graph, const Node& pad);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_COST_MODEL_H_
