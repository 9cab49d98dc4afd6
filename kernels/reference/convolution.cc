#include "kernels/reference/convolution.h"

#include <Eigen/Core>
#include <type_traits>
#include <utility>

#include "kernels/requantizer.h"

namespace tflq::reference {
namespace {

// `Sum` is float or int64_t.
template <typename Sum>
class PlainConvolution final : public Convolution {
 public:
  explicit PlainConvolution(ConvolutionSpec spec) : spec_(std::move(spec)), requantizer_(spec_) {}

  void SetWeights(const void* weights) override {
    const ConvolutionShape& shape = spec_.shape;
    const WeightStrides& strides = shape.strides;
    const int64_t inputs = shape.group_inputs();
    const Vector values = Centered(spec_.weights, weights, shape.out_c * shape.depth());
    weights_.resize(shape.out_c, shape.depth());
    for (int64_t k = 0; k < shape.depth(); ++k) {
      const int64_t first = k / inputs * strides.tap + k % inputs * strides.in;
      for (int64_t out = 0; out < shape.out_c; ++out) {
        weights_(out, k) = values[first + out * strides.out];
      }
    }
  }

  void Run(const void* input, void* output, void* /*scratch*/) const override {
    const WindowGeometry& w = spec_.shape.window;
    const int64_t image_size = int64_t{w.in_h} * w.in_w * w.in_c;
    Vector sums(spec_.shape.out_c);
    for (int64_t i = 0; i < w.batch; ++i) {
      const int64_t start = i * image_size * ElementBytes(spec_.input.type);
      const Vector image =
          Centered(spec_.input, static_cast<const char*>(input) + start, image_size);
      for (int64_t y = 0; y < w.out_h; ++y) {
        for (int64_t x = 0; x < w.out_w; ++x) {
          SumWindow(image, y, x, sums);
          output = WritePixel(sums, output);
        }
      }
    }
  }

 private:
  using Vector = Eigen::Matrix<Sum, Eigen::Dynamic, 1>;
  static constexpr bool kIsFloat = std::is_same_v<Sum, float>;

  static Vector Centered(ElementFormat format, const void* data, int64_t count) {
    const auto read = [&]<typename T>(T) -> Vector {
      const Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>> stored(static_cast<const T*>(data),
                                                                        count);
      return stored.template cast<Sum>() - static_cast<Sum>(format.zero_point);
    };
    if constexpr (kIsFloat) {
      return read(float{});
    } else {
      return VisitInteger(format.type, read);
    }
  }

  void SumWindow(const Vector& image, int64_t y, int64_t x, Vector& sums) const {
    const WindowGeometry& w = spec_.shape.window;
    sums.setZero();
    for (int64_t ky = 0; ky < w.filter_h; ++ky) {
      const int64_t row = w.input_row(y, ky);
      if (row < 0 || row >= w.in_h) continue;
      for (int64_t kx = 0; kx < w.filter_w; ++kx) {
        const int64_t column = w.input_column(x, kx);
        if (column < 0 || column >= w.in_w) continue;
        AddTap(ky * w.filter_w + kx, image, (row * w.in_w + column) * w.in_c, sums);
      }
    }
  }

  void AddTap(int64_t tap, const Vector& image, int64_t pixel, Vector& sums) const {
    const ConvolutionShape& shape = spec_.shape;
    if (shape.depthwise()) {
      sums += weights_.col(tap).cwiseProduct(image.segment(pixel, shape.out_c));
      return;
    }
    const int64_t inputs = shape.group_inputs(), outputs = shape.group_outputs();
    for (int64_t group = 0; group < shape.groups; ++group) {
      sums.segment(group * outputs, outputs).noalias() +=
          weights_.block(group * outputs, tap * inputs, outputs, inputs) *
          image.segment(pixel + group * inputs, inputs);
    }
  }

  void* WritePixel(const Vector& sums, void* output) const {
    if constexpr (kIsFloat) {
      auto* next = static_cast<float*>(output);
      for (int64_t c = 0; c < sums.size(); ++c) {
        *next++ = spec_.clamp.Clamp(sums[c] + spec_.float_bias[c]);
      }
      return next;
    } else {
      return requantizer_.WritePixel(sums.data(), output);
    }
  }

  const ConvolutionSpec spec_;
  const Requantizer requantizer_;
  Eigen::Matrix<Sum, Eigen::Dynamic, Eigen::Dynamic> weights_;  // [out, taps * group inputs]
};

}  // namespace

std::unique_ptr<Convolution> MakeConvolution(ConvolutionSpec spec) {
  if (spec.is_float()) return std::make_unique<PlainConvolution<float>>(std::move(spec));
  return std::make_unique<PlainConvolution<int64_t>>(std::move(spec));
}

}  // namespace tflq::reference
