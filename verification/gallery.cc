#include "verification/gallery.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "kernels/statistics.h"

namespace tflq {
namespace {

// Together these keep the pictures of a page to about a megabyte.
constexpr size_t kGallerySamples = 6;
constexpr int32_t kThumbnailSide = 224;
// A shorter axis is more likely a few features than the side of a picture.
constexpr int32_t kLeastImageSide = 8;

int32_t ShrinkFactor(int64_t width, int64_t height) {
  return static_cast<int32_t>((std::max(width, height) + kThumbnailSide - 1) / kThumbnailSide);
}

Prediction WithSmallMask(Prediction shown) {
  if (shown.mask.empty()) return shown;
  const int64_t width = shown.mask_width;
  const int64_t height = std::ssize(shown.mask) / width;
  const int32_t factor = ShrinkFactor(width, height);
  std::vector<int32_t> small;
  for (int64_t y = 0; y < height; y += factor) {
    for (int64_t x = 0; x < width; x += factor) small.push_back(shown.mask[y * width + x]);
  }
  shown.mask = std::move(small);
  shown.mask_width = (shown.mask_width + factor - 1) / factor;
  return shown;
}

bool ChangedMore(const ChangedSample& a, const ChangedSample& b) {
  return std::tuple(-a.change, a.sqnr_db, a.index) < std::tuple(-b.change, b.sqnr_db, b.index);
}

}  // namespace

Thumbnail MakeThumbnail(const Array& input, bool blue_first) {
  const std::optional<ImageShape> image = AsImage(input.shape);
  if (!image || std::min(image->width, image->height) < kLeastImageSide) return {};
  const std::vector<float> values = RealValues(input);
  const Range range = FindExtent(values).finite;
  if (range.empty()) return {};
  const int32_t factor = ShrinkFactor(image->width, image->height);
  Thumbnail small = {(image->width + factor - 1) / factor, (image->height + factor - 1) / factor};
  const auto mean = [&](int32_t top, int32_t left, int32_t channel) {
    double sum = 0;
    int count = 0;
    for (int64_t y = top; y < std::min(top + factor, image->height); ++y) {
      for (int64_t x = left; x < std::min(left + factor, image->width); ++x, ++count) {
        sum += values[image->Offset(y * image->width + x, channel)];
      }
    }
    return sum / count;
  };
  for (int32_t top = 0; top < image->height; top += factor) {
    for (int32_t left = 0; left < image->width; left += factor) {
      for (int32_t c = 0; c < 3; ++c) {
        const int32_t channel = image->channels == 1 ? 0 : blue_first ? 2 - c : c;
        const double level = (mean(top, left, channel) - range.lo) / (double{range.hi} - range.lo);
        small.pixels.push_back(level > 0 ? std::lround(255 * std::min(level, 1.0)) : 0);
      }
    }
  }
  return small;
}

void Gallery::Offer(const MetricSample& sample, std::string name, double sqnr_db) {
  const MetricSample reference = {sample.index, sample.inputs, sample.reference, sample.reference};
  ChangedSample offered = {sample.index, std::move(name), 0, sqnr_db};
  bool understood = false;
  if (metric_) {
    const absl::StatusOr<Observation> before = metric_->Observe(reference);
    const absl::StatusOr<Observation> after = metric_->Observe(sample);
    understood = before.ok() && after.ok();
    if (understood) offered.change = std::abs(before->quality - after->quality);
  }
  const std::lock_guard lock(mutex_);
  const auto place = std::ranges::upper_bound(samples_, offered, ChangedMore);
  if (place - samples_.begin() >= kGallerySamples) return;
  if (!sample.inputs.empty()) offered.image = MakeThumbnail(sample.inputs[0], blue_first_);
  if (understood) {
    offered.reference = WithSmallMask(metric_->Show(reference));
    offered.candidate = WithSmallMask(metric_->Show(sample));
  }
  samples_.insert(place, std::move(offered));
  if (samples_.size() > kGallerySamples) samples_.pop_back();
}

}  // namespace tflq
