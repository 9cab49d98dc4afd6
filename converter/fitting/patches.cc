#include "converter/fitting/patches.h"

#include <Eigen/Core>
#include <numeric>
#include <random>

#include "kernels/quantize.h"
#include "kernels/simd/convolution.h"
#include "runtime/ops/weighted/window.h"

namespace tflq {
namespace {

using Row = Eigen::Map<Eigen::ArrayXf>;
using ConstRow = Eigen::Map<const Eigen::ArrayXf>;
using Quad = Eigen::Map<Eigen::Matrix4f, 0, Eigen::OuterStride<>>;

// The floats in a cache line.
constexpr int64_t kTile = 16;

// From kTile rows of `count` values to `count` rows of kTile values.
void Transpose(const float* from, int64_t from_pitch, int64_t count, float* to, int64_t to_pitch) {
  int64_t c = 0;
  for (; c + 4 <= count; c += 4) {
    for (int64_t k = 0; k < kTile; k += 4) {
      Eigen::Matrix4f quad =
          Quad(const_cast<float*>(from) + k * from_pitch + c, Eigen::OuterStride<>(from_pitch));
      quad.transposeInPlace();
      Quad(to + c * to_pitch + k, Eigen::OuterStride<>(to_pitch)) = quad;
    }
  }
  for (; c < count; ++c) {
    for (int64_t k = 0; k < kTile; ++k) to[c * to_pitch + k] = from[k * from_pitch + c];
  }
}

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

void ReadReal(const TensorView& view, int64_t offset, std::span<float> out) {
  const auto [scale, zero_point] = view.affine();
  if (view.type == DType::kInt8) {
    Dequantize({view.As<const int8_t>() + offset, out.size()}, scale, zero_point, out.data());
  } else if (view.type == DType::kInt16) {
    Dequantize({view.As<const int16_t>() + offset, out.size()}, scale, zero_point, out.data());
  } else {
    std::copy_n(view.As<float>() + offset, out.size(), out.begin());
  }
}

float Sum(std::span<const float> values) {
  // Separate lanes, so that the additions overlap.
  using Lanes = Eigen::Array<float, 8, 1>;
  Lanes lanes = Lanes::Zero();
  for (size_t i = 0; i < values.size(); i += lanes.size())
    lanes += Eigen::Map<const Lanes>(&values[i]);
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

// Fills [block][x, e][column][place], a tile of places at a time: their reads overlap, and each
// write fills a cache line.
void Patches::Gather(int half, int64_t first_channel, int64_t channels, int64_t blocks,
                     int64_t pitch, float* values) const {
  const int64_t columns = layer_.taps() * channels;
  const int64_t width = channels * blocks;
  const std::vector<Place>& places = halves_[half];
  std::vector<float> actual(kTile * width);
  std::vector<float> error(kTile * width);
  for (int64_t first = 0; first < pitch; first += kTile) {
    for (int64_t tap = 0; tap < layer_.taps(); ++tap) {
      for (int64_t k = 0; k < kTile; ++k) {
        float* x = &actual[k * width];
        float* e = &error[k * width];
        const int64_t offset =
            first + k < places.size() ? offsets_[places[first + k].first_tap + tap] : -1;
        if (offset < 0) {
          std::fill_n(x, width, 0.0f);
          std::fill_n(e, width, 0.0f);
          continue;
        }
        const InputPair& input = places[first + k].input;
        ReadReal(*input.actual, offset + first_channel, {x, static_cast<size_t>(width)});
        Row(e, width) =
            ConstRow(input.exact->As<float>() + offset + first_channel, width) - Row(x, width);
      }
      for (int64_t block = 0; block < blocks; ++block) {
        float* x = values + (2 * block * columns + tap * channels) * pitch + first;
        if (channels == 1 && block % 4 == 0 && block + 4 <= blocks) {
          Transpose(&actual[block], width, 4, x, 2 * columns * pitch);
          Transpose(&error[block], width, 4, x + columns * pitch, 2 * columns * pitch);
          block += 3;
          continue;
        }
        Transpose(&actual[block * channels], width, channels, x, pitch);
        Transpose(&error[block * channels], width, channels, x + columns * pitch, pitch);
      }
    }
  }
}

absl::StatusOr<std::vector<Moments>> Patches::Measure(int64_t first_channel, int64_t channels,
                                                      int64_t blocks, Order order,
                                                      const Job& job) const {
  const int64_t columns = layer_.taps() * channels;
  // An odd number of cache lines, or the columns would all compete for the same few cache sets.
  const int64_t pitch =
      ((static_cast<int64_t>(std::max(halves_[0].size(), halves_[1].size())) + kTile - 1) / kTile |
       1) *
      kTile;
  std::array<Storage, 2> storage;
  std::array<float*, 2> values = {};
  std::array<std::vector<float>, 2> sums;
  TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", 2, [&](int, int64_t half) {
    values[half] =
        static_cast<float*>(storage[half].Reserve(blocks * 2 * columns * pitch * sizeof(float)));
    Gather(static_cast<int>(half), first_channel, channels, blocks, pitch, values[half]);
    for (int64_t column = 0; column < blocks * 2 * columns; ++column) {
      sums[half].push_back(Sum({values[half] + column * pitch, static_cast<size_t>(pitch)}));
    }
    return absl::OkStatus();
  }));
  const auto mean_of = [&](int64_t column) {
    return (sums[0][column] + sums[1][column]) / static_cast<float>(rows());
  };

  std::vector<Moments> all(blocks, {columns, rows()});
  for (int64_t column = 0; column < blocks * 2 * columns; ++column) {
    Moments& moments = all[column / (2 * columns)];
    (column / columns % 2 == 0 ? moments.mean : moments.mean_error).push_back(mean_of(column));
  }
  if (order == Order::kMeans) return all;
  TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", 2, [&](int, int64_t half) {
    ConvolutionSpec spec = {.shape = DenseShape(static_cast<int32_t>(2 * columns),
                                                static_cast<int32_t>(pitch),
                                                static_cast<int32_t>(columns))};
    spec.float_bias.resize(columns);
    const std::unique_ptr<Convolution> product = simd::MakeConvolution(std::move(spec));
    Storage scratch;
    for (int64_t block = 0; block < blocks; ++block) {
      float* own = values[half] + 2 * block * columns * pitch;
      for (int64_t column = 0; column < 2 * columns && order == Order::kCentered; ++column) {
        Row(own + column * pitch, std::ssize(halves_[half])) -=
            mean_of(2 * block * columns + column);
      }
      all[block].products[half].resize(2 * columns * columns);
      product->SetWeights(own);
      product->Run(own, all[block].products[half].data(), scratch.Reserve(product->ScratchBytes()));
    }
    return absl::OkStatus();
  }));
  return all;
}

}  // namespace tflq
