#ifndef TFLQ_TOOLS_HEAP_H_
#define TFLQ_TOOLS_HEAP_H_

namespace tflq::cli {

// Spares the process most of its page faults. The settings are global, so they belong to the
// program and not to the library. Does nothing without glibc.
void TuneHeap();

}  // namespace tflq::cli

#endif  // TFLQ_TOOLS_HEAP_H_
