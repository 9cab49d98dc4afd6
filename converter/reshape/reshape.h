#ifndef TFLQ_CONVERTER_RESHAPE_RESHAPE_H_
#define TFLQ_CONVERTER_RESHAPE_RESHAPE_H_

#include <span>

#include "converter/core/graph_rewrite.h"

namespace tflq {

// Rewrites that make the graph faster to run, before it is calibrated. Most also save a rounding.
// They merge only nodes with equal choices, and leave alone whatever training has rounded.

// For every target.
std::span<const GraphRewrite> ReshapingPasses();

// Spells operators that XNNPACK leaves out in int8, or that LiteRT runs slowly or wrongly, in
// others.
std::span<const GraphRewrite> LiteRtPasses();
// Spellings of what TFLite Micro lacks.
std::span<const GraphRewrite> MicroPasses();
// Those that gain accuracy or time on a GPU or an NPU.
std::span<const GraphRewrite> AcceleratorPasses();

// Integer forms for operators that would stay in float. They go by RewriteContext::range_of.
std::span<const GraphRewrite> IntegerOnlyPasses();

// Replaces forms that a runtime computes wrongly. These are never turned off.
std::span<const GraphRewrite> RepairPasses();

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RESHAPE_RESHAPE_H_
