#ifndef TFLQ_CONVERTER_TARGETS_KERNEL_FAULTS_H_
#define TFLQ_CONVERTER_TARGETS_KERNEL_FAULTS_H_

#include <algorithm>
#include <span>
#include <string_view>

#include "converter/targets/release.h"
#include "graph/editor.h"
#include "runtime/op_def.h"

namespace tflq {

struct RepairOptions {
  const RuntimeOptions& runtime;
  // No tensor may be wider than 8 bits where an int8 form exists.
  bool integer_only = false;
  std::optional<Release> release;
  // The number of float operators has no limit.
  bool may_add_floats = false;
};

// A form that some kernel of a target computes wrongly or aborts on, and the way around it.
// tests/oracle/test_kernel_faults.py shows each fault in the real runtime, and its cure.
struct KernelFault {
  std::string_view name;
  std::vector<OpCode> codes;

  // These int8 inputs get a zero point of 0.
  uint32_t symmetric_inputs = 0;
  // The int8 output's scale is at least this, given those of the data inputs.
  float (*least_output_scale)(std::span<const float> inputs) = nullptr;
  // The operator is not given 16 bits.
  bool rules_out_int16 = false;
  // Respells a node of the quantized graph if it has the form.
  void (*repair)(GraphEditor&, int32_t id, const RepairOptions&) = nullptr;
  // For a fault that no single node has.
  void (*repair_graph)(Subgraph&, const RepairOptions&) = nullptr;

  bool Concerns(const Node& node) const { return std::ranges::count(codes, node.code) > 0; }
};
using KernelFaults = std::span<const KernelFault>;

KernelFaults LiteRtFaults();
KernelFaults MicroFaults();
KernelFaults GpuFaults();
// Rows for forms that an accelerator merely refuses.
KernelFaults GpuLowerings();
KernelFaults HexagonLowerings();
KernelFaults NpuLowerings();

// Lets a node read a copy of an operand, which a TRANSPOSE that moves nothing makes.
void CopyOperand(GraphEditor& editor, int32_t id, int operand);

// A computed tensor whose integers stand for values that float16 cannot hold, or null.
const Tensor* FirstPastFloat16(const Subgraph& graph);
// Scales all such tensors down without changing any integer, or else leaves the graph as it is.
void ShrinkToHalfPrecision(Subgraph& graph, const RepairOptions& options);

void RepairKernelFaults(KernelFaults faults, const RepairOptions& options, Model& quantized);
// Each repair sees one node, and puts reshapes around it. This merges them with their neighbours.
void MergeAddedReshapes(const RuntimeOptions& runtime, Model& quantized);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_KERNEL_FAULTS_H_
