#ifndef TFLQ_CONVERTER_TARGETS_ACCELERATOR_H_
#define TFLQ_CONVERTER_TARGETS_ACCELERATOR_H_

#include <string>
#include <string_view>

#include "graph/model.h"

namespace tflq {

// Hardware that takes operators over from the CPU, as one toolchain compiles for it.
struct Accelerator {
  // With the toolchain that its table holds for.
  std::string_view name;
  // Why it does not take a float or quantized node, or "".
  std::string (*obstacle)(const Subgraph&, const Node&);
};

// These tables come from probing, by tests/oracle/accelerator_probes.py.
extern const Accelerator kLiteRtGpu;
extern const Accelerator kHexagon;
extern const Accelerator kRockchip;
// This one follows Vela's documented limits.
extern const Accelerator kEthosU;

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TARGETS_ACCELERATOR_H_
