// The cosine between the two models' embeddings of each sample: its mean, and the worst sample.

#include <algorithm>

#include "verification/metric/bootstrap.h"
#include "verification/model_pair.h"
#include "verification/wording.h"

namespace tflq {
namespace {

class Cosine : public Metric {
 public:
  Cosine(const MetricSetup& setup, size_t output)
      : output_(output),
        samples_(setup.samples),
        subject_(Cat("output ", Quoted(setup.entry.outputs[output].name))) {}

  MetricInput input() const override { return MetricInput::kBothOutputs; }

  absl::StatusOr<Observation> Observe(const MetricSample& sample) const override {
    const std::vector<float>& want = sample.reference[output_].values;
    const std::vector<float>& got = sample.outputs[output_].values;
    TFLQ_ENSURE(want.size() == got.size(), subject_, " has ", want.size(),
                " values in the reference and ", got.size(), " in the candidate");
    ErrorSums sums;
    sums.Add(want, got);
    return Observation{sums.Cosine()};
  }

  absl::StatusOr<MetricResult> Summarize(const Observations& seen,
                                         Intervals intervals) const override {
    const auto worst = std::ranges::min_element(seen.candidate, {}, &Observation::quality);
    const std::string worst_text = Cat("worst sample ", Fixed(worst->quality, 5), " (",
                                       samples_->Name(worst - seen.candidate.begin()), ")");
    return MetricResult{.figures = {MeasureFigure({"cosine", "cosine", FigureScale::kScore}, seen,
                                                  MeanQuality, intervals)},
                        .joint = {{"worst", worst->quality, worst_text}},
                        .truth = "the reference's embeddings",
                        .subject = subject_,
                        .samples = std::ssize(seen.candidate)};
  }

 private:
  size_t output_;
  SourcePtr samples_;
  std::string subject_;
};

absl::StatusOr<MetricPtr> MakeCosine(const MetricSetup& setup) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> outputs, setup.EligibleOutputs());
  for (const size_t i : outputs) {
    const Tensor& tensor = setup.output(i);
    // Some files leave the shapes of their outputs to the runtime.
    const bool is_vector = tensor.size() > 1 || tensor.shape.empty();
    if (HoldsReals(tensor) && is_vector) return std::make_shared<const Cosine>(setup, i);
  }
  return Misuse(TFLQ_OPTION(metric) " cosine needs an output with several real values");
}

}  // namespace

const MetricDef kCosineMetric = {"cosine", LabelKind::kNone, MakeCosine};

}  // namespace tflq
