#ifndef TFLQ_CONVERTER_TRANSFORMER_STREAMS_H_
#define TFLQ_CONVERTER_TRANSFORMER_STREAMS_H_

#include <set>
#include <vector>

#include "converter/transformer/parts.h"

namespace tflq {

// A residual stream is the tensors that sums and copies of whole rows lead from layers to norms. A
// pre-norm model has one. A post-norm model has one for each norm, whose output enters the next.
struct Stream {
  int32_t width = 0;
  // A layer or a table writes to it, so a rotation can happen before any rounding.
  bool has_writer = false;
  bool has_layer_norm = false;
  // Only layer norms read it, so its rows' means are of no use to anything.
  bool can_be_centred = true;
};

struct Streams {
  std::vector<Stream> streams;
  std::vector<Norm> norms;
  // For each tensor, its stream or -1.
  std::vector<int32_t> stream_of;
  // For each node, the norm that it is a part of, or -1.
  std::vector<int32_t> norm_of;
};

// Norms that have a gain or shift of their own are passed over. A table that `tied` holds is also
// the weights of a layer, which needs the means of its rows.
Streams FindStreams(const GraphEditor& editor, std::vector<Norm> norms,
                    const std::set<const uint8_t*>& tied);

// A dense layer or a plain convolution without an activation: [width, depth] weights.
std::optional<DenseWeights> WriterAt(const GraphEditor& editor, int32_t id);

// If rotating the rows of some inputs rotates those of the output, their positions. Otherwise none.
std::vector<int> RotatingOperands(const GraphEditor& editor, const Node& node);

// For a node that does to x * gain + shift what it does to x, with the same gain and shift: the
// position of x.
std::optional<int> PassingOperand(const GraphEditor& editor, const Node& node);
// For a product or sum of x with a constant for each channel: the position of x.
std::optional<int> AffineOperand(const GraphEditor& editor, const Node& node);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_STREAMS_H_
