#include "converter/core/layer.h"
#include "converter/reshape/passes.h"

// XNNPACK runs a depthwise window of over 25 taps as a general convolution with one channel in each
// group, which in int8 is about twenty times as slow for each tap. A larger window is the sum of
// its centre and of the ring around that, and the ring is two dilated windows: its top and bottom
// rows, and its sides. So 7x7 becomes 5x5 + 2x7 + 5x2.

namespace tflq {
namespace {

// Some rows or some columns of a window: `count` of them from `first` on, `step` apart.
struct Taps {
  int32_t first = 0;
  int32_t count = 0;
  int32_t step = 1;
};

class WindowSplitter {
 public:
  WindowSplitter(GraphEditor& editor, int32_t id, Shape input, Shape output)
      : conv_(editor.node(id)),
        weights_(editor.tensor(conv_.inputs[1])),
        input_(std::move(input)),
        output_(std::move(output)),
        with_(editor, id) {}

  // The small outer parts are summed first, so that they are rounded on their own fine grids.
  void Split() {
    const int32_t height = weights_.shape[1];
    const int32_t width = weights_.shape[2];
    const int32_t rows = Part("rows", {0, 2, height - 1}, {0, width}, false);
    const int32_t sides = Part("sides", {1, height - 2}, {0, 2, width - 1}, false);
    const int32_t ring = with_.Add("ring", MakeNode(OpCode::kAdd, {rows, sides}));
    const int32_t centre = Part("centre", {1, height - 2}, {1, width - 2}, true);
    with_.Finish(MakeNode(OpCode::kAdd, {centre, ring}, FusedActivation(conv_)), "sum");
  }

 private:
  // Each part is centred in the window. SAME padding therefore lines it up by itself, while for
  // VALID padding the input is cropped.
  int32_t Part(const std::string& step, Taps rows, Taps columns, bool has_bias) {
    const int32_t channels = weights_.shape[3];
    std::vector<float> values;
    for (int32_t y = 0; y < rows.count; ++y) {
      for (int32_t x = 0; x < columns.count; ++x) {
        const size_t tap =
            (rows.first + y * rows.step) * weights_.shape[2] + columns.first + x * columns.step;
        const std::span<const float> own =
            weights_.data.As<float>().subspan(tap * channels, channels);
        values.insert(values.end(), own.begin(), own.end());
      }
    }
    Node part = conv_;
    part.absorbed.clear();
    part.version = 2;
    part.inputs.resize(3, kNoTensor);
    part.inputs[1] = with_.Floats(step + "_weights", {1, rows.count, columns.count, channels},
                                  std::move(values));
    if (!has_bias || part.inputs[2] == kNoTensor)
      part.inputs[2] = with_.Floats(step + "_bias", {channels}, std::vector<float>(channels));
    part.options.Set("dilation_h_factor", rows.step).Set("dilation_w_factor", columns.step);
    SetActivation(part, Activation::kNone);
    if (conv_.options.Int("padding") == static_cast<int>(Padding::kValid) &&
        rows.first + columns.first > 0) {
      const Shape cropped = {input_[0], input_[1] - 2 * rows.first, input_[2] - 2 * columns.first,
                             input_[3]};
      // Ends that count from the back hold for any batch and image size. Masks stand for the ends
      // that are not cropped.
      Node crop =
          MakeNode(OpCode::kStridedSlice,
                   {conv_.inputs[0], with_.Ints(step + "_begin", {0, rows.first, columns.first, 0}),
                    with_.Ints(step + "_end", {0, -rows.first, -columns.first, 0}),
                    with_.Ints(step + "_strides", {1, 1, 1, 1})});
      crop.options =
          Attributes("StridedSliceOptions")
              .Set("end_mask", 0b1001 | (rows.first == 0 ? 2 : 0) | (columns.first == 0 ? 4 : 0));
      part.inputs[0] = with_.Add(step + "_input", std::move(crop), cropped);
    }
    return with_.Add(step, std::move(part), output_);
  }

  const Node conv_;
  const Tensor weights_;
  Shape input_;
  Shape output_;
  Replacement with_;
};

bool IsWorthSplitting(const GraphEditor& editor, const Node& conv, const Shape& output) {
  // Each part adds a rounding, which is only worth it where the layer takes noticeable time. This
  // many multiply-adds take about a tenth of a millisecond in XNNPACK's general kernel.
  constexpr int64_t kLeastWork = 50'000;
  // A second ring costs about 4 dB.
  constexpr int32_t kLongestSide = 7;
  const Shape& window = editor.tensor(conv.inputs[1]).shape;
  const auto fits = [&](int axis, const char* stride, const char* dilation) {
    // The stride must leave SAME padding on both sides.
    return window[axis] >= 5 && window[axis] <= kLongestSide && conv.options.Int(stride) <= 2 &&
           conv.options.Int(dilation, 1) == 1;
  };
  const int64_t taps = int64_t{window[1]} * window[2];
  return taps > kMostFastTaps && fits(1, "stride_h", "dilation_h_factor") &&
         fits(2, "stride_w", "dilation_w_factor") && std::abs(window[1] - window[2]) <= 2 &&
         taps * NumElements(std::span(output).subspan(1)) >= kLeastWork;
}

}  // namespace

absl::StatusOr<int64_t> SplitLargeWindows(Model& model, RewriteContext& context) {
  const std::set<const uint8_t*> shared = SharedConstants(model);
  return ApplyRule(model, [&](GraphEditor& editor, int32_t id) {
    const Node& conv = editor.node(id);
    if (conv.code != OpCode::kDepthwiseConv2D || !CanAddLayer(context, conv) ||
        !LayerEditor::Of(editor, id, context, shared) ||
        !CanFuseActivation(conv, FusedActivation(conv)) || editor.tensor(conv.outputs[0]).trained) {
      return false;
    }
    const std::optional<Shape> input = AssumedShape(editor.tensor(conv.inputs[0]));
    const std::optional<Shape> output = AssumedShape(editor.tensor(conv.outputs[0]));
    if (!input || !output || output->size() != 4 || !IsWorthSplitting(editor, conv, *output))
      return false;
    WindowSplitter(editor, id, *input, *output).Split();
    return true;
  });
}

}  // namespace tflq
