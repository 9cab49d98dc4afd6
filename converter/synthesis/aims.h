#ifndef TFLQ_CONVERTER_SYNTHESIS_AIMS_H_
#define TFLQ_CONVERTER_SYNTHESIS_AIMS_H_

#include <vector>

#include "converter/gradients/backward.h"
#include "converter/synthesis/canvas.h"
#include "verification/output_kind.h"

// What a generated image is moved toward. Drawn images leave a model undecided, so ranges from them
// alone would clip every confident answer.

namespace tflq {

// One output, or one part of it, that can be made confident.
struct Aim {
  enum class Kind {
    // One of a row's scores wins. An embedding's values are taken as such scores too.
    kClass,
    // One of many scores that are nearly all off is on, as a detector's or a heat map's.
    kPeak,
    // A blob of pixels has one class, and the others have the first. A lone score is one pixel.
    kMask,
  };
  Kind kind = Kind::kClass;
  int32_t tensor = 0;
  // How many of its values belong to the batch's first image.
  int64_t size = 0;
  // They are logits otherwise.
  bool are_probabilities = false;
  // The elements that a peak may be at.
  std::vector<int32_t> places = {};
};

// From a run of the graph on a drawn image. Empty if no output has scores or an embedding.
std::vector<Aim> FindAims(const Subgraph& graph, std::span<const OutputMeaning> meanings,
                          const Tape& tape);

// The gradient of the cross-entropy toward an answer that `dice` draws. Equal dice give equal
// answers.
Gradient SlopeToward(const Aim& aim, Dice dice, const Tape& tape);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SYNTHESIS_AIMS_H_
