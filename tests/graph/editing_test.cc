#include <algorithm>
#include <random>

#include "graph/pattern.h"
#include "graph/print.h"
#include "graph/replacement.h"
#include "graph/validate.h"
#include "tests/support/expect.h"
#include "tests/support/model_builder.h"

namespace tflq::testing {
namespace {

class Editing : public ::testing::Test, public ModelBuilder {
 protected:
  int32_t Step(OpCode code, std::vector<int32_t> inputs, Attributes options = {}) {
    return ModelBuilder::Op(code, std::move(inputs), {2, 3}, std::move(options));
  }
  Model Marked() {
    Model model = Build();
    MarkOrigins(model);
    return model;
  }
  // Whether the pattern matches at the last node.
  bool Matches(const Pattern& pattern) {
    const int32_t last = std::ssize(graph().nodes) - 1;
    return pattern.MatchAt(GraphEditor(graph()), last).has_value();
  }

  const int32_t x_ = Input("x", {2, 3});
  int32_t a_ = kNoTensor;
  int32_t b_ = kNoTensor;
};

TEST_F(Editing, UseListsFollowAnySequenceOfEdits) {
  std::vector<int32_t> tensors = {x_};
  for (int i = 0; i < 8; ++i) tensors.push_back(Step(OpCode::kAdd, {tensors.back(), x_}));
  std::mt19937 random(1);
  GraphEditor editor(graph());
  const auto any = [&](const std::vector<int32_t>& list) { return list[random() % list.size()]; };
  for (int round = 0; round < 300; ++round) {
    const int32_t id = any(editor.Nodes());
    Node fresh = MakeNode(OpCode::kMul, {any(tensors), any(tensors)});
    fresh.outputs = {AddTensor(graph(), {})};
    tensors.push_back(fresh.outputs[0]);
    switch (editor.Nodes().size() < 4 ? 0 : random() % 6) {
      case 0:
        editor.InsertBefore(id, fresh);
        break;
      case 1:
        editor.InsertAfter(id, fresh);
        break;
      case 2:
        editor.Replace(id, fresh);
        break;
      case 3:
        editor.Erase(id);
        break;
      case 4:
        editor.SetInput(id, 1, any(tensors));
        break;
      default:
        editor.ReplaceUses(any(tensors), any(tensors));
    }
    std::vector<size_t> reads(graph().tensors.size());
    std::vector<int32_t> writers(reads.size(), -1);
    for (const int32_t live : editor.Nodes()) {
      for (const int32_t input : editor.node(live).inputs) ++reads[input];
      writers[editor.node(live).outputs[0]] = live;
    }
    for (const int32_t t : tensors) {
      ASSERT_EQ(editor.producer(t), writers[t]);
      ASSERT_EQ(editor.uses(t).size(), reads[t]);
      for (const Use use : editor.uses(t)) ASSERT_EQ(editor.node(use.node).inputs[use.operand], t);
    }
  }
}

TEST_F(Editing, PatternsCommuteOnlyWhereTheOperatorDoes) {
  const int32_t root = Step(OpCode::kSqrt, {x_});
  Step(OpCode::kMul, {root, x_});
  EXPECT_TRUE(Matches(tflq::Op(OpCode::kMul, {a_, tflq::Op(OpCode::kSqrt, {b_})})));
  EXPECT_EQ(a_, x_);
  Step(OpCode::kSub, {root, x_});
  EXPECT_FALSE(Matches(tflq::Op(OpCode::kSub, {a_, tflq::Op(OpCode::kSqrt, {b_})})));
}

TEST_F(Editing, ARepeatedVariableMakesTheMatcherBacktrack) {
  const int32_t other = Input("other", {2, 3});
  Step(OpCode::kSub, {Step(OpCode::kAdd, {x_, other}), other});
  EXPECT_TRUE(Matches(tflq::Op(OpCode::kSub, {tflq::Op(OpCode::kAdd, {a_, b_}), a_})));
  EXPECT_EQ(std::pair(a_, b_), std::pair(other, x_));
  EXPECT_FALSE(Matches(tflq::Op(OpCode::kSub, {tflq::Op(OpCode::kAdd, {a_, a_}), b_})));
}

TEST_F(Editing, PatternsSeeThroughReshapesAndMindActivationsAndReaders) {
  const int32_t sum =
      Step(OpCode::kAdd, {x_, x_}, Attributes("AddOptions").Set("fused_activation_function", 1));
  const int32_t shape = Ints({2}, {2, 3});
  Step(OpCode::kTanh, {Step(OpCode::kReshape, {Step(OpCode::kReshape, {sum, shape}), shape})});
  const Pattern add = tflq::Op(OpCode::kAdd).WithAnyActivation();
  const auto behind = [](const Pattern& inner) {
    return tflq::Op(OpCode::kTanh, {MaybeReshaped(inner)});
  };
  EXPECT_FALSE(Matches(tflq::Op(OpCode::kTanh, {add})));
  EXPECT_FALSE(Matches(behind(tflq::Op(OpCode::kAdd))));
  EXPECT_TRUE(Matches(behind(add.Private())));
  Output(sum);
  EXPECT_FALSE(Matches(behind(add.Private())));
}

TEST_F(Editing, AReplacementInfersShapesAndKeepsOrigins) {
  tensor(x_).shape_signature = {-1, 3};
  Output(Step(OpCode::kNeg, {Step(OpCode::kExp, {x_})}), "y");
  Model model = Marked();
  ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    const auto match = tflq::Op(OpCode::kNeg, {tflq::Op(OpCode::kExp, {a_})}).MatchAt(editor, id);
    if (!match) return false;
    Replacement with(editor, *match);
    const int32_t order = with.Ints("order", {1, 0});
    const int32_t turned = with.Add("turned", MakeNode(OpCode::kTranspose, {a_, order}));
    const int32_t wide = with.Add(
        "wide", MakeNode(OpCode::kMul, {with.Floats("factor", {4, 1, 1}, {1, 2, 3, 4}), turned}));
    with.Finish(MakeNode(OpCode::kSum, {wide, order}));
    return true;
  });
  Must(Validate(model));
  const Subgraph& result = model.subgraphs[0];
  ASSERT_EQ(result.nodes.size(), 3);
  const Tensor& wide = result.tensors[result.nodes[1].outputs[0]];
  EXPECT_EQ(wide.name, "y/wide");
  EXPECT_EQ(wide.shape, (Shape{4, 3, 2}));
  EXPECT_EQ(wide.shape_signature, (Shape{4, 3, -1}));
  EXPECT_EQ(wide.origin, (Origin{0, result.outputs[0], "wide"}));
  EXPECT_TRUE(Contains(PrintModel(model), "from 0:1/turned  'y/turned'"));
  EXPECT_TRUE(Contains(PrintModel(model), "from 0:1 + 0:0  'y'"));
}

}  // namespace
}  // namespace tflq::testing
