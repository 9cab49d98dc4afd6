#include <algorithm>
#include <numeric>

#include "converter/core/roles.h"
#include "converter/gradients/rules.h"
#include "graph/query.h"
#include "kernels/matrix.h"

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

// Calls `visit(place, pixel)` for each place of the window at which a tap lies inside the image.
template <typename Visit>
void ForEachPlace(const WindowGeometry& window, int64_t tap, const Visit& visit) {
  for (int64_t row = 0; row < int64_t{window.batch} * window.out_h; ++row) {
    const int64_t y = window.input_row(row % window.out_h, tap / window.filter_w);
    for (int64_t column = 0; column < window.out_w && y >= 0 && y < window.in_h; ++column) {
      const int64_t x = window.input_column(column, tap % window.filter_w);
      if (x >= 0 && x < window.in_w)
        visit(row * window.out_w + column,
              (row / window.out_h * window.in_h + y) * window.in_w + x);
    }
  }
}

// Which rows of a layer's input, each with all channels, one tap joins to which rows of its output.
class Wiring {
 public:
  Wiring(const Node& node, const WeightedLayer& layer, const Tape& tape)
      : output_rows(NumElements(tape.ShapeOf(node.outputs[0])) / layer.outputs),
        scatters_(layer.layout == WeightLayout::kTransposed) {
    const Shape &input = tape.ShapeOf(layer.input), &output = tape.ShapeOf(node.outputs[0]);
    is_direct = layer.layout == WeightLayout::kDense || layer.layout == WeightLayout::kMatrix ||
                (layer.taps() == 1 && NumElements(input) / layer.in_channels == output_rows);
    window_ = is_direct ? WindowGeometry{.in_w = static_cast<int32_t>(output_rows),
                                         .out_w = static_cast<int32_t>(output_rows)}
                        : GeometryOf(node, scatters_ ? output : input, scatters_ ? input : output,
                                     layer.filter_h, layer.filter_w);
  }

  template <typename Visit>
  void ForEachPair(int64_t tap, const Visit& visit) const {
    ForEachPlace(window_, tap, [&](int64_t place, int64_t pixel) {
      visit(/*input row=*/scatters_ ? place : pixel, /*output row=*/scatters_ ? pixel : place);
    });
  }

  int64_t output_rows;
  // Row i of the input goes to row i of the output alone.
  bool is_direct = false;

 private:
  bool scatters_;
  WindowGeometry window_;
};

bool IsDepthwise(const WeightedLayer& layer) {
  return layer.layout == WeightLayout::kDepthwise && layer.outputs == layer.in_channels;
}

void BackwardConstantLayer(const BackwardStep& step, const WeightedLayer& layer) {
  const Wiring wiring(step.node(), layer, step.tape);
  const float* weights = layer.weights->data.As<float>().data();
  const ConstMatrix output = {step.outputs[0].data(), wiring.output_rows, layer.outputs};
  Gradient& input = step.inputs[layer.input_operand] =
      Gradient(step.tape.Values(layer.input).size());
  const int64_t channels = layer.in_channels;
  for (int64_t tap = 0; tap < layer.taps(); ++tap) {
    if (IsDepthwise(layer)) {
      wiring.ForEachPair(tap, [&](int64_t from, int64_t to) {
        for (int64_t c = 0; c < channels; ++c)
          input[from * channels + c] += output(to, c) * weights[tap * channels + c];
      });
      continue;
    }
    Matrix own(wiring.is_direct ? 0 : wiring.output_rows, channels);
    const MutableMatrix sum =
        wiring.is_direct ? MutableMatrix{input.data(), wiring.output_rows, channels} : own.view();
    for (int64_t first = 0; first < layer.outputs; first += layer.group_outputs()) {
      const ConstMatrix of_tap = {weights + layer.Index(first, tap, 0), layer.group_outputs(),
                                  layer.group_channels(), layer.output_stride,
                                  layer.channel_stride};
      AddProduct(1, output.Columns(first, layer.group_outputs()), of_tap,
                 sum.Columns(layer.FirstChannel(first), layer.group_channels()));
    }
    if (wiring.is_direct) continue;
    wiring.ForEachPair(tap, [&](int64_t from, int64_t to) {
      for (int64_t c = 0; c < channels; ++c) input[from * channels + c] += own(to, c);
    });
  }
}

// For Y = A B, the gradients are G B' and A' G. A dense layer with computed weights is A B'.
void BackwardMatrixProduct(const BackwardStep& step) {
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
    const int other = 1 - own;
    std::vector<int64_t> partner(NumElements(batch_of(whole)));
    ForEachBroadcast(batch_of(shapes[other]), batch_of(whole),
                     [&](int64_t i, int64_t j) { partner[i] = j; });
    step.inputs[own].resize(step.input(own).size());
    ForEachBroadcast(batch_of(shapes[own]), batch_of(whole), [&](int64_t i, int64_t j) {
      const ConstMatrix g = matrix(step.outputs[0].data(), whole, i);
      const ConstMatrix stored = matrix(step.input(other).data(), shapes[other], partner[i]);
      const ConstMatrix flipped = transposed[other] ? stored : stored.Transposed();
      const ConstMatrix left = own == 0 ? g : flipped, right = own == 0 ? flipped : g;
      AddProduct(1, transposed[own] ? right.Transposed() : left,
                 transposed[own] ? left.Transposed() : right,
                 matrix(step.inputs[own].data(), shapes[own], j));
    });
  }
}

}  // namespace

absl::Status BackwardLayer(const BackwardStep& step) {
  const WeightLayout layout = step.def.weights.layout;
  if (const std::optional<WeightedLayer> layer = LayerOf(step.site.graph, step.node(), step.def)) {
    BackwardConstantLayer(step, *layer);
  } else if (layout == WeightLayout::kMatrix ||
             (layout == WeightLayout::kDense && IsFloat(step.site.graph, step.node().inputs[1]))) {
    BackwardMatrixProduct(step);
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
  const int64_t channels = window.in_c;
  const std::span<const float> x = step.input(0), y = step.output();
  // An average shares its gradient among the taps inside the image. A maximum gives it to the first
  // that attains it.
  Gradient left = step.outputs[0];
  std::vector<float> taps_inside(y.size() / channels);
  for (int64_t tap = 0; tap < window.taps(); ++tap)
    ForEachPlace(window, tap, [&](int64_t place, int64_t) { ++taps_inside[place]; });
  Gradient& input = step.inputs[0] = Gradient(x.size());
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    ForEachPlace(window, tap, [&](int64_t place, int64_t pixel) {
      for (int64_t c = 0, i = pixel * channels, o = place * channels; c < channels; ++c, ++i, ++o) {
        if (step.def.flow == Flow::kAverage) {
          input[i] += left[o] / taps_inside[place];
        } else if (x[i] == y[o]) {
          input[i] += std::exchange(left[o], 0);
        }
      }
    });
  }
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
  std::vector<double> energy(layer.outputs);
  for (int64_t tap = 0; tap < layer.taps(); ++tap) {
    if (IsDepthwise(layer)) {
      std::vector<float> sums(channels);
      wiring.ForEachPair(tap, [&](int64_t from, int64_t to) {
        for (int64_t c = 0; c < channels; ++c) sums[c] += g(to, c) * input[from * channels + c];
      });
      for (int64_t c = 0; c < channels; ++c) energy[c] += sums[c] * sums[c];
      continue;
    }
    Matrix gathered(wiring.is_direct ? 0 : wiring.output_rows, channels);
    if (!wiring.is_direct)
      wiring.ForEachPair(tap, [&](int64_t from, int64_t to) {
        std::copy_n(&input[from * channels], channels, &gathered(to, 0));
      });
    const ConstMatrix x = {wiring.is_direct ? input.data() : gathered.values().data(),
                           wiring.output_rows, channels};
    for (int64_t first = 0, count = 0; first < layer.outputs; first += count) {
      count = std::min(kOutputsAtOnce, layer.group_outputs() - first % layer.group_outputs());
      Matrix sums(count, layer.group_channels());
      AddProduct(1, g.Columns(first, count).Transposed(),
                 x.Columns(layer.FirstChannel(first), layer.group_channels()), sums.view());
      for (int64_t o = 0; o < count; ++o) {
        const float* row = &sums(o, 0);
        energy[first + o] += std::transform_reduce(row, row + layer.group_channels(), row, 0.0f);
      }
    }
  }
  return energy;
}

}  // namespace tflq
