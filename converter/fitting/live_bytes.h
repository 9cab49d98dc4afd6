#ifndef TFLQ_CONVERTER_FITTING_LIVE_BYTES_H_
#define TFLQ_CONVERTER_FITTING_LIVE_BYTES_H_

#include <map>
#include <span>

#include "runtime/kernel.h"

// What a wavefront holds for each sample. `sizes` has the bytes of each tensor.

namespace tflq {

// The most that one sample holds where a wavefront stops, which is beside a layer. Only a layer's
// caches are live at a time, and the last layer is not run. Without `sizes`, tensors have those
// in the file.
int64_t BytesBesideLayers(const Subgraph& graph, const RuntimeOptions& runtime,
                          std::span<const int64_t> sizes = {});

// The convolutions whose inputs are better computed twice than held for all samples: once for the
// few patches that the fit takes, and again on the way past the layer. The widest tensors of a
// mobile network are several times as large as those just before them, and cheap to compute.
// Each comes with the bytes of its input on all samples.
std::map<int32_t, int64_t> LayersToRecompute(const Subgraph& graph, const RuntimeOptions& runtime,
                                             std::span<const int64_t> sizes, int64_t samples);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_FITTING_LIVE_BYTES_H_
