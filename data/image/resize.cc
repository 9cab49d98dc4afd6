#include "data/image/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "data/image/blend.h"
#include "kernels/transpose.h"

namespace tflq::data_io {
namespace {

// The part of an axis that is kept.
struct Window {
  float begin = 0;
  float end = 0;
};

Window Whole(int32_t extent) { return {0, static_cast<float>(extent)}; }

Window Centered(int32_t extent, double kept) {
  const double margin = (extent - kept) / 2;
  return {static_cast<float>(margin), static_cast<float>(margin + kept)};
}

bool ChangesNothing(int32_t from, Window window, int32_t to) {
  return from == to && window.begin == 0 && window.end == static_cast<float>(to);
}

// A triangle filter, widened when shrinking so that every input pixel counts.
Blend TriangleBlend(int32_t from, Window window, int32_t to) {
  const double step = static_cast<double>(window.end - window.begin) / to;
  const double reach = std::max(step, 1.0);
  const double slope = 1 / reach;
  Blend blend;
  for (int32_t i = 0; i < to; ++i) {
    const double center = window.begin + (i + 0.5) * step;
    const int32_t first =
        std::clamp(static_cast<int32_t>(std::floor(center - reach + 0.5)), 0, from - 1);
    const int32_t end =
        std::clamp(static_cast<int32_t>(std::floor(center + reach + 0.5)), first + 1, from);
    const auto weight = [&](int32_t x) {
      return std::max(1 - std::abs((x - center + 0.5) * slope), 0.0);
    };
    double total = 0;
    for (int32_t x = first; x < end; ++x) total += weight(x);
    for (int32_t x = first; x < end; ++x) {
      const double share = total > 0 ? weight(x) / total : 0;
      blend.weights.push_back(static_cast<int32_t>(std::floor(0.5 + share * (1 << kBlendBits))));
    }
    blend.runs.push_back({first, end - first});
  }
  return blend;
}

// Blends the columns or the rows of a deep image, without rounding.
Image BlendDeep(const Image& image, const Blend& blend, bool columns) {
  const auto extent = static_cast<int32_t>(blend.runs.size());
  Image result(columns ? extent : image.width(), columns ? image.height() : extent, image.depth(),
               image.bits());
  // The values of a pixel, or of a row, share their weights.
  const size_t line = static_cast<size_t>(image.depth()) * (columns ? 1 : image.width());
  float* out = result.values();
  for (size_t y = 0; y < (columns ? image.height() : 1); ++y) {
    const float* in = image.values() + y * image.width() * line;
    const int32_t* weights = blend.weights.data();
    for (const auto [first, count] : blend.runs) {
      for (size_t k = 0; k < line; ++k) {
        double sum = 0;
        for (size_t i = 0; i < count; ++i) sum += double{in[(first + i) * line + k]} * weights[i];
        *out++ = static_cast<float>(sum / (1 << kBlendBits));
      }
      weights += count;
    }
  }
  return result;
}

// A band of rows is transposed, so that its columns are blended in whole vectors as rows are.
Image ResampleWidth(Image image, Window window, int32_t width) {
  constexpr size_t kLineBytes = 32;
  if (ChangesNothing(image.width(), window, width)) return image;
  const Blend blend = TriangleBlend(image.width(), window, width);
  const size_t band = kLineBytes / image.depth();
  std::vector<uint8_t> columns(kLineBytes * image.width());
  std::vector<uint8_t> blended(kLineBytes * width);
  Image result(width, image.height(), image.depth());
  for (size_t y = 0; y < image.height(); y += band) {
    const size_t rows = std::min(band, image.height() - y);
    TransposeElements(image.row(y), image.row_bytes(), columns.data(), kLineBytes, rows,
                      image.width(), image.depth());
    BlendLines(blend, columns.data(), kLineBytes, blended.data());
    TransposeElements(blended.data(), kLineBytes, result.row(y), result.row_bytes(), width, rows,
                      image.depth());
  }
  return result;
}

Image ResampleHeight(Image image, Window window, int32_t height) {
  if (ChangesNothing(image.height(), window, height)) return image;
  Image result(image.width(), height, image.depth());
  BlendLines(TriangleBlend(image.height(), window, height), image.row(0), image.row_bytes(),
             result.row(0));
  return result;
}

void DivideByAlpha(Image& image) {
  uint8_t* pixel = image.row(0);
  for (size_t i = 0; i < image.pixels(); ++i, pixel += 4) {
    if (pixel[3] == 0) continue;
    for (int c = 0; c < 3; ++c) pixel[c] = std::min(pixel[c] * 255 / pixel[3], 255);
  }
}

Image Resample(Image image, Window columns, Window rows, int32_t width, int32_t height,
               bool weigh_by_alpha) {
  if (ChangesNothing(image.width(), columns, width) &&
      ChangesNothing(image.height(), rows, height)) {
    return image;
  }
  if (image.deep()) {
    return BlendDeep(BlendDeep(image, TriangleBlend(image.width(), columns, width), true),
                     TriangleBlend(image.height(), rows, height), false);
  }
  weigh_by_alpha &= image.depth() == 4;
  if (weigh_by_alpha) MultiplyByFourth(image, /*then_opaque=*/false);
  // Pillow 13 picks the order that keeps the intermediate image small. Each pass rounds, so another
  // order could differ from Pillow's result by one level.
  const bool height_first = image.height() - height > std::max(0, 2 * (image.width() - width));
  image = height_first
              ? ResampleWidth(ResampleHeight(std::move(image), rows, height), columns, width)
              : ResampleHeight(ResampleWidth(std::move(image), columns, width), rows, height);
  if (weigh_by_alpha) DivideByAlpha(image);
  return image;
}

// Ties go to the even number, as in Python.
int32_t Rounded(double value) { return static_cast<int32_t>(std::nearbyint(value)); }

// Which part of an image is kept, the size that it gets, and where it goes in the result.
struct Placement {
  Window columns;
  Window rows;
  int32_t width = 0;
  int32_t height = 0;
  int32_t left = 0;
  int32_t top = 0;
};

Placement Place(int32_t from_width, int32_t from_height, int32_t width, int32_t height,
                ResizeMode mode) {
  const double from_aspect = static_cast<double>(from_width) / from_height;
  const double aspect = static_cast<double>(width) / height;
  const bool wider = from_aspect > aspect;
  Placement place = {Whole(from_width), Whole(from_height), width, height};
  if (mode == ResizeMode::kStretch || from_aspect == aspect) return place;
  if (mode == ResizeMode::kCrop && wider) {
    place.columns = Centered(from_width, aspect * from_height);
  } else if (mode == ResizeMode::kCrop) {
    place.rows = Centered(from_height, from_width / aspect);
  } else if (wider) {
    place.height =
        std::clamp(Rounded(static_cast<double>(from_height) / from_width * width), 1, height);
  } else {
    place.width = std::clamp(Rounded(from_aspect * height), 1, width);
  }
  place.left = Rounded((width - place.width) / 2.0);
  place.top = Rounded((height - place.height) / 2.0);
  return place;
}

}  // namespace

Image Resize(Image image, int32_t width, int32_t height, ResizeMode mode, bool weigh_by_alpha,
             float fill) {
  const Placement place = Place(image.width(), image.height(), width, height, mode);
  image = Resample(std::move(image), place.columns, place.rows, place.width, place.height,
                   weigh_by_alpha);
  if (place.width == width && place.height == height) return image;
  Image canvas(width, height, image.depth(), image.bits());
  const size_t count = canvas.pixels() * canvas.depth();
  if (image.deep()) std::fill_n(canvas.values(), count, fill);
  if (!image.deep()) std::fill_n(canvas.row(0), count, static_cast<uint8_t>(fill));
  for (size_t y = 0; y < image.height(); ++y) {
    std::memcpy(canvas.row(place.top + y) + static_cast<size_t>(place.left) * image.pixel_bytes(),
                image.row(y), image.row_bytes());
  }
  return canvas;
}

Rectangle ViewAfterResize(int32_t from_width, int32_t from_height, int32_t width, int32_t height,
                          ResizeMode mode) {
  const Placement place = Place(from_width, from_height, width, height, mode);
  const double x_step = double{place.columns.end - place.columns.begin} / place.width;
  const double y_step = double{place.rows.end - place.rows.begin} / place.height;
  return {place.columns.begin - place.left * x_step, place.rows.begin - place.top * y_step,
          width * x_step, height * y_step};
}

}  // namespace tflq::data_io
