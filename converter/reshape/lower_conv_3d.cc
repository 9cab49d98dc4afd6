#include <algorithm>

#include "converter/core/request.h"
#include "converter/core/roles.h"
#include "converter/reshape/passes.h"

// CONV_3D has only a slow float kernel. Each frame of its output is a CONV_2D of the input frames
// under the window, stacked along the channels, so frames become the batch of one such layer. All
// taps are still summed in 32 bits, and rounded once.

namespace tflq {
namespace {

// From [d, h, w, in, out] to [out, h, w, d * in].
std::vector<float> StackedFilter(const Tensor& filter) {
  const Shape& shape = filter.shape;
  const int64_t frames = shape[0], taps = int64_t{shape[1]} * shape[2];
  const int64_t inputs = shape[3], outputs = shape[4];
  std::vector<float> stacked(filter.size());
  for (int64_t at = 0; at < filter.size(); ++at) {
    const int64_t row = at / outputs, tap = row / inputs % taps, frame = row / inputs / taps;
    stacked[((at % outputs * taps + tap) * frames + frame) * inputs + row % inputs] =
        filter.data.As<float>()[at];
  }
  return stacked;
}

// Takes and gives [batch, frames, pixels, channels]: delegates move data of rank 4 at most.
int32_t StackFrames(GraphEditor& editor, Replacement& with, int32_t clip, const Attributes& options,
                    int32_t window, int32_t frames) {
  const auto stride = static_cast<int32_t>(options.Int("stride_d"));
  const auto dilation = static_cast<int32_t>(options.Int("dilation_d_factor", 1));
  Shape shape = editor.tensor(clip).open_shape();
  const int32_t span = (frames - 1) * stride + 1;
  if (const int32_t rim = span + (window - 1) * dilation - shape[1]; rim > 0) {
    const int32_t amounts = with.Ints("rim", {0, 0, rim / 2, rim - rim / 2, 0, 0, 0, 0});
    editor.tensor(amounts).shape = {4, 2};
    shape[1] += rim;
    clip = with.Add("padded", MakeNode(OpCode::kPad, {clip, amounts}), shape);
  }
  if (shape[1] == frames) return clip;
  shape[1] = frames;
  Node stack = {.code = OpCode::kConcatenation,
                .options = Attributes("ConcatenationOptions").Set("axis", 3)};
  const int32_t strides = with.Ints("strides", {1, stride, 1, 1});
  for (int32_t tap = 0; tap < window; ++tap) {
    const std::string step = Cat("tap", tap);
    const int32_t first = tap * dilation;
    stack.inputs.push_back(with.Add(
        step,
        {.code = OpCode::kStridedSlice,
         .inputs = {clip, with.Ints(step + "_begin", {0, first, 0, 0}),
                    with.Ints(step + "_end", {0, first + span, shape[2], shape[3]}), strides},
         .options = Attributes("StridedSliceOptions").Set("end_mask", 1)},
        shape));
  }
  shape[3] *= window;
  return window == 1 ? stack.inputs[0] : with.Add("stacked", std::move(stack), shape);
}

bool LowerConv3D(GraphEditor& editor, int32_t id, const RewriteContext& context) {
  const Node volume = editor.node(id);
  if (volume.code != OpCode::kConv3D || !HasIntegerWeights(context.request->Of(volume).precision))
    return false;
  const Tensor filter = editor.tensor(volume.inputs[1]);
  const Shape in = AssumedShape(editor.tensor(volume.inputs[0])).value_or(Shape());
  const Shape out = AssumedShape(editor.tensor(volume.outputs[0])).value_or(Shape());
  if (in.size() != 5 || out.size() != 5 || filter.shape.size() != 5 || !filter.is_constant() ||
      filter.type != DType::kFloat32)
    return false;
  const Shape& window = filter.shape;
  const Attributes& options = volume.options;
  // The kernel reports operands that do not fit each other.
  const auto fits = [&](int64_t step) { return step > 0 && step < 256; };
  if (window[3] != in[4] || window[4] != out[4] || out[1] > in[1] ||
      !fits(options.Int("stride_d")) || !fits(options.Int("dilation_d_factor", 1)))
    return false;
  Replacement with(editor, id);
  const auto reshape = [&](std::string_view step, int32_t input, const Shape& shape) {
    return with.Add(step, ReshapeNode(with, Cat(step, "_shape"), input, shape), shape);
  };
  const int32_t images = in[0] < 0 ? -1 : in[0] * out[1];
  int32_t data = volume.inputs[0];
  if (window[0] > 1 || out[1] != in[1]) {
    data = StackFrames(editor, with, reshape("clip", data, {in[0], in[1], in[2] * in[3], in[4]}),
                       options, window[0], out[1]);
  }
  Node conv = {.code = OpCode::kConv2D,
               .inputs = {reshape("images", data, {images, in[2], in[3], window[0] * in[4]}),
                          with.Floats("weights", {out[4], window[1], window[2], window[0] * in[4]},
                                      StackedFilter(filter)),
                          volume.input(2) != kNoTensor
                              ? volume.inputs[2]
                              : with.Floats("bias", {out[4]}, std::vector<float>(out[4]))},
               .options = Attributes("Conv2DOptions")};
  for (const char* field : {"padding", "stride_h", "stride_w", "fused_activation_function"})
    conv.options.Set(field, options.Int(field));
  for (const char* field : {"dilation_h_factor", "dilation_w_factor"})
    conv.options.Set(field, options.Int(field, 1));
  const int32_t frames = with.Add("frames", std::move(conv), {images, out[2], out[3], out[4]});
  with.Finish(ReshapeNode(with, "volume_shape", frames, out), "volume");
  return true;
}

}  // namespace

absl::StatusOr<int64_t> LowerConv3Ds(Model& model, RewriteContext& context) {
  return ApplyRule(
      model, [&](GraphEditor& editor, int32_t id) { return LowerConv3D(editor, id, context); });
}

}  // namespace tflq
