// COCO's mean average precision for boxes (Lin et al., 2014), as pycocotools computes it.
//
// 1. In each image, and for each of the ten IoU thresholds 0.50, 0.55, ... 0.95, the detections go
//    best first, and each takes the free object of its class that it overlaps most. One that takes
//    none, but lies in a crowd region, is ignored. The others are false.
// 2. For each class and threshold, the detections of all images are ranked by score. The average
//    precision is the mean, over the recalls 0, 0.01, ... 1, of the best precision that is reached
//    at that recall or a higher one.
// 3. mAP is the mean over the thresholds, and over the classes that have objects. mAP50 takes only
//    the first threshold.

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "verification/metric/bootstrap.h"
#include "verification/metric/class_map.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr int kIouThresholds = 10;
constexpr int kRecallSteps = 100;
// Under this mAP, in percent, the labels most likely do not belong to the outputs.
constexpr double kImplausibleMeanAp = 3;

// A detection, with one bit for each threshold.
struct MatchedBox {
  int32_t label = 0;
  float score = 0;
  uint16_t right = 0;
  uint16_t ignored = 0;
};

struct MatchedImage {
  std::vector<MatchedBox> detections;
  // The class of each object, without the crowd regions.
  std::vector<int32_t> objects;
  // See DoubtAboutLayout.
  std::string doubt;
};

// Of a crowd region, only the part under the detection counts towards the union.
double Overlap(const Rectangle& a, const LabelledBox& truth) {
  const Rectangle& b = truth.area;
  const double width = std::min(a.x + a.width, b.x + b.width) - std::max(a.x, b.x);
  const double height = std::min(a.y + a.height, b.y + b.height) - std::max(a.y, b.y);
  if (width <= 0 || height <= 0) return 0;
  const double both = width * height;
  return both / (a.width * a.height + (truth.crowd ? 0 : b.width * b.height - both));
}

MatchedImage MatchBoxes(std::span<const Detection> best_first, const Annotation& truth) {
  MatchedImage image;
  for (const LabelledBox& box : truth.boxes) {
    if (!box.crowd) image.objects.push_back(box.category);
  }
  std::vector<uint16_t> taken(truth.boxes.size());
  std::vector<std::pair<size_t, double>> overlaps;
  for (const Detection& detection : best_first) {
    const Rectangle& view = truth.view;
    const Rectangle area = {view.x + detection.area.x * view.width,
                            view.y + detection.area.y * view.height,
                            detection.area.width * view.width, detection.area.height * view.height};
    overlaps.clear();
    for (size_t i = 0; i < truth.boxes.size(); ++i) {
      if (truth.boxes[i].category != detection.label) continue;
      overlaps.emplace_back(i, Overlap(area, truth.boxes[i]));
    }
    MatchedBox& matched =
        image.detections.emplace_back(MatchedBox{detection.label, detection.score});
    for (int t = 0; t < kIouThresholds; ++t) {
      const double threshold = 0.5 + t * ((0.95 - 0.5) / (kIouThresholds - 1));
      const auto bit = static_cast<uint16_t>(1 << t);
      std::optional<size_t> best;
      double best_overlap = threshold;
      bool in_crowd = false;
      for (const auto& [i, overlap] : overlaps) {
        if (truth.boxes[i].crowd) {
          in_crowd |= overlap >= threshold;
        } else if ((taken[i] & bit) == 0 && overlap >= best_overlap) {
          best = i;
          best_overlap = overlap;
        }
      }
      if (best) {
        taken[*best] |= bit;
        matched.right |= bit;
      } else if (in_crowd) {
        matched.ignored |= bit;
      }
    }
  }
  return image;
}

// One class in all images. It is ranked once, and then scored for each draw of the bootstrap.
class ClassRanking {
 public:
  void AddObject(int32_t image) { objects_.push_back(image); }
  void AddDetection(int32_t image, const MatchedBox& box) { ranked_.push_back({image, box}); }

  void Rank() {
    std::ranges::stable_sort(ranked_, std::greater(), [](const Item& i) { return i.box.score; });
    for (size_t place = 0; place < ranked_.size(); ++place) {
      if ((ranked_[place].box.right | ranked_[place].box.ignored) != 0) not_false_.push_back(place);
    }
  }

  // The mean over the first `thresholds`. Unset where no image that counts has an object.
  std::optional<double> AveragePrecision(std::span<const int32_t> weights, int thresholds) const {
    int64_t objects = 0;
    for (const int32_t image : objects_) objects += weights[image];
    if (objects == 0) return std::nullopt;
    // The number of detections up to and including each of not_false_.
    std::vector<int64_t> seen;
    int64_t count = 0;
    for (size_t place = 0; seen.size() < not_false_.size(); ++place) {
      count += weights[ranked_[place].image];
      if (place == not_false_[seen.size()]) seen.push_back(count);
    }
    double sum = 0;
    for (int t = 0; t < thresholds; ++t) sum += AreaUnderCurve(weights, seen, objects, 1 << t);
    return sum / thresholds;
  }

 private:
  struct Item {
    int32_t image;
    MatchedBox box;
  };

  double AreaUnderCurve(std::span<const int32_t> weights, std::span<const int64_t> seen,
                        int64_t objects, int bit) const {
    // The best precision among the points whose recall reaches a step, and not the next.
    double precisions[kRecallSteps + 1] = {};
    int step = 0;
    double right = 0;
    double ignored = 0;
    for (size_t i = 0; i < not_false_.size(); ++i) {
      const auto& [image, box] = ranked_[not_false_[i]];
      if ((box.ignored & bit) != 0) ignored += weights[image];
      if ((box.right & bit) == 0 || weights[image] == 0) continue;
      right += weights[image];
      const double recall = right / static_cast<double>(objects);
      while (step < kRecallSteps && recall >= (step + 1) * (1.0 / kRecallSteps)) ++step;
      precisions[step] =
          std::max(precisions[step], right / (static_cast<double>(seen[i]) - ignored));
    }
    double best = 0;
    double sum = 0;
    for (; step >= 0; --step) {
      best = std::max(best, precisions[step]);
      sum += best;
    }
    return sum / (kRecallSteps + 1);
  }

  // The image of each.
  std::vector<int32_t> objects_;
  std::vector<Item> ranked_;
  // The places of the detections that are right or ignored at some threshold. Most are neither.
  std::vector<size_t> not_false_;
};

Statistic PoolAveragePrecision(std::span<const Observation> observations, int thresholds) {
  std::map<int32_t, ClassRanking> classes;
  for (int32_t i = 0; i < observations.size(); ++i) {
    const auto& image = std::any_cast<const MatchedImage&>(observations[i].data);
    for (const int32_t label : image.objects) classes[label].AddObject(i);
    for (const MatchedBox& box : image.detections) classes[box.label].AddDetection(i, box);
  }
  for (auto& [label, ranking] : classes) ranking.Rank();
  return [classes = std::move(classes), thresholds](std::span<const int32_t> weights) {
    double sum = 0;
    int count = 0;
    for (const auto& [label, ranking] : classes) {
      const std::optional<double> precision = ranking.AveragePrecision(weights, thresholds);
      sum += precision.value_or(0);
      count += precision ? 1 : 0;
    }
    return count == 0 ? NAN : 100 * sum / count;
  };
}

class MeanAp : public Metric {
 public:
  MeanAp(const MetricSetup& setup, DetectorHead head)
      : head_(std::move(head)),
        labels_(setup.labels),
        class_of_(MapCategories(labels_, head_.classes, setup.options.card.classes,
                                setup.options.label_offset)),
        truth_(setup.Truth(Cat("the reference's detections with a score of ", kConfidentScore,
                               " or more, for lack of labels"))) {
    for (const std::string& name : setup.options.card.classes) names_.emplace(names_.size(), name);
    bool renumbered = false;
    for (const auto& [category, name] : labels_.category_names) {
      names_[class_of_(category)] = name;
      renumbered |= class_of_(category) != category;
    }
    if (!renumbered) return;
    const auto& [last, name] = *labels_.category_names.rbegin();
    truth_ += Cat(", with category ", last, " (", Quoted(name), ") as class ", class_of_(last));
  }

  // Reads every label once, so that a wrong one is found before any long work.
  absl::Status CheckLabels(const SampleSource& samples) const {
    for (int64_t i = 0; labelled() && i < samples.size(); ++i) {
      TFLQ_RETURN_IF_ERROR(Annotate(ReadTruth(i).status(), samples.Name(i)));
    }
    return absl::OkStatus();
  }

  MetricInput input() const override {
    return labelled() ? MetricInput::kOwnOutputs : MetricInput::kBothOutputs;
  }

  absl::StatusOr<Observation> Observe(const MetricSample& sample) const override {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Detection> found, Detect(sample, sample.outputs));
    TFLQ_ASSIGN_OR_RETURN(const Annotation truth,
                          labelled() ? ReadTruth(sample.index) : ReferenceAsTruth(sample));
    MatchedImage image = truth.is_known ? MatchBoxes(found, truth) : MatchedImage();
    image.doubt = DoubtAboutLayout(head_, sample.outputs, found);
    // Each confident box gains its score at the thresholds where it is right, and loses it where
    // it is false.
    double quality = 0;
    for (const MatchedBox& box : image.detections) {
      const int balance =
          2 * std::popcount(box.right) + std::popcount(box.ignored) - kIouThresholds;
      if (box.score >= kConfidentScore) quality += double{box.score} * balance;
    }
    return Observation{quality, std::move(image)};
  }

  absl::StatusOr<MetricResult> Summarize(const Observations& seen,
                                         Intervals intervals) const override {
    TFLQ_RETURN_IF_ERROR(CheckLayout(seen.reference));
    const auto measure = [&](const char* name, const char* label, int thresholds) {
      const auto pooling = [=](auto each) { return PoolAveragePrecision(each, thresholds); };
      return MeasureFigure({name, label}, seen, pooling, intervals);
    };
    MetricResult result = {
        .figures = {measure("map", "mAP", kIouThresholds), measure("map50", "mAP50", 1)},
        .truth = truth_,
        .subject = head_.description,
        .labelled = labelled(),
        .samples = std::ssize(seen.reference)};
    const std::string advice =
        Cat("; check the preprocessing, ", labelled() ? TFLQ_OPTION(label_offset) ", " : "",
            TFLQ_OPTION(resize), " and ", TFLQ_OPTION(decode));
    TFLQ_ENSURE(!std::isnan(result.main().reference), "there is no mAP without objects, and ",
                "there are none among ", truth_, labelled() ? "" : advice);
    if (result.main().reference < kImplausibleMeanAp) {
      result.warnings.push_back(Cat("the reference itself has an mAP of only ",
                                    Percentage(result.main().reference),
                                    ", so the drop says little", advice, "."));
    }
    if (head_.has_keypoints) {
      result.warnings.push_back(
          Cat("the mAP of a pose model scores only its boxes; gate its keypoints with ",
              TFLQ_OPTION(min_sqnr) " or " TFLQ_OPTION(metric_program) "."));
    }
    return result;
  }

  Prediction Show(const MetricSample& sample) const override {
    Prediction shown;
    for (const Detection& found :
         Detect(sample, sample.outputs).value_or(std::vector<Detection>())) {
      if (found.score < kConfidentScore) break;
      const auto name = names_.find(found.label);
      shown.boxes.push_back({found.area, found.label,
                             Cat(name == names_.end() ? Cat(found.label) : name->second, " ",
                                 Fixed(found.score, 2))});
    }
    shown.lines = {Counted(shown.boxes.size(), "object")};
    return shown;
  }

 private:
  bool labelled() const { return labels_.kind != LabelKind::kNone; }

  // Only the reference is heard, since a ruined candidate may give any values.
  absl::Status CheckLayout(std::span<const Observation> reference) const {
    int64_t telling = 0;
    std::vector<const std::string*> doubts;
    for (const Observation& one : reference) {
      const auto& image = std::any_cast<const MatchedImage&>(one.data);
      if (!image.doubt.empty()) doubts.push_back(&image.doubt);
      const bool finds_any =
          !image.detections.empty() && image.detections[0].score >= kConfidentScore;
      telling += finds_any || !image.doubt.empty() ? 1 : 0;
    }
    if (2 * std::ssize(doubts) <= telling) return absl::OkStatus();
    return Misuse(head_.description, ", is misread: ", *doubts[0]);
  }

  absl::StatusOr<std::vector<Detection>> Detect(const MetricSample& sample,
                                                std::span<const RealOutput> outputs) const {
    const std::optional<ImageShape> image = AsImage(sample.inputs[0].shape);
    TFLQ_ENSURE(image, "an input of the shape ", ShapeText(sample.inputs[0].shape), " is no image");
    return DecodeDetections(head_, outputs, *image);
  }

  // With the model's classes in place of the categories.
  absl::StatusOr<Annotation> ReadTruth(int64_t index) const {
    TFLQ_ASSIGN_OR_RETURN(Annotation truth, labels_.read(index));
    for (LabelledBox& box : truth.boxes) {
      const int64_t label = class_of_(box.category);
      TFLQ_ENSURE(label >= 0 && label<(head_.classes > 0 ? head_.classes : INT32_MAX),
                                      labels_.source, " gives it a box of class ", label,
                                      ", which the model lacks", head_.classes> 0
                      ? Cat(": it has the classes 0 to ", head_.classes - 1)
                      : "",
                  "; check ", TFLQ_OPTION(label_offset), " and ", TFLQ_OPTION(decode));
      box.category = static_cast<int32_t>(label);
    }
    return truth;
  }

  absl::StatusOr<Annotation> ReferenceAsTruth(const MetricSample& sample) const {
    TFLQ_ASSIGN_OR_RETURN(const std::vector<Detection> found, Detect(sample, sample.reference));
    Annotation truth;
    for (const Detection& one : found) {
      const bool has_area = one.area.width > 0 && one.area.height > 0;
      if (one.score >= kConfidentScore && has_area) truth.boxes.push_back({one.area, one.label});
    }
    return truth;
  }

  DetectorHead head_;
  Labels labels_;
  ClassMap class_of_;
  std::string truth_;
  std::map<int64_t, std::string> names_;
};

absl::StatusOr<MetricPtr> MakeMeanAp(const MetricSetup& setup) {
  TFLQ_ASSIGN_OR_RETURN(DetectorHead head, FindDetectorHead(setup));
  auto metric = std::make_shared<const MeanAp>(setup, std::move(head));
  TFLQ_RETURN_IF_ERROR(metric->CheckLabels(*setup.samples));
  return metric;
}

}  // namespace

const MetricDef kMeanApMetric = {"map", LabelKind::kBoxes, MakeMeanAp};

}  // namespace tflq
