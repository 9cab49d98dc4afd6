#include "converter/synthesis/canvas.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numbers>

#include "converter/gradients/rules.h"

namespace tflq {

Dice::Dice(uint64_t seed, int64_t index) {
  std::seed_seq words = {seed & UINT32_MAX, seed >> 32, static_cast<uint64_t>(index)};
  bits_.seed(words);
}

Canvas::Canvas(int64_t height, int64_t width, int64_t channels, Dice& dice)
    : height_(height), width_(width), channels_(channels) {
  const int64_t coarsest = int64_t{1} << (levels_.size() - 1);
  for (size_t k = 0; k < levels_.size(); ++k) {
    Level& level = levels_[k];
    level.height = (height + kMargin + coarsest - 1) / coarsest * coarsest >> k;
    level.width = (width + kMargin + coarsest - 1) / coarsest * coarsest >> k;
    level.values.resize(level.height * level.width * channels);
    level.gradient = level.power = level.values;
  }
  DrawShapes(dice);
  // Equal noise in each octave has the 1/f spectrum of natural textures.
  const float grain = dice.BetweenPowers(2, 24);
  for (Level& level : levels_) {
    for (size_t at = 0; at < level.values.size(); at += channels) {
      const float noise = dice.Between(-grain, grain);
      for (int64_t c = 0; c < channels; ++c) level.values[at + c] += noise;
    }
  }
  AddUp();
}

void Canvas::DrawShapes(Dice& dice) {
  enum Kind { kEllipse, kBox, kTriangle, kStroke, kKinds };
  Level& image = levels_[0];
  const auto height = static_cast<float>(image.height), width = static_cast<float>(image.width);
  const float side = std::sqrt(height * width);
  // Photographs differ in light, contrast, colour and focus.
  const float light = dice.Between(70, 180), contrast = dice.Between(50, 150);
  const float colour = dice.BetweenPowers(10, 90), blur = dice.BetweenPowers(1, 2.5);
  std::vector<float> tint(channels_), paint(channels_);
  for (float& value : tint) value = light + dice.Between(-colour, colour) / 2;
  const auto count = static_cast<int>(dice.BetweenPowers(20, 600));
  for (int i = 0; i <= count; ++i) {
    // Large shapes come first, or they would hide the others. The first is the background.
    const float radius =
        i == 0 ? 4 * (height + width)
               : side * 0.5f * std::pow(static_cast<float>(i), -0.5f) * dice.Between(0.5, 1.25);
    const int64_t kind = i == 0 ? int64_t{kBox} : dice.Below(kKinds);
    const float breadth = kind == kStroke ? dice.Between(0.5, 2) : radius * dice.Between(0.3, 1);
    const float x0 = dice.Between(0, width), y0 = dice.Between(0, height);
    const float angle = dice.Below(3) == 0
                            ? static_cast<float>(dice.Below(2)) * std::numbers::pi_v<float> / 2
                            : dice.Between(0, 2 * std::numbers::pi);
    const float cosine = std::cos(angle), sine = std::sin(angle);
    const float tone = dice.Between(-contrast, contrast);
    const float shading = dice.Between(-contrast, contrast) / (2 * radius);
    for (int64_t c = 0; c < channels_; ++c)
      paint[c] = tint[c] + tone + dice.Between(-colour, colour);
    const auto span = [&](float centre, float reach, float end) {
      return std::pair<int64_t, int64_t>(std::max(centre - reach - blur, 0.0f),
                                         std::min(centre + reach + blur + 1, end));
    };
    const auto [top, bottom] =
        span(y0, radius * std::abs(sine) + breadth * std::abs(cosine), height);
    const auto [left, right] =
        span(x0, radius * std::abs(cosine) + breadth * std::abs(sine), width);
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t x = left; x < right; ++x) {
        const float dx = static_cast<float>(x) - x0, dy = static_cast<float>(y) - y0;
        const float u = dx * cosine + dy * sine, v = dy * cosine - dx * sine;
        // About the distance to the edge, in pixels.
        float inside = radius - std::abs(u);
        if (kind == kEllipse) {
          inside = breadth - std::sqrt(v * v + u * u * (breadth * breadth / (radius * radius)));
        } else {
          const float half = kind == kTriangle ? breadth * (1 - u / radius) / 2 : breadth;
          inside = std::min(inside, half - std::abs(v));
        }
        const float cover = std::min(inside / blur + 0.5f, 1.0f);
        float* pixel = &image.values[(y * image.width + x) * channels_];
        for (int64_t c = 0; c < channels_ && cover > 0; ++c)
          pixel[c] += cover * (std::clamp(paint[c] + shading * u, 0.0f, 255.0f) - pixel[c]);
      }
    }
  }
}

// Adds the bilinear enlargement of `coarse` to `fine`, or else takes a gradient back the same way.
// The end of a row blends with the start of the next, which is as good as any other border.
void Canvas::Resample(size_t coarse_level, float* coarse, float* fine, bool upward) {
  const Level& level = levels_[coarse_level];
  const auto blend = [upward](float* few, float* many, int64_t count, int64_t run) {
    for (const auto& [from, to, weight] :
         {std::tuple(0, 0, 0.75f), {0, 1, 0.75f}, {0, 2, 0.25f}, {1, 1, 0.25f}}) {
      const int64_t rows = weight < 0.5f ? count - 1 : count;
      const MutableMatrix narrow = {few + from * run, rows, run},
                          wide = {many + to * run, rows, run, 2 * run};
      AddScaled(upward ? narrow : wide, weight, upward ? wide : narrow);
    }
  };
  between_.assign(2 * level.values.size(), 0);
  if (upward) blend(coarse, between_.data(), level.height * level.width, channels_);
  blend(between_.data(), fine, level.height, 2 * level.width * channels_);
  if (!upward) blend(coarse, between_.data(), level.height * level.width, channels_);
}

// Between steps, the levels' gradients hold the partial sums.
void Canvas::AddUp() {
  for (size_t k = levels_.size(); k-- > 0;) {
    std::vector<float>& sum = k == 0 ? sum_ : levels_[k].gradient;
    sum = levels_[k].values;
    if (k + 1 < levels_.size()) Resample(k + 1, levels_[k + 1].gradient.data(), sum.data(), true);
  }
}

MutableMatrix Canvas::StartGradient(int top, int left) {
  for (Level& level : levels_) std::ranges::fill(level.gradient, 0.0f);
  return Crop(levels_[0].gradient.data(), top, left);
}

void Canvas::Descend(float size) {
  const auto array = [](std::vector<float>& values) {
    return Eigen::Map<Eigen::ArrayXf>(values.data(), std::ssize(values));
  };
  ++steps_;
  for (size_t k = 0; k < levels_.size(); ++k) {
    Level& level = levels_[k];
    if (k > 0) Resample(k, level.gradient.data(), levels_[k - 1].gradient.data(), false);
    auto gradient = array(level.gradient), power = array(level.power);
    power += gradient.square();
    array(level.values) -=
        size * std::sqrt(static_cast<float>(steps_)) * gradient * (power + 1e-24f).rsqrt();
  }
  AddUp();
}

}  // namespace tflq
