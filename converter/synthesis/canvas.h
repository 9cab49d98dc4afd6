#ifndef TFLQ_CONVERTER_SYNTHESIS_CANVAS_H_
#define TFLQ_CONVERTER_SYNTHESIS_CANVAS_H_

#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/matrix.h"

namespace tflq {

// The standard library's distributions differ from one platform to the next.
class Dice {
 public:
  Dice(uint64_t seed, int64_t index);

  float Between(float lo, float hi) {
    return lo + (hi - lo) * static_cast<float>(bits_() >> 8) * 0x1p-24f;
  }
  // Each ratio is as likely as another.
  float BetweenPowers(float lo, float hi) { return lo * std::pow(hi / lo, Between(0, 1)); }
  int64_t Below(int64_t count) { return static_cast<int64_t>(bits_() % count); }

 private:
  std::mt19937 bits_;
};

// An image that gradients can move. It is the sum of a pyramid's levels, each of half the
// resolution of the one before, so that a step changes forms as well as single pixels.
//
// It starts as "dead leaves": shapes that cover each other, with sizes that follow a power law.
// Those have the edges and the spectrum of photographs (Lee, Mumford and Huang, 2001).
class Canvas {
 public:
  // A view may start up to this many pixels from the corner.
  static constexpr int kMargin = 4;

  Canvas(int64_t height, int64_t width, int64_t channels, Dice& dice);

  // Rows of pixels with their channels side by side. Values may lie outside 0..255.
  ConstMatrix View(int top, int left) const { return Crop<const float>(sum_.data(), top, left); }
  // Zeros, for the slope of the loss at each value of that view.
  MutableMatrix StartGradient(int top, int left);
  // Moves each value of each level by about `size`: its slope is divided by the root mean square of
  // those so far. Momentum would overshoot in so few steps.
  void Descend(float size);

 private:
  struct Level {
    int64_t height = 0;
    int64_t width = 0;
    std::vector<float> values, gradient, power;
  };

  template <typename T>
  MatrixView<T> Crop(T* all, int top, int left) const {
    const int64_t pitch = levels_[0].width * channels_;
    return {all + top * pitch + left * channels_, height_, width_ * channels_, pitch};
  }
  void DrawShapes(Dice& dice);
  void Resample(size_t coarse_level, float* coarse, float* fine, bool upward);
  void AddUp();

  int64_t height_;
  int64_t width_;
  int64_t channels_;
  std::array<Level, 4> levels_;
  std::vector<float> sum_, between_;
  int steps_ = 0;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_SYNTHESIS_CANVAS_H_
