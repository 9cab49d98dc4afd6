// Top-1 and top-5 accuracy. Each model is right or wrong on a sample, so the interval of the drop
// has a closed form: see PairedScore.

#include <algorithm>

#include "base/range.h"
#include "verification/classifier.h"
#include "verification/metric/metric.h"
#include "verification/wording.h"

namespace tflq {
namespace {

constexpr int64_t kClassesShown = 3;

PairedFigure AccuracyFigure(std::string name, std::string label, const PairedScore& score) {
  return {std::move(name),
          std::move(label),
          FigureScale::kPercent,
          score.reference().Percent(),
          score.candidate().Percent(),
          score.Drop(),
          score.DropInterval()};
}

class Top1 : public Metric {
 public:
  Top1(const MetricSetup& setup, size_t output)
      : output_(output),
        scores_(ScoresPerRow(setup.output(output))),
        labels_(setup.labels.classes),
        subject_(Cat("output ", Quoted(setup.entry.outputs[output].name))),
        truth_(setup.Truth("the reference's classes, for lack of labels")) {}

  absl::Status CheckLabels(const SampleSource& samples) const {
    TFLQ_ENSURE(labels_.empty() || labels_.size() == samples.size(), "there are ",
                Counted(labels_.size(), "label"), " for ", Counted(samples.size(), "sample"));
    for (size_t i = 0; i < labels_.size(); ++i) {
      TFLQ_ENSURE(labels_[i] >= 0 && labels_[i] < classes(), samples.Name(i), " has the label ",
                  labels_[i], ", but ", subject_, " has the classes 0 to ", classes() - 1,
                  "; check " TFLQ_OPTION(label_offset));
    }
    return absl::OkStatus();
  }

  MetricInput input() const override {
    return labels_.empty() ? MetricInput::kBothOutputs : MetricInput::kOwnOutputs;
  }

  std::optional<size_t> class_output() const override { return output_; }
  bool has_labels() const override { return !labels_.empty(); }

  // The observation is the number of classes that come before the right one.
  absl::StatusOr<Observation> Observe(const MetricSample& sample) const override {
    const std::vector<float>& row = sample.outputs[output_].values;
    TFLQ_ENSURE(row.size() == scores_, "there is one label for each sample, but the model gives ",
                row.size(), " scores where one row has ", scores_);
    const int64_t label =
        labels_.empty() ? PredictedClass(sample.reference[output_].values) : labels_[sample.index];
    const int64_t rank = scores_ == 1 ? PredictedClass(row) != label : RankOf(row, label);
    return Observation{rank == 0 ? 1.0 : 0.0, rank};
  }

  absl::StatusOr<MetricResult> Summarize(const Observations& seen, Intervals) const override {
    PairedScore top1;
    PairedScore top5;
    for (size_t i = 0; i < seen.reference.size(); ++i) {
      const auto before = std::any_cast<int64_t>(seen.reference[i].data);
      const auto after = std::any_cast<int64_t>(seen.candidate[i].data);
      top1.Add(before < 1, after < 1);
      top5.Add(before < 5, after < 5);
    }
    MetricResult result = {.figures = {AccuracyFigure("top1", "top-1", top1)},
                           .truth = truth_,
                           .subject = subject_,
                           .labelled = !labels_.empty(),
                           .samples = top1.total()};
    if (scores_ > 5) result.figures.push_back(AccuracyFigure("top5", "top-5", top5));
    result.is_guessing = IsGuessing(top1.reference());
    if (result.is_guessing) {
      result.warnings.push_back(
          Cat("the reference itself gets only ", Percentage(top1.reference().Percent()),
              " of the labels right among ", classes(),
              " classes, so the drop says little; check the order of the labels, ",
              TFLQ_OPTION(label_offset) " and the preprocessing."));
    }
    return result;
  }

  Prediction Show(const MetricSample& sample) const override {
    const std::vector<float>& row = sample.outputs[output_].values;
    Prediction shown;
    const auto add = [&](int64_t label, float score) {
      const bool right = !labels_.empty() && label == labels_[sample.index];
      shown.lines.push_back(Cat("class ", label, ": ", Brief(score), right ? " (the label)" : ""));
    };
    std::vector<float> left = row;
    for (int64_t i = 0; i < std::min(kClassesShown, scores_); ++i) {
      const int64_t best = PredictedClass(left);
      const int64_t place = std::min(best, scores_ - 1);
      add(best, row[place]);
      left[place] = -kInfinity;
    }
    return shown;
  }

 private:
  int64_t classes() const { return std::max<int64_t>(scores_, 2); }

  // The margins are a judgement: well above chance, and well below any model worth shipping.
  bool IsGuessing(Share right) const {
    const double chance = 100.0 / static_cast<double>(classes());
    return ConfidenceInterval(right).hi < std::min(2 * chance + 10, chance + 20);
  }

  size_t output_;
  int64_t scores_;
  std::vector<int64_t> labels_;
  std::string subject_;
  std::string truth_;
};

// The user says that the model classifies, so any row of scores will do where the graph shows none.
absl::StatusOr<MetricPtr> MakeTop1(const MetricSetup& setup) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> outputs, setup.EligibleOutputs());
  auto output = std::ranges::find_if(outputs, [&](size_t i) {
    return IsClassifier(setup.graph(), setup.entry.outputs[i].tensor);
  });
  if (output == outputs.end()) {
    const int64_t fewest = setup.options.output.empty() ? 2 : 1;
    output = std::ranges::find_if(
        outputs, [&](size_t i) { return ScoresPerRow(setup.output(i)) >= fewest; });
  }
  if (output == outputs.end()) {
    return Misuse("class labels need a model with an output that holds one score for each class; ",
                  "choose another ", TFLQ_OPTION(metric), ", or leave them out and gate this ",
                  "model with ", TFLQ_OPTION(min_sqnr), " or ", TFLQ_OPTION(min_agreement));
  }
  auto metric = std::make_shared<const Top1>(setup, *output);
  TFLQ_RETURN_IF_ERROR(metric->CheckLabels(*setup.samples));
  return metric;
}

}  // namespace

const MetricDef kTop1Metric = {"top1", LabelKind::kClasses, MakeTop1};

}  // namespace tflq
