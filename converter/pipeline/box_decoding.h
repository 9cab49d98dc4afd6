#ifndef TFLQ_CONVERTER_PIPELINE_BOX_DECODING_H_
#define TFLQ_CONVERTER_PIPELINE_BOX_DECODING_H_

#include "converter/pipeline/state.h"

// A detector's last layers predict each box relative to its cell of a grid. Many exports then
// decode the boxes in the graph: they add the cell's position, scale the sum to the image, and join
// it with the scores. In int8 that sum has 256 levels for the whole image, so a coordinate moves by
// several pixels however exact the layers were, and small boxes lose their overlap with the truth.
// SQNR hardly shows this, because the positions of the cells are most of the signal.
//
// So the decoding is found by its structure, and gets a wider precision. It has no weights, and so
// adds almost nothing to the file.

namespace tflq {

// For each node of a normalized subgraph, whether it is part of such a decoding.
std::vector<bool> FindBoxDecoding(const Subgraph& graph, const RuntimeOptions& runtime);

// The precision to widen these nodes to.
// Float, unless that passes the limit on float operators. Then int16, unless that adds float
// operators beyond the limit too, as it does where a kernel lacks int16.
absl::StatusOr<std::optional<Precision>> AffordablePrecision(PipelineState& state,
                                                             std::span<const NodeId> nodes);

// Makes each decoding a region, and asks for it in float, or in int16 where the outputs are int16
// or float would pass the limit on float operators. Where it has to stay in int8, warns of the
// cost.
absl::Status WidenBoxDecoding(PipelineState& state);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_BOX_DECODING_H_
