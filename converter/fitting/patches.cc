#include "converter/fitting/patches.h"

#include <Eigen/Core>
#include <numeric>
#include <random>

#include "hwy/cache_control.h"
#include "kernels/quantize.h"
#include "runtime/ops/weighted/window.h"

namespace tflq {
namespace {

using Row = Eigen::Map<Eigen::ArrayXf>;
using ConstRow = Eigen::Map<const Eigen::ArrayXf>;

// The floats in a cache line.
constexpr int64_t kTile = 16;
// Products are shared out among threads in stripes of so many columns.
constexpr int64_t kStripeColumns = 128;
// No row counts more than one of this many times the median length. Tuned on SmolLM2-135M.
constexpr float kLongestRow = 3;
constexpr uint64_t kSeed = 1;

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

WindowGeometry WindowForCutPatches(const TensorView& patches) {
  return {.batch = patches.dim(0),
          .in_h = patches.dim(1),
          .in_w = patches.dim(2),
          .filter_h = patches.dim(1),
          .filter_w = patches.dim(2)};
}

int64_t ShareOf(int64_t wanted, int64_t shares) { return (wanted + shares - 1) / shares; }

// One from each of `taken` equal stretches of the positions. Each takes one random number.
int64_t ChoosePosition(int64_t k, int64_t taken, int64_t positions, std::mt19937_64& random) {
  const int64_t from = positions * k / taken;
  return from + static_cast<int64_t>(random() % (positions * (k + 1) / taken - from));
}

int64_t SourceOfTransposed(int64_t output, int64_t tap, int32_t pad, int32_t stride) {
  const int64_t shifted = output + pad - tap;
  return shifted % stride == 0 ? shifted / stride : -1;
}

// Appends for each tap the element of channel 0, or -1 outside the image.
void AppendTaps(const WeightedLayer& layer, const WindowGeometry& window, int64_t position,
                std::vector<int64_t>& offsets) {
  const int64_t x = position % window.out_w;
  const int64_t y = position / window.out_w % window.out_h;
  const int64_t image = position / window.out_w / window.out_h;
  const bool transposed = layer.layout == WeightLayout::kTransposed;
  for (int32_t ky = 0; ky < window.filter_h; ++ky) {
    for (int32_t kx = 0; kx < window.filter_w; ++kx) {
      const int64_t row = transposed ? SourceOfTransposed(y, ky, window.pad_top, window.stride_h)
                                     : window.input_row(y, ky);
      const int64_t column = transposed
                                 ? SourceOfTransposed(x, kx, window.pad_left, window.stride_w)
                                 : window.input_column(x, kx);
      const bool inside = row >= 0 && row < window.in_h && column >= 0 && column < window.in_w;
      offsets.push_back(
          inside ? ((image * window.in_h + row) * window.in_w + column) * layer.in_channels : -1);
    }
  }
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

// Places lie far apart in samples that have left the caches. The processor follows a long row by
// itself.
void Prefetch(const InputPair& input, int64_t offset, int64_t count) {
  constexpr int64_t kMostLines = 8;
  const int64_t actual_bytes = TypeBits(input.actual->type) / 8;
  for (int64_t at = offset; at < offset + std::min(count, kMostLines * kTile); at += kTile) {
    hwy::Prefetch(input.exact->As<float>() + at);
    hwy::Prefetch(input.actual->As<const uint8_t>() + at * actual_bytes);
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

Patches::Patches(const WeightedLayer& layer, std::span<const ReaderInputs> readers, int64_t wanted)
    : layer_(layer) {
  std::mt19937_64 random(kSeed);
  std::vector<int64_t> counted;
  for (const auto& [graph, node, pairs] : readers) {
    const int64_t shares = std::ssize(readers) * std::ssize(pairs);
    for (size_t i = 0; i < pairs.size(); ++i) {
      const InputPair& input = pairs[i];
      const std::optional<WindowGeometry> window =
          input.is_cut ? WindowForCutPatches(*input.exact)
                       : WindowFor(*graph, *node, layer, *input.exact);
      if (!window || input.exact->shape != input.actual->shape) continue;
      int64_t positions = int64_t{window->batch} * window->out_h * window->out_w;
      const bool masked = input.present != nullptr && input.present->size() == positions;
      if (masked) {
        counted.clear();
        for (int64_t position = 0; position < positions; ++position) {
          if ((*input.present)[position]) counted.push_back(position);
        }
        positions = std::ssize(counted);
      }
      const int64_t taken = std::min(positions, ShareOf(wanted, shares));
      for (int64_t k = 0; k < taken; ++k) {
        const int64_t chosen = ChoosePosition(k, taken, positions, random);
        halves_[i % 2].push_back({input, offsets_.size()});
        AppendTaps(layer, *window, masked ? counted[chosen] : chosen, offsets_);
      }
    }
  }
}

void Patches::ShrinkOutliers() {
  if (layer_.layout != WeightLayout::kDense && layer_.layout != WeightLayout::kMatrix) return;
  const auto length_of = [&](const Place& place) {
    const float* row = place.input.exact->As<float>() + offsets_[place.first_tap];
    return ConstRow(row, layer_.in_channels).matrix().norm();
  };
  std::vector<float> lengths;
  for (const std::vector<Place>& places : halves_)
    std::ranges::transform(places, std::back_inserter(lengths), length_of);
  std::erase_if(lengths, [](float length) { return !std::isnormal(length); });
  if (lengths.empty()) return;
  const auto median = lengths.begin() + std::ssize(lengths) / 2;
  std::ranges::nth_element(lengths, median);
  for (std::vector<Place>& places : halves_) {
    for (Place& place : places)
      place.weight = std::fmin(1.0f, kLongestRow * *median / length_of(place));
  }
}

// Fills [block][x, e][column][place], a tile of places at a time: their reads overlap, and each
// write fills a cache line.
void Patches::Gather(std::span<const Place> places, Stretch stretch, int64_t pitch,
                     float* values) const {
  const auto [first_channel, channels, blocks] = stretch;
  const int64_t columns = layer_.taps() * channels;
  const int64_t width = channels * blocks;
  std::vector<float> actual(kTile * width);
  std::vector<float> error(kTile * width);
  for (int64_t first = 0; first < pitch; first += kTile) {
    for (int64_t tap = 0; tap < layer_.taps(); ++tap) {
      for (int64_t k = 0; k < kTile; ++k) {
        float* x = &actual[k * width];
        float* e = &error[k * width];
        if (const size_t next = first + kTile + k; next < places.size()) {
          const int64_t ahead = offsets_[places[next].first_tap + tap];
          if (ahead >= 0) Prefetch(places[next].input, ahead + first_channel, width);
        }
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
      // Blocks of one channel are copied together, as the rows of one matrix.
      const int64_t rows = channels == 1 ? blocks : channels;
      const int64_t row_stride = channels == 1 ? 2 * columns * pitch : pitch;
      for (int64_t at = 0; at < width; at += rows) {
        float* x = values + (2 * (at / channels) * columns + tap * channels) * pitch + first;
        CopyMatrix({&actual[at], rows, kTile, 1, width}, {x, rows, kTile, row_stride});
        CopyMatrix({&error[at], rows, kTile, 1, width},
                   {x + columns * pitch, rows, kTile, row_stride});
      }
    }
  }
}

// The values of some places of one half, with a row for each column of each block: first those of
// x, then those of e.
class Patches::Batch {
 public:
  void Load(const Patches& patches, std::span<const Place> places, Stretch stretch) {
    places_ = places;
    // An odd number of cache lines, or the columns would all compete for the same few cache sets.
    const int64_t pitch = ((std::ssize(places) + kTile - 1) / kTile | 1) * kTile;
    const int64_t rows = stretch.blocks * 2 * patches.layer_.taps() * stretch.channels;
    values_ = {static_cast<float*>(storage_.Reserve(rows * pitch * sizeof(float))), rows,
               std::ssize(places), pitch};
    patches.Gather(places, stretch, pitch, values_.data);
  }

  void AddSums(std::vector<float>& sums) const {
    for (int64_t row = 0; row < values_.rows; ++row)
      sums[row] += Sum({&values_(row, 0), static_cast<size_t>(values_.row_stride)});
  }

  // Subtracts the means, unless there are none, and applies the places' weights.
  void Prepare(std::span<const float> means) {
    for (size_t row = 0; row < means.size(); ++row)
      Row(&values_(static_cast<int64_t>(row), 0), values_.columns) -= means[row];
    for (int64_t k = 0; k < values_.columns; ++k) {
      for (int64_t row = 0; places_[k].weight != 1 && row < values_.rows; ++row)
        values_(row, k) *= places_[k].weight;
    }
  }

  // To the columns from `first` on of one stripe, from the diagonal downwards.
  void AddProducts(int64_t block, int64_t first, MutableMatrix products) const {
    const ConstMatrix own = values_.Rows(2 * block * products.columns, products.rows);
    const int64_t width = std::min(kStripeColumns, products.columns - first);
    const int64_t height = products.rows - first;
    AddProduct(1, own.Rows(first, height), own.Rows(first, width).Transposed(),
               products.Rows(first, height).Columns(first, width));
  }

 private:
  std::span<const Place> places_;
  Storage storage_;
  MutableMatrix values_;
};

absl::StatusOr<std::vector<Moments>> Patches::Measure(Stretch stretch, Order order,
                                                      bool with_errors, const Job& job) const {
  const int64_t columns = layer_.taps() * stretch.channels,
                rows_of_batch = stretch.blocks * 2 * columns;
  // The two batches take a quarter of the budget.
  const int64_t batch_size = std::max<int64_t>(job.memory_budget / 8 / (rows_of_batch * 4), 256);
  const int64_t batch_count =
      (std::max(std::ssize(halves_[0]), std::ssize(halves_[1])) + batch_size - 1) / batch_size;
  std::array<Batch, 2> batches;
  const auto load = [&](int64_t half, int64_t batch) {
    const std::span<const Place> places = halves_[half];
    const int64_t first = std::min(batch * batch_size, std::ssize(places));
    batches[half].Load(
        *this, places.subspan(first, std::min(batch_size, std::ssize(places) - first)), stretch);
  };
  std::array<std::vector<float>, 2> sums;
  TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", 2, [&](int, int64_t half) {
    sums[half].resize(rows_of_batch);
    for (int64_t batch = 0; batch < batch_count; ++batch) {
      load(half, batch);
      batches[half].AddSums(sums[half]);
    }
    return absl::OkStatus();
  }));
  std::vector<float> means(rows_of_batch);
  std::vector<Moments> all(stretch.blocks, {columns, rows()});
  for (int64_t row = 0; row < rows_of_batch; ++row) {
    means[row] = (sums[0][row] + sums[1][row]) / static_cast<float>(rows());
    Moments& moments = all[row / (2 * columns)];
    (row / columns % 2 == 0 ? moments.mean : moments.mean_error).push_back(means[row]);
  }
  if (order == Order::kMeans) return all;
  if (order == Order::kRaw) means.clear();

  for (Moments& moments : all) {
    for (Matrix& products : moments.products)
      products = Matrix((1 + with_errors) * columns, columns);
  }
  const int64_t stripes = (columns + kStripeColumns - 1) / kStripeColumns;
  for (int64_t batch = 0; batch < batch_count; ++batch) {
    TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", 2, [&](int, int64_t half) {
      if (batch_count > 1) load(half, batch);
      batches[half].Prepare(means);
      return absl::OkStatus();
    }));
    TFLQ_RETURN_IF_ERROR(ParallelFor(job, "", 2 * stripes, [&](int, int64_t index) {
      for (int64_t block = 0; block < stretch.blocks; ++block) {
        batches[index % 2].AddProducts(block, index / 2 * kStripeColumns,
                                       all[block].products[index % 2].view());
      }
      return absl::OkStatus();
    }));
  }
  return all;
}

Array CutPatches(const WeightedLayer& layer, const ReaderInputs& reader, const TensorView& input,
                 int64_t sample, int64_t samples, int64_t wanted) {
  std::vector<int64_t> offsets;
  if (const auto window = WindowFor(*reader.graph, *reader.node, layer, input)) {
    const int64_t positions = int64_t{window->batch} * window->out_h * window->out_w;
    const int64_t taken = std::min(positions, ShareOf(wanted, samples));
    std::mt19937_64 random(kSeed);
    random.discard(sample * taken);
    for (int64_t k = 0; k < taken; ++k)
      AppendTaps(layer, *window, ChoosePosition(k, taken, positions, random), offsets);
  }
  Array patches = {input.type,
                   {static_cast<int32_t>(std::ssize(offsets) / layer.taps()), layer.filter_h,
                    layer.filter_w, static_cast<int32_t>(layer.in_channels)}};
  const int64_t row_bytes = ByteSize(input.type, layer.in_channels);
  // Only int8 has a zero point.
  patches.bytes.assign(
      offsets.size() * row_bytes,
      input.type == DType::kInt8 ? static_cast<uint8_t>(input.affine().zero_point) : 0);
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (offsets[i] < 0) continue;
    std::copy_n(input.As<const uint8_t>() + ByteSize(input.type, offsets[i]), row_bytes,
                &patches.bytes[i * row_bytes]);
  }
  return patches;
}

}  // namespace tflq
