#include "converter/accuracy/patches.h"

#include <numeric>
#include <random>

#include "kernels/simd/convolution.h"
#include "runtime/ops/weighted/window.h"

namespace tflq {
namespace {

// For a transposed convolution the window slides over the output, so `in` and `out` swap.
std::optional<WindowGeometry> WindowFor(const Subgraph& graph, const Node& node,
                                        const WeightedLayer& layer, const TensorView& input) {
  if (layer.layout == WeightLayout::kDense || layer.layout == WeightLayout::kMatrix) {
    const auto rows = static_cast<int32_t>(input.size() / layer.in_channels);
    return WindowGeometry{.in_h = rows, .out_h = rows};
  }
  if (input.rank() != 4 || input.dim(3) != layer.in_channels) return std::nullopt;
  const bool transposed = layer.layout == WeightLayout::kTransposed;
  absl::StatusOr<WindowGeometry> window =
      WindowOf(node.options, transposed ? graph.tensors[node.outputs[0]].shape : input.shape,
               layer.filter_h, layer.filter_w);
  if (!window.ok()) return std::nullopt;
  if (transposed) {
    window->out_h = std::exchange(window->in_h, input.dim(1));
    window->out_w = std::exchange(window->in_w, input.dim(2));
    window->batch = input.dim(0);
  }
  return *window;
}

int64_t SourceOfTransposed(int64_t output, int64_t tap, int32_t pad, int32_t stride) {
  const int64_t shifted = output + pad - tap;
  return shifted % stride == 0 ? shifted / stride : -1;
}

template <typename T>
void ReadReal(const TensorView& view, int64_t offset, std::span<float> out) {
  const auto [scale, zero_point] = view.affine();
  const T* stored = view.As<T>() + offset;
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = scale * static_cast<float>(stored[i] - zero_point);
}

void ReadReal(const TensorView& view, int64_t offset, std::span<float> out) {
  if (view.type == DType::kInt8) return ReadReal<int8_t>(view, offset, out);
  if (view.type == DType::kInt16) return ReadReal<int16_t>(view, offset, out);
  std::copy_n(view.As<float>() + offset, out.size(), out.begin());
}

float Sum(std::span<const float> values) {
  // Separate lanes, so that the additions overlap.
  std::array<float, 8> lanes = {};
  for (size_t i = 0; i < values.size(); i += lanes.size()) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += values[i + lane];
  }
  return std::accumulate(lanes.begin(), lanes.end(), 0.0f);
}

}  // namespace

Patches::Patches(const Subgraph& graph, const Node& node, const WeightedLayer& layer,
                 std::span<const InputPair> inputs, int64_t wanted)
    : layer_(layer) {
  std::mt19937_64 random(1);
  const auto count = static_cast<int64_t>(inputs.size());
  for (int64_t i = 0; i < count; ++i) {
    const InputPair& input = inputs[i];
    const std::optional<WindowGeometry> window = WindowFor(graph, node, layer, *input.exact);
    if (!window || input.exact->shape != input.actual->shape) continue;
    const int64_t positions = int64_t{window->batch} * window->out_h * window->out_w;
    const int64_t taken = std::min(positions, (wanted + count - 1) / count);
    for (int64_t k = 0; k < taken; ++k) {
      const int64_t from = positions * k / taken;
      const int64_t stretch = positions * (k + 1) / taken - from;
      AddPlace(input, *window, from + static_cast<int64_t>(random() % stretch),
               static_cast<int>(i % 2));
    }
  }
}

void Patches::AddPlace(const InputPair& input, const WindowGeometry& window, int64_t position,
                       int half) {
  halves_[half].push_back({input, offsets_.size()});
  const int64_t x = position % window.out_w;
  const int64_t y = position / window.out_w % window.out_h;
  const int64_t image = position / window.out_w / window.out_h;
  const bool transposed = layer_.layout == WeightLayout::kTransposed;
  for (int32_t ky = 0; ky < window.filter_h; ++ky) {
    for (int32_t kx = 0; kx < window.filter_w; ++kx) {
      const int64_t row = transposed ? SourceOfTransposed(y, ky, window.pad_top, window.stride_h)
                                     : window.input_row(y, ky);
      const int64_t column = transposed
                                 ? SourceOfTransposed(x, kx, window.pad_left, window.stride_w)
                                 : window.input_column(x, kx);
      const bool inside = row >= 0 && row < window.in_h && column >= 0 && column < window.in_w;
      offsets_.push_back(
          inside ? ((image * window.in_h + row) * window.in_w + column) * layer_.in_channels : -1);
    }
  }
}

// Fills [block][x, e][column][place].
void Patches::Gather(int half, int64_t first_channel, int64_t channels, int64_t blocks,
                     int64_t pitch, float* values) const {
  const int64_t columns = layer_.taps() * channels;
  std::vector<float> actual(channels * blocks);
  for (const Place& place : halves_[half]) {
    for (int64_t tap = 0; tap < layer_.taps(); ++tap) {
      const int64_t offset = offsets_[place.first_tap + tap];
      if (offset < 0) continue;
      ReadReal(*place.input.actual, offset + first_channel, actual);
      const float* exact = place.input.exact->As<float>() + offset + first_channel;
      for (int64_t block = 0, i = 0; block < blocks; ++block) {
        float* x = values + (2 * block * columns + tap * channels) * pitch;
        float* e = x + columns * pitch;
        for (int64_t c = 0; c < channels; ++c, ++i) {
          x[c * pitch] = actual[i];
          e[c * pitch] = exact[i] - actual[i];
        }
      }
    }
    ++values;
  }
}

std::vector<Moments> Patches::Measure(int64_t first_channel, int64_t channels, int64_t blocks,
                                      Order order) const {
  const int64_t columns = layer_.taps() * channels;
  // An odd number of cache lines, or the columns would all compete for the same few cache sets.
  const int64_t pitch =
      ((static_cast<int64_t>(std::max(halves_[0].size(), halves_[1].size())) + 15) / 16 | 1) * 16;
  std::array<std::vector<float>, 2> values;
  for (int half = 0; half < 2; ++half) {
    values[half].resize(blocks * 2 * columns * pitch);
    Gather(half, first_channel, channels, blocks, pitch, values[half].data());
  }
  ConvolutionSpec spec = {.shape = DenseShape(static_cast<int32_t>(2 * columns),
                                              static_cast<int32_t>(pitch),
                                              static_cast<int32_t>(columns))};
  spec.float_bias.resize(columns);
  const std::unique_ptr<Convolution> product = simd::MakeConvolution(std::move(spec));
  Storage scratch;

  std::vector<Moments> all(blocks, {columns, rows()});
  for (int64_t block = 0; block < blocks; ++block) {
    Moments& moments = all[block];
    const auto column_of = [&](int half, int64_t column) {
      return std::span(values[half]).subspan((2 * block * columns + column) * pitch, pitch);
    };
    for (int64_t column = 0; column < 2 * columns; ++column) {
      const float mean =
          (Sum(column_of(0, column)) + Sum(column_of(1, column))) / static_cast<float>(rows());
      (column < columns ? moments.mean : moments.mean_error).push_back(mean);
      for (int half = 0; half < 2 && order == Order::kCentered; ++half) {
        for (float& value : column_of(half, column).first(halves_[half].size())) value -= mean;
      }
    }
    for (int half = 0; half < 2 && order != Order::kMeans; ++half) {
      moments.products[half].resize(2 * columns * columns);
      product->SetWeights(column_of(half, 0).data());
      product->Run(column_of(half, 0).data(), moments.products[half].data(),
                   scratch.Reserve(product->ScratchBytes()));
    }
  }
  return all;
}

}  // namespace tflq
