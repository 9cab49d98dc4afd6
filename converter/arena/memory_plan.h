#ifndef TFLQ_CONVERTER_ARENA_MEMORY_PLAN_H_
#define TFLQ_CONVERTER_ARENA_MEMORY_PLAN_H_

#include "runtime/kernel.h"

namespace tflq {

// Gives each tensor of a finished model its place in the arena, and stores that as Micro's offline
// plan. It stops improving the plan once the arena is within `goal` bytes.
void PlanMemory(Model& model, int64_t goal, const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_ARENA_MEMORY_PLAN_H_
