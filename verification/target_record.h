#ifndef TFLQ_VERIFICATION_TARGET_RECORD_H_
#define TFLQ_VERIFICATION_TARGET_RECORD_H_

#include <cstdint>
#include <string>
#include <vector>

namespace tflq {

struct CpuFallback {
  int32_t subgraph = 0;
  // "CONV_2D"
  std::string type;
  // The name of its first output.
  std::string name;
  std::string reason;
};

// What a converted model needs of its target.
struct TargetRecord {
  // The oldest release that runs the model correctly, such as "tflite-2.14". Only for LiteRT.
  std::string oldest_runtime;
  // The operators that XNNPACK leaves to slower kernels. Only for LiteRT.
  std::vector<CpuFallback> not_delegated;
  // The predicted inference time over the float model's; 0 where there is no prediction.
  double time_ratio = 0;

  // The methods to call on a MicroMutableOpResolver, sorted: "AddConv2D". For an Ethos-U, those
  // that the model needs once Vela has compiled it.
  std::vector<std::string> resolver_calls;
  // Enough for TFLite Micro with CMSIS-NN, and with its reference kernels. 0 for an Ethos-U, where
  // Vela plans the memory.
  int64_t arena_bytes = 0;
  int64_t reference_arena_bytes = 0;
  std::vector<CpuFallback> cpu_fallbacks;
};

}  // namespace tflq

#endif  // TFLQ_VERIFICATION_TARGET_RECORD_H_
