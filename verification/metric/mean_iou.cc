// Mean intersection over union, as in PASCAL VOC and Cityscapes. A class's IoU is the number of
// pixels that both the label and the model give it, over the number that either gives it, summed
// over all images. mIoU is the mean over the classes that occur in either.
//
// Pixels are counted at the size of the label's mask. Each takes the class of the output's cell
// that it falls into after resizing, and those that cropping cut away do not count.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "verification/classifier.h"
#include "verification/metric/bootstrap.h"
#include "verification/model_pair.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// The "void" label of VOC and Cityscapes, and the white of a black and white mask.
constexpr int32_t kWhite = 255;
// For an output of class numbers, which does not tell how many there are.
constexpr int32_t kMostClasses = 1 << 16;
// Under this mIoU, in percent, the labels most likely do not belong to the outputs.
constexpr double kImplausibleMeanIou = 5;

struct ClassPixels {
  int32_t label = 0;
  int64_t both = 0;
  int64_t labelled = 0;
  int64_t predicted = 0;
};
// Of the classes that occur in one image.
using PixelCounts = std::vector<ClassPixels>;

double MeanIouOf(const PixelCounts& counts) {
  double sum = 0;
  int classes = 0;
  for (const ClassPixels& c : counts) {
    if (c.labelled + c.predicted == 0) continue;
    sum += static_cast<double>(c.both) / static_cast<double>(c.labelled + c.predicted - c.both);
    ++classes;
  }
  return classes == 0 ? NAN : 100 * sum / classes;
}

double PixelAccuracyOf(const PixelCounts& counts) {
  double right = 0;
  double all = 0;
  for (const ClassPixels& c : counts) {
    right += static_cast<double>(c.both);
    all += static_cast<double>(c.labelled);
  }
  return all == 0 ? NAN : 100 * right / all;
}

Pooling PoolPixels(double (*figure)(const PixelCounts&)) {
  return [figure](std::span<const Observation> observations) -> Statistic {
    return [=](std::span<const int32_t> weights) {
      PixelCounts total;
      for (size_t i = 0; i < weights.size(); ++i) {
        for (const ClassPixels& c : std::any_cast<const PixelCounts&>(observations[i].data)) {
          if (c.label >= total.size()) total.resize(c.label + 1);
          total[c.label].both += weights[i] * c.both;
          total[c.label].labelled += weights[i] * c.labelled;
          total[c.label].predicted += weights[i] * c.predicted;
        }
      }
      return figure(total);
    };
  };
}

// An output may have more classes than rows, so its channels are told by which pair of axes has
// the input's proportions. Where both or neither has, they are the shorter end.
bool ChannelsComeFirst(const Shape& shape, const std::optional<ImageShape>& input) {
  if (shape.size() != 4) return false;
  const auto misfit = [&](double height, double width) {
    return input ? std::abs(std::log(height / width * input->width / input->height)) : 0;
  };
  const double first = misfit(shape[2], shape[3]);
  const double last = misfit(shape[1], shape[2]);
  return first == last ? shape[1] < shape[3] : first < last;
}

// For each of `count` pixels along an axis, the output's cell that shows its centre, or -1.
std::vector<int32_t> CellsOf(int32_t count, double view_start, double view_size, int32_t cells) {
  std::vector<int32_t> cell_of(count);
  for (int32_t i = 0; i < count; ++i) {
    const double cell = std::floor((i + 0.5 - view_start) * cells / view_size);
    cell_of[i] = cell >= 0 && cell < cells ? static_cast<int32_t>(cell) : -1;
  }
  return cell_of;
}

class MeanIou : public Metric {
 public:
  MeanIou(const MetricSetup& setup, size_t output)
      : output_(output),
        labels_(setup.labels),
        options_(setup.options),
        subject_(Cat("output ", Quoted(setup.entry.outputs[output].name))),
        truth_(setup.Truth("the reference's masks, for lack of labels")) {
    const Tensor& tensor = setup.output(output);
    const std::vector<NamedTensor>& inputs = setup.entry.inputs;
    planar_ = ChannelsComeFirst(
        tensor.shape,
        inputs.empty() ? std::nullopt : AsImage(setup.graph().tensors[inputs[0].tensor].shape));
    channels_ = tensor.shape.size() == 3 ? 1 : tensor.shape[planar_ ? 1 : 3];
    const ScoreKind kind = KindOfScores(setup.graph(), setup.entry.outputs[output].tensor);
    if (channels_ > 1) {
      classes_ = channels_;
    } else if (HoldsReals(tensor) && kind != ScoreKind::kClassNumbers) {
      classes_ = 2;
      threshold_ = kind == ScoreKind::kLogits ? 0 : 0.5f;
      subject_ += Cat(", as foreground above ", *threshold_);
    }
    if (options_.ignored_class) ignored_.push_back(*options_.ignored_class);
    const bool white_is_void = labelled() && classes_ > 2 && (classes_ <= kWhite || channels_ == 1);
    if (white_is_void && options_.ignored_class != kWhite) ignored_.push_back(kWhite);
    if (!ignored_.empty()) truth_ += Cat(", ignoring class ", absl::StrJoin(ignored_, " and "));
  }

  MetricInput input() const override {
    return labelled() ? MetricInput::kOwnOutputs : MetricInput::kBothOutputs;
  }

  absl::StatusOr<Observation> Observe(const MetricSample& sample) const override {
    TFLQ_ASSIGN_OR_RETURN(const Annotation predicted, Segment(sample.outputs[output_]));
    TFLQ_ASSIGN_OR_RETURN(Annotation truth, labelled() ? labels_.read(sample.index)
                                                       : Segment(sample.reference[output_]));
    TFLQ_RETURN_IF_ERROR(GiveShape(truth, predicted.shape, sample.inputs));
    TFLQ_RETURN_IF_ERROR(ToClasses(truth.values));
    const int32_t width = truth.shape[1];
    const Rectangle& view = truth.view;
    const std::vector rows = CellsOf(truth.shape[0], view.y, view.height, predicted.shape[0]);
    const std::vector columns = CellsOf(width, view.x, view.width, predicted.shape[1]);
    PixelCounts counts;
    for (size_t y = 0; y < rows.size(); ++y) {
      for (size_t x = 0; rows[y] >= 0 && x < columns.size(); ++x) {
        const int32_t want = truth.values[y * width + x];
        if (want < 0 || columns[x] < 0) continue;
        const int32_t got = predicted.values[int64_t{rows[y]} * predicted.shape[1] + columns[x]];
        while (std::max(want, got) >= std::ssize(counts)) {
          counts.push_back({static_cast<int32_t>(counts.size())});
        }
        ++counts[want].labelled;
        ++counts[got].predicted;
        counts[want].both += want == got;
      }
    }
    std::erase_if(counts, [](const ClassPixels& c) { return c.labelled + c.predicted == 0; });
    counts.shrink_to_fit();
    const double quality = counts.empty() ? 0 : PixelAccuracyOf(counts);
    return Observation{quality, std::move(counts)};
  }

  absl::StatusOr<MetricResult> Summarize(const Observations& seen,
                                         Intervals intervals) const override {
    MetricResult result = {
        .figures = {MeasureFigure({"miou", "mIoU"}, seen, PoolPixels(MeanIouOf), intervals),
                    MeasureFigure({"pixel_accuracy", "pixels"}, seen, PoolPixels(PixelAccuracyOf),
                                  intervals)},
        .truth = truth_,
        .subject = subject_,
        .labelled = labelled(),
        .samples = std::ssize(seen.reference)};
    TFLQ_ENSURE(!std::isnan(result.main().reference), "no pixel is left to count among ", truth_);
    if (result.main().reference < kImplausibleMeanIou) {
      result.warnings.push_back(Cat("the reference itself has an mIoU of only ",
                                    Percentage(result.main().reference),
                                    ", so the drop says little; check the preprocessing, ",
                                    TFLQ_OPTION(resize), " and ", TFLQ_OPTION(label_offset), "."));
    }
    return result;
  }

  Prediction Show(const MetricSample& sample) const override {
    absl::StatusOr<Annotation> mask = Segment(sample.outputs[output_]);
    if (!mask.ok()) return {};
    return {.mask = std::move(mask->values), .mask_width = mask->shape[1]};
  }

 private:
  bool labelled() const { return labels_.kind != LabelKind::kNone; }

  // The class of each of the output's cells, in the batch's first image.
  absl::StatusOr<Annotation> Segment(const RealOutput& output) const {
    const Shape& shape = output.shape;
    const int64_t channels = shape.size() == 4 ? shape[planar_ ? 1 : 3] : shape.size() == 3;
    TFLQ_ENSURE(channels == channels_ && !output.values.empty(), subject_, " has the shape ",
                ShapeText(shape), ", which is not that of a mask");
    const size_t rows = shape.size() == 4 && planar_ ? 2 : 1;
    const ImageShape image = {shape[rows], shape[rows + 1], channels_, planar_};
    Annotation mask = {.view = {0, 0, 1.0 * image.width, 1.0 * image.height},
                       .shape = {image.height, image.width}};
    std::vector<float> scores(channels_);
    for (int64_t pixel = 0; pixel < image.pixels(); ++pixel) {
      for (int32_t c = 0; c < channels_; ++c) scores[c] = output.values[image.Offset(pixel, c)];
      const double label = channels_ > 1 ? static_cast<double>(TopClass(scores))
                           : threshold_  ? scores[0] > *threshold_
                                         : std::round(scores[0]);
      TFLQ_ENSURE(label >= 0 && label < classes_, subject_, " holds ", label,
                  ", which is not a class number");
      mask.values.push_back(static_cast<int32_t>(label));
    }
    return mask;
  }

  // A mask that came as a flat list has the size of the output or of the input.
  static absl::Status GiveShape(Annotation& mask, const Shape& output, const Sample& inputs) {
    if (mask.shape.size() == 2) return absl::OkStatus();
    const auto image = inputs.empty() ? std::nullopt : AsImage(inputs[0].shape);
    const bool like_input = image && image->pixels() == std::ssize(mask.values);
    mask.shape = like_input ? Shape{image->height, image->width} : output;
    mask.view = {0, 0, 1.0 * mask.shape[1], 1.0 * mask.shape[0]};
    TFLQ_ENSURE(NumElements(mask.shape) == std::ssize(mask.values), "its mask has ",
                Counted(mask.values.size(), "value"), ", but the output has ", output[0], " x ",
                output[1], " pixels");
    return absl::OkStatus();
  }

  // Turns labels into the model's classes, and those that do not count into -1.
  absl::Status ToClasses(std::vector<int32_t>& labels) const {
    for (const int32_t label : ignored_) std::ranges::replace(labels, label, -1);
    if (!labelled()) return absl::OkStatus();
    const auto has = [&](int32_t lo, int32_t hi) {
      return std::ranges::any_of(labels, [=](int32_t value) { return value >= lo && value <= hi; });
    };
    const bool black_and_white = classes_ == 2 && has(kWhite / 2 + 1, kWhite);
    // Smoothed edges bring all greys, but 1 beside 255 alone is a class beside the void.
    TFLQ_ENSURE(!black_and_white || !has(1, 1) || has(2, kWhite - 1),
                "its mask holds both 1 and 255; if 255 marks pixels that do not count, give ",
                TFLQ_OPTION(ignore_class) " 255");
    for (int32_t& label : labels) {
      if (label < 0) continue;
      const int64_t shifted =
          black_and_white ? label > kWhite / 2 : int64_t{label} + options_.label_offset;
      TFLQ_ENSURE(shifted < classes_, "its mask holds the class ", shifted,
                  ", but the model has the classes 0 to ", classes_ - 1, "; check ",
                  TFLQ_OPTION(ignore_class), " and ", TFLQ_OPTION(label_offset));
      label = static_cast<int32_t>(std::max<int64_t>(shifted, -1));
    }
    return absl::OkStatus();
  }

  size_t output_;
  Labels labels_;
  MetricOptions options_;
  std::string subject_;
  std::string truth_;
  std::vector<int32_t> ignored_;
  bool planar_ = false;
  int32_t channels_ = 1;
  int32_t classes_ = kMostClasses;
  // Set for one channel of scores.
  std::optional<float> threshold_;
};

absl::StatusOr<MetricPtr> MakeMeanIou(const MetricSetup& setup) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> outputs, setup.EligibleOutputs());
  for (const size_t rank : {4, 3}) {
    for (const size_t i : outputs) {
      const Tensor& tensor = setup.output(i);
      if (tensor.shape.size() == rank && tensor.size() > 0) {
        return std::make_shared<const MeanIou>(setup, i);
      }
    }
  }
  return Misuse(TFLQ_OPTION(metric) " miou needs an output of the shape [1, height, width, ",
                "classes], [1, classes, height, width] or [1, height, width]");
}

}  // namespace

const MetricDef kMeanIouMetric = {"miou", LabelKind::kMasks, MakeMeanIou};

}  // namespace tflq
