#ifndef TFLQ_CONVERTER_SYNTHESIS_SYNTHESIZE_H_
#define TFLQ_CONVERTER_SYNTHESIS_SYNTHESIZE_H_

#include <map>
#include <string>

#include "calibration/pixel_input.h"
#include "calibration/sample_loop.h"
#include "verification/output_kind.h"

// Calibration images from the model alone. Each is drawn at random (canvas.h), and then takes a few
// steps down the gradient toward a confident answer (aims.h). This follows Haroush et al. (2020),
// "The Knowledge Within", but cannot use their statistics of batch normalization, which a converted
// model has folded away.

namespace tflq {

struct SynthesisRequest {
  // The entry's key. It has one input.
  std::string signature;
  PixelInput input;
  uint64_t seed = 0;
  // 0 sets no limit.
  int64_t most_images = 0;
  std::map<std::string, OutputKind> output_kinds = {};
};

struct Synthesis {
  SourcePtr samples;
  // That each image took. With 0, `obstacle` says why they were only drawn.
  int steps = 0;
  std::string obstacle;
};

// `model` is normalized. The result does not depend on the number of threads.
absl::StatusOr<Synthesis> Synthesize(const Model& model, const SynthesisRequest& request,
                                     const RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SYNTHESIS_SYNTHESIZE_H_
