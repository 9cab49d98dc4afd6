#include <algorithm>

#include "converter/core/roles.h"
#include "converter/gradients/rules.h"
#include "graph/query.h"
#include "kernels/window_geometry.h"
#include "runtime/ops/broadcast.h"

namespace tflq {
namespace {

// `wide` is the image that the window slides over, and `narrow` has a pixel for each of its places.
WindowGeometry GeometryOf(const Node& node, const Shape& wide, const Shape& narrow,
                          int32_t filter_h, int32_t filter_w) {
  const auto option = [&](std::string_view name) {
    return static_cast<int32_t>(node.options.Int(name, 1));
  };
  WindowGeometry window = {wide[0],
                           wide[1],
                           wide[2],
                           wide[3],
                           narrow[1],
                           narrow[2],
                           filter_h,
                           filter_w,
                           option("stride_h"),
                           option("stride_w"),
                           option("dilation_h_factor"),
                           option("dilation_w_factor")};
  // Half of what the last window overhangs. Without padding, it overhangs nothing.
  window.pad_top = static_cast<int32_t>(
      std::max<int64_t>(window.input_row(window.out_h - 1, filter_h - 1) + 1 - window.in_h, 0) / 2);
  window.pad_left = static_cast<int32_t>(
      std::max<int64_t>(window.input_column(window.out_w - 1, filter_w - 1) + 1 - window.in_w, 0) /
      2);
  return window;
}

// Some evenly spaced rows of a matrix.
struct Line {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;

  template <typename T>
  MatrixView<T> Of(MatrixView<T> all) const {
    return {&all(first, 0), count, all.columns, all.row_stride * step};
  }
};

// Calls `visit(tap, places, pixels)` for each row of the window's places and each of these taps,
// with those places at which the tap lies inside the image. A row's taps follow each other, so that
// its values stay in the cache.
template <typename Visit>
void ForEachLine(const WindowGeometry& w, int64_t first_tap, int64_t end_tap, const Visit& visit) {
  for (int64_t row = 0; row < int64_t{w.batch} * w.out_h; ++row) {
    for (int64_t tap = first_tap; tap < end_tap; ++tap) {
      const int64_t y = w.input_row(row % w.out_h, tap / w.filter_w);
      const int64_t x = w.input_column(0, tap % w.filter_w), step = w.stride_w;
      const int64_t first = (std::max<int64_t>(-x, 0) + step - 1) / step;
      const int64_t count = std::min<int64_t>((w.in_w - x + step - 1) / step, w.out_w) - first;
      if (y < 0 || y >= w.in_h || count <= 0) continue;
      visit(tap, Line{row * w.out_w + first, count},
            Line{(row / w.out_h * w.in_h + y) * w.in_w + x + first * step, count, step});
    }
  }
}

// Which rows of a layer's input, each with all channels, its taps join to which rows of its output.
struct Wiring {
  Wiring(const Node& node, const WeightedLayer& layer, const Tape& tape)
      : scatters(layer.layout == WeightLayout::kTransposed),
        is_depthwise(layer.layout == WeightLayout::kDepthwise &&
                     layer.outputs == layer.in_channels) {
    // The width of a tile of AddProduct.
    constexpr int64_t kWidth = 32;
    const Shape &input = tape.ShapeOf(layer.input), &output = tape.ShapeOf(node.outputs[0]);
    input_rows = NumElements(input) / layer.in_channels;
    output_rows = NumElements(output) / layer.outputs;
    is_direct = layer.layout == WeightLayout::kDense || layer.layout == WeightLayout::kMatrix ||
                (layer.taps() == 1 && input_rows == output_rows);
    window = is_direct ? WindowGeometry{.in_w = static_cast<int32_t>(output_rows),
                                        .out_w = static_cast<int32_t>(output_rows)}
                       : GeometryOf(node, scatters ? output : input, scatters ? input : output,
                                    layer.filter_h, layer.filter_w);
    if (layer.layout == WeightLayout::kConvolution && layer.groups == 1)
      taps_at_once = std::max<int64_t>(kWidth / layer.in_channels, 1);
  }

  // For each place of the window, the pixels under some taps side by side, or zeros.
  ConstMatrix Patches(const Tape& tape, ConstMatrix image, int64_t first_tap, int64_t taps,
                      Gradient& memory) const {
    if (is_direct) return image;
    const int64_t places = scatters ? input_rows : output_rows, channels = image.columns;
    tape.Recycle(memory);
    memory = tape.Zeros(places * taps * channels);
    const MutableMatrix patches = {memory.data(), places, taps * channels};
    ForEachLine(window, first_tap, first_tap + taps, [&](int64_t tap, Line to, Line from) {
      AddScaled(from.Of(image), 1, to.Of(patches.Columns((tap - first_tap) * channels, channels)));
    });
    return patches;
  }

  // The window slides over the output, as in a transposed convolution.
  bool scatters;
  bool is_depthwise;
  // Row i of the input goes to row i of the output alone.
  bool is_direct = false;
  int64_t input_rows = 0;
  int64_t output_rows = 0;
  // With few channels, several taps share one product.
  int64_t taps_at_once = 1;
  WindowGeometry window;
};

void BackwardConstantLayer(const BackwardStep& step, const WeightedLayer& layer) {
  const Wiring wiring(step.node(), layer, step.tape);
  const float* weights = layer.weights->data.As<float>().data();
  const int64_t channels = layer.in_channels;
  const ConstMatrix output = {step.outputs[0].data(), wiring.output_rows, layer.outputs};
  const MutableMatrix input = {step.Start(layer.input_operand), wiring.input_rows, channels};
  if (wiring.is_depthwise) {
    return ForEachLine(wiring.window, 0, layer.taps(), [&](int64_t tap, Line places, Line pixels) {
      AddElementProducts(places.Of(output), {weights + tap * channels, 0, 0}, pixels.Of(input));
    });
  }
  const bool spreads = !wiring.is_direct && !wiring.scatters;
  Gradient memory;
  for (int64_t tap = 0; tap < layer.taps(); tap += wiring.taps_at_once) {
    const int64_t taps = std::min(wiring.taps_at_once, layer.taps() - tap);
    const ConstMatrix g = spreads ? output : wiring.Patches(step.tape, output, tap, taps, memory);
    if (spreads) memory = step.tape.Zeros(g.rows * taps * channels);
    const MutableMatrix sum =
        spreads ? MutableMatrix{memory.data(), g.rows, taps * channels} : input;
    for (int64_t first = 0; first < layer.outputs; first += layer.group_outputs()) {
      const ConstMatrix of_taps = {weights + layer.Index(first, tap, 0), layer.group_outputs(),
                                   taps * layer.group_channels(), layer.output_stride,
                                   layer.channel_stride};
      AddProduct(1, g.Columns(first, of_taps.rows), of_taps,
                 sum.Columns(layer.FirstChannel(first), of_taps.columns));
    }
    ForEachLine(
        wiring.window, tap, spreads ? tap + taps : tap, [&](int64_t t, Line places, Line pixels) {
          AddScaled(places.Of(sum.Columns((t - tap) * channels, channels)), 1, pixels.Of(input));
        });
    step.tape.Recycle(memory);
  }
}

// For Y = A B, the gradients are G B' and A' G. A dense layer with computed weights is A B'.
absl::Status BackwardMatrixProduct(const BackwardStep& step) {
  const bool dense = step.def.weights.layout == WeightLayout::kDense;
  Shape shapes[] = {step.input_shape(0), step.input_shape(1)};
  Shape whole = step.output_shape();
  if (dense) {
    shapes[0] = {static_cast<int32_t>(NumElements(shapes[0]) / shapes[1][1]), shapes[1][1]};
    whole = {shapes[0][0], shapes[1][0]};
  }
  const bool transposed[] = {step.node().options.Bool("adj_x"),
                             dense || step.node().options.Bool("adj_y")};
  const auto batch_of = [](const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); };
  const auto matrix = [](auto* data, const Shape& shape, int64_t index) {
    const int64_t rows = shape[shape.size() - 2], columns = shape.back();
    return MatrixView<std::remove_pointer_t<decltype(data)>>{data + index * rows * columns, rows,
                                                             columns};
  };
  for (const int own : {0, 1}) {
    if (!step.Wants(own)) continue;
    const int other = 1 - own;
    TFLQ_ASSIGN_OR_RETURN(const BroadcastPlan plan,
                          BroadcastPlan::Of(batch_of(shapes[own]), batch_of(shapes[other])));
    const BroadcastPlan::Axis &rows = plan.rows(), &columns = plan.columns();
    float* sum = step.Start(own);
    plan.ForEachBlock([&](int64_t in_own, int64_t in_other, int64_t at) {
      for (int64_t i = 0; i < rows.size * columns.size; ++i) {
        const int64_t r = i / columns.size, c = i % columns.size;
        const ConstMatrix g = matrix(step.outputs[0].data(), whole, at + i);
        const ConstMatrix stored = matrix(step.input(other).data(), shapes[other],
                                          in_other + r * rows.stride_b + c * columns.stride_b);
        const ConstMatrix flipped = transposed[other] ? stored : stored.Transposed();
        const ConstMatrix left = own == 0 ? g : flipped, right = own == 0 ? flipped : g;
        AddProduct(1, transposed[own] ? right.Transposed() : left,
                   transposed[own] ? left.Transposed() : right,
                   matrix(sum, shapes[own], in_own + r * rows.stride_a + c * columns.stride_a));
      }
    });
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BackwardLayer(const BackwardStep& step) {
  const WeightLayout layout = step.def.weights.layout;
  if (const std::optional<WeightedLayer> layer = LayerOf(step.site.graph, step.node(), step.def)) {
    BackwardConstantLayer(step, *layer);
  } else if (layout == WeightLayout::kMatrix ||
             (layout == WeightLayout::kDense && IsFloat(step.site.graph, step.node().inputs[1]))) {
    return BackwardMatrixProduct(step);
  } else {
    return Unsupported(Describe(step.site.graph, step.node()), " has no gradient");
  }
  return absl::OkStatus();
}

absl::Status BackwardPool(const BackwardStep& step) {
  const Attributes& options = step.node().options;
  const WindowGeometry window = GeometryOf(step.node(), step.input_shape(0), step.output_shape(),
                                           static_cast<int32_t>(options.Int("filter_height")),
                                           static_cast<int32_t>(options.Int("filter_width")));
  // One window over the whole image, as in squeeze-and-excitation, would make a line of each pixel.
  if (step.def.flow == Flow::kAverage && window.out_h * window.out_w == 1 &&
      window.filter_h >= window.in_h && window.filter_w >= window.in_w) {
    return Spread(step.outputs[0].data(), step.output_shape(),
                  1.0f / static_cast<float>(window.in_h * window.in_w), step.input_shape(0),
                  step.Start(0));
  }
  const int64_t channels = window.in_c, places = std::ssize(step.output()) / channels;
  // An average shares its gradient among the taps inside the image. A maximum gives it to the first
  // that attains it.
  const bool averages = step.def.flow == Flow::kAverage;
  std::vector<float> shares(averages ? places : 0);
  ForEachLine(window, 0, averages ? window.taps() : 0, [&](int64_t, Line own, Line) {
    for (float& taps : std::span(shares).subspan(own.first, own.count)) ++taps;
  });
  for (float& share : shares) share = 1 / share;
  Gradient memory = step.tape.CopyOf(step.outputs[0]);
  const MutableMatrix left = {memory.data(), places, channels},
                      input = {step.Start(0), 0, channels};
  const ConstMatrix x = {step.input(0).data(), 0, channels},
                    y = {step.output().data(), 0, channels};
  ForEachLine(window, 0, window.taps(), [&](int64_t, Line own, Line pixels) {
    if (!averages) return MoveWhereEqual(pixels.Of(x), own.Of(y), own.Of(left), pixels.Of(input));
    AddElementProducts(own.Of(left), {&shares[own.first], 0, 0, 1, 0}, pixels.Of(input));
  });
  step.tape.Recycle(memory);
  return absl::OkStatus();
}

std::vector<double> WeightGradientEnergy(const Node& node, const WeightedLayer& layer,
                                         const Tape& tape, std::span<const float> input,
                                         const Gradient& output) {
  // The gradient of a whole vocabulary's weights would take too much memory at once.
  constexpr int64_t kOutputsAtOnce = 256;
  const Wiring wiring(node, layer, tape);
  const int64_t channels = layer.in_channels;
  const ConstMatrix g = {output.data(), wiring.output_rows, layer.outputs};
  const ConstMatrix x = {input.data(), wiring.input_rows, channels};
  std::vector<double> energy(layer.outputs);
  if (wiring.is_depthwise) {
    Matrix sums(layer.taps(), channels);
    ForEachLine(wiring.window, 0, layer.taps(), [&](int64_t tap, Line places, Line pixels) {
      AddElementProducts(places.Of(g), pixels.Of(x), {&sums(tap, 0), 0, 0});
    });
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      for (int64_t c = 0; c < channels; ++c) energy[c] += sums(tap, c) * sums(tap, c);
    }
    return energy;
  }
  Gradient memory;
  for (int64_t tap = 0; tap < layer.taps(); tap += wiring.taps_at_once) {
    const int64_t taps = std::min(wiring.taps_at_once, layer.taps() - tap);
    const int64_t width = taps * layer.group_channels();
    const ConstMatrix patches = wiring.Patches(tape, wiring.scatters ? g : x, tap, taps, memory);
    const ConstMatrix left = wiring.scatters ? patches : g, right = wiring.scatters ? x : patches;
    for (int64_t first = 0, count = 0; first < layer.outputs; first += count) {
      count = std::min(kOutputsAtOnce, layer.group_outputs() - first % layer.group_outputs());
      Gradient products = tape.Zeros(count * width);
      const MutableMatrix sums = {products.data(), count, width};
      AddProduct(1, left.Columns(first, count).Transposed(),
                 right.Columns(layer.FirstChannel(first), width), sums);
      float squares[kOutputsAtOnce] = {};
      AddElementProducts(sums, sums, {squares, 0, 0, 1, 0});
      for (int64_t o = 0; o < count; ++o) energy[first + o] += squares[o];
      tape.Recycle(products);
    }
  }
  tape.Recycle(memory);
  return energy;
}

}  // namespace tflq
