#include <algorithm>

#include "converter/reshape/passes.h"

// TensorFlow writes a dilated convolution as SPACE_TO_BATCH_ND, a plain VALID convolution and
// BATCH_TO_SPACE_ND, with reshapes around the convolution if it has one dimension. That equals one
// convolution whose dilation is the block size, on an input that is padded by the paddings less the
// crops.

namespace tflq {
namespace {

struct DilatedChain {
  int32_t input = kNoTensor;
  int32_t blocks = kNoTensor;
  int32_t paddings = kNoTensor;
  int32_t batched = kNoTensor;
  int32_t conv_input = kNoTensor;
  int32_t conv_output = kNoTensor;
  int32_t unbatched = kNoTensor;
  int32_t blocks_after = kNoTensor;
  int32_t crops = kNoTensor;

  Pattern Expression() {
    const Pattern spread = Op(OpCode::kSpaceToBatchNd, {input, Constant(blocks, DType::kInt32),
                                                        Constant(paddings, DType::kInt32)});
    const Pattern conv = Op({OpCode::kConv2D, OpCode::kDepthwiseConv2D},
                            {MaybeReshaped(spread.Private().As(batched)).Private().As(conv_input)});
    return Op(
        OpCode::kBatchToSpaceNd,
        {MaybeReshaped(conv.WithAnyActivation().Private().As(conv_output)).Private().As(unbatched),
         Constant(blocks_after, DType::kInt32), Constant(crops, DType::kInt32)});
  }
};

// A sequence [N, L, C] as the image that the convolution sees. `axis` is the one that L becomes.
Shape AsImage(Shape shape, int axis) {
  if (shape.size() == 3) shape.insert(shape.begin() + 3 - axis, 1);
  return shape;
}

bool IsPlainValid(const Node& conv) {
  const auto one = [&](const char* field) { return conv.options.Int(field, 1) == 1; };
  return conv.options.Int("padding") == static_cast<int>(Padding::kValid) && one("stride_h") &&
         one("stride_w") && one("dilation_h_factor") && one("dilation_w_factor");
}

bool FoldDilation(GraphEditor& editor, int32_t id) {
  if (editor.node(id).code != OpCode::kBatchToSpaceNd) return false;
  DilatedChain chain;
  const auto match = chain.Expression().MatchAt(editor, id);
  if (!match) return false;
  const auto ints = [&](int32_t t) {
    const std::span<const int32_t> values = editor.tensor(t).data.As<int32_t>();
    return std::vector(values.begin(), values.end());
  };
  const auto shape = [&](int32_t t) { return editor.tensor(t).shape; };
  Replacement with(editor, *match);
  const int32_t conv_id = editor.producer(chain.conv_output);
  Node conv = editor.node(conv_id);
  const std::vector<int32_t> blocks = ints(chain.blocks), paddings = ints(chain.paddings),
                             crops = ints(chain.crops);
  const std::optional<Shape> before = AssumedShape(editor.tensor(chain.input));
  const std::optional<Shape> after = AssumedShape(editor.tensor(with.output()));
  if (!IsPlainValid(conv) || !before || !after || before->size() != blocks.size() + 2 ||
      after->size() != before->size() || blocks.empty() || blocks.size() > 2 ||
      blocks != ints(chain.blocks_after) || paddings.size() != 2 * blocks.size() ||
      crops.size() != paddings.size()) {
    return false;
  }
  const int axis =
      blocks.size() == 1 && AsImage(shape(chain.batched), 2) == shape(chain.conv_input) ? 2 : 1;
  if (AsImage(shape(chain.batched), axis) != shape(chain.conv_input) ||
      AsImage(shape(chain.unbatched), axis) != shape(chain.conv_output)) {
    return false;
  }

  std::vector<int32_t> rim(8);
  Shape padded = AsImage(*before, axis);
  for (size_t i = 0; i < paddings.size(); ++i) {
    if (crops[i] < 0 || paddings[i] < crops[i] ||
        paddings[i] > shape(chain.batched)[1 + i / 2] * int64_t{blocks[i / 2]})
      return false;
    padded[axis + i / 2] += rim[2 * axis + i] = paddings[i] - crops[i];
    conv.options.Set(axis + i / 2 == 1 ? "dilation_h_factor" : "dilation_w_factor",
                     int64_t{blocks[i / 2]});
  }
  if (conv.code == OpCode::kDepthwiseConv2D) conv.version = std::max(conv.version, 2);

  int32_t image = chain.input;
  if (blocks.size() == 1)
    image = with.Add("image", ReshapeNode(with, "image_shape", image, AsImage(*before, axis)),
                     AsImage(*before, axis));
  if (std::ranges::max(rim) > 0) {
    const int32_t amounts = with.Ints("rim", std::move(rim));
    editor.tensor(amounts).shape = {4, 2};
    image = with.Add("padded", MakeNode(OpCode::kPad, {image, amounts}), padded);
  }
  conv.inputs[0] = image;
  const int32_t result = with.Add("dilated", conv, AsImage(*after, axis));
  const int32_t new_id = editor.producer(result);
  // The convolution stays what flags and reports know it as.
  editor.Edit(new_id, [&](Node& node) { node.origin = conv.origin; });
  with.Finish(ReshapeNode(with, "shape", result, *after));
  editor.Edit(id, [&](Node& node) { std::erase(node.absorbed, conv.origin); });
  if (blocks.size() == 2) MergeIntoProducer(editor, id, new_id);
  return true;
}

}  // namespace

absl::StatusOr<int64_t> FoldDilations(Model& model, RewriteContext&) {
  return ApplyRule(model, FoldDilation);
}

}  // namespace tflq
