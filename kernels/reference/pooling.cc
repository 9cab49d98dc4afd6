#include "kernels/reference/pooling.h"

#include <Eigen/Core>
#include <cmath>
#include <type_traits>

namespace tflq::reference {
namespace {

float Finish(const PoolSpec& spec, float total, int64_t cells) {
  if (spec.kind == Pooling::kMaximum) return total;
  const float mean = total / static_cast<float>(cells);
  return spec.kind == Pooling::kAverage ? mean : std::sqrt(mean);
}

float Finish(const PoolSpec& spec, int64_t total, int64_t cells) {
  if (spec.kind == Pooling::kMaximum) return static_cast<float>(total);
  const int64_t mean = (total + (total > 0 ? cells : -cells) / 2) / cells;
  return static_cast<float>(mean);
}

template <typename T>
void PoolAs(const PoolSpec& spec, const T* input, T* output) {
  using Sum = std::conditional_t<std::is_same_v<T, float>, float, int64_t>;
  using Pixel = Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>;
  const WindowGeometry& w = spec.window;
  Eigen::Array<Sum, Eigen::Dynamic, 1> total, value;
  const int64_t pixels = int64_t{w.out_h} * w.out_w;
  for (int64_t i = 0; i < w.batch * pixels; ++i) {
    const PoolCells cells = CellsAt(w, i / pixels, i % pixels / w.out_w, i % w.out_w);
    for (int64_t row = 0; row < cells.rows; ++row) {
      for (int64_t column = 0; column < cells.columns; ++column) {
        const int64_t pixel = cells.first_pixel + row * w.in_w + column;
        value = Pixel(input + pixel * w.in_c, w.in_c).template cast<Sum>();
        if (spec.kind == Pooling::kRootMeanSquare) value *= value;
        if (row == 0 && column == 0) {
          total = value;
        } else if (spec.kind == Pooling::kMaximum) {
          total = total.max(value);
        } else {
          total += value;
        }
      }
    }
    for (const Sum channel : total) {
      *output++ =
          static_cast<T>(spec.clamp.Clamp(Finish(spec, channel, cells.rows * cells.columns)));
    }
  }
}

}  // namespace

void Pool(const PoolSpec& spec, const void* input, void* output) {
  VisitElement(spec.type, [&]<typename T>(T) {
    PoolAs(spec, static_cast<const T*>(input), static_cast<T*>(output));
  });
}

}  // namespace tflq::reference
