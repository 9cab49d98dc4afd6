#ifndef TFLQ_CONVERTER_TRANSFORMER_NODES_H_
#define TFLQ_CONVERTER_TRANSFORMER_NODES_H_

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "converter/reshape/passes.h"
#include "runtime/excerpt.h"

namespace tflq {

// What the recognizers and rewrites of transformers ask of single nodes, and the nodes that they
// build. A row is one token's vector, along the last axis.

// The length of a tensor's rows.
int32_t WidthOf(const Tensor& tensor);
Shape WithWidth(Shape shape, int32_t width);

// The positions of a node's float inputs that are not constant.
std::vector<int> ComputedOperands(const GraphEditor& editor, const Node& node);
// Each row of its one output is a row of an input or zero, or a mean of such rows.
bool MovesWholeRows(const GraphEditor& editor, const Node& node);

// The nodes, which may be in any order, as an excerpt. Ids must be in the order of execution.
std::optional<Excerpt> ExcerptOf(const GraphEditor& editor, std::vector<int32_t> nodes,
                                 const std::vector<int32_t>& inputs,
                                 const std::vector<int32_t>& outputs,
                                 const RuntimeOptions& runtime);

// The constants of a dense layer: y = x W' + b.
struct DenseWeights {
  int32_t units = 0;
  int32_t depth = 0;
  // [units, depth]
  Bytes matrix;
  // Empty without one.
  std::vector<float> bias;

  std::span<const float> Row(int64_t unit) const {
    return matrix.As<float>().subspan(unit * depth, depth);
  }
};

// Of a FULLY_CONNECTED with constant float weights that reads whole rows.
std::optional<DenseWeights> DenseAt(const GraphEditor& editor, int32_t id);
// Gives a FULLY_CONNECTED or CONV_2D new constants of the same shapes.
void SetWeights(GraphEditor& editor, int32_t id, const DenseWeights& weights);
// A layer that keeps the input's rank, with its constants as steps of the replacement.
Node DenseNode(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input,
               const DenseWeights& weights);
int32_t AddDense(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input,
                 const DenseWeights& weights);

Node MatrixProductNode(int32_t left, int32_t right, bool transposes_right);
// The tensor itself if it has that shape.
int32_t AddReshape(GraphEditor& editor, Replacement& with, std::string_view step, int32_t input,
                   const Shape& shape);
// Each row's mean square, in a row of width 1.
int32_t AddMeanOfSquares(GraphEditor& editor, Replacement& with, std::string_view step,
                         int32_t input);
// Each row's sum of squares, in a row of width 1. It is a product of the row with itself, so the
// squares are summed in 32 bits and never rounded.
int32_t AddSumOfSquares(GraphEditor& editor, Replacement& with, std::string_view step,
                        int32_t input);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMER_NODES_H_
