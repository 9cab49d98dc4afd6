#ifndef TFLQ_GRAPH_REPLACEMENT_H_
#define TFLQ_GRAPH_REPLACEMENT_H_

#include <string_view>
#include <vector>

#include "graph/editor.h"

namespace tflq {

// A node without outputs, with the option table that its operator needs.
Node MakeNode(OpCode code, std::vector<int32_t> inputs, Activation activation = Activation::kNone);

// Builds what takes the place of one node, or of the nodes that a pattern matched:
//
//   Replacement with(editor, *match);
//   const int32_t factor = with.Add("reciprocal", MakeNode(kRsqrt, {y}));
//   with.Finish(MakeNode(kMul, {x, factor}));
//
// Each new node and tensor is a step of the root or of its output, in origin and in name. So within
// one replacement, steps must differ.
class Replacement {
 public:
  Replacement(GraphEditor& editor, int32_t root) : Replacement(editor, std::vector{root}) {}
  // The root comes first.
  Replacement(GraphEditor& editor, std::vector<int32_t> matched);

  // The root's first output, which the replacement will write too.
  int32_t output() const { return output_; }

  // Constants.
  int32_t Floats(std::string_view step, Shape shape, std::vector<float> values);
  int32_t Scalar(std::string_view step, float value) { return Floats(step, {}, {value}); }
  int32_t Ints(std::string_view step, std::vector<int32_t> values);

  // Inserts a node before the root, and returns its new output. That has the type and shape which
  // follow from the inputs, for TRANSPOSE, SHAPE and operators that keep or broadcast shapes.
  int32_t Add(std::string_view step, Node node);
  // For all other operators. The type is that of the first input, and -1 is an open extent.
  int32_t Add(std::string_view step, Node node, Shape shape);

  // Puts a node in the root's place, to write its outputs. Matched nodes that nothing reads any
  // more are erased, and the new node absorbs their origins.
  void Finish(Node node, std::string_view step = "");

 private:
  int32_t AddStepTensor(std::string_view step, Tensor tensor);
  int32_t AddStepNode(std::string_view step, Node node, Tensor output);

  GraphEditor& editor_;
  std::vector<int32_t> matched_;
  int32_t output_;
};

}  // namespace tflq

#endif  // TFLQ_GRAPH_REPLACEMENT_H_
