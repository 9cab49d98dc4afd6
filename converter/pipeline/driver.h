#ifndef TFLQ_CONVERTER_PIPELINE_DRIVER_H_
#define TFLQ_CONVERTER_PIPELINE_DRIVER_H_

#include <functional>
#include <span>
#include <string_view>

#include "converter/core/graph_rewrite.h"
#include "converter/pipeline/state.h"

namespace tflq {

// A pass whose result is always kept.
struct Step {
  std::string_view name;
  absl::Status (*run)(PipelineState&);
};

// A pass that should make the quantized model more accurate, and is undone if it does not.
struct Method {
  // As the summary lists it.
  std::string_view name;
  // Changes a copy of the state's workbench. Returns false, with no change, if it does not apply.
  absl::StatusOr<bool> (*apply)(const PipelineState&, Workbench&);
  // It changes the float model, and must keep its outputs on the calibration data.
  bool rewrites = false;
};

// Fitting a candidate takes most of a conversion's time, so methods are first judged in groups.
struct MethodGroup {
  std::span<const Method> methods;
  Gain::Prior prior = Gain::Prior::kUnproven;
  // For the summary if the group is undone; may be empty.
  std::string_view note;
};

struct Validation {
  std::shared_ptr<const Validator> validator;
  Comparison comparison;
};

// Runs the passes of one conversion, and does what is common to them: scoring, undoing, checking
// and showing the graph.
class Driver {
 public:
  explicit Driver(PipelineState& state);

  absl::Status Run(std::span<const Step> steps);

  // Changes the float model. A rewrite is undone if it makes tensors of which the statistics files
  // know nothing.
  absl::Status Rewrite(std::span<const GraphRewrite> rewrites);

  // The same, but leaves out each rewrite that fails a RewriteProbe.
  absl::Status RewriteAndProbe(std::span<const GraphRewrite> rewrites);

  // Applies the methods, builds a candidate, undoes the fit of each layer that loses on held-out
  // samples, and scores the candidate against the current one there. If it loses, each method is
  // tried alone.
  absl::Status Try(const MethodGroup& group);

  // Measures the candidate on the held-out samples. A few of them easily miss a failure that is
  // rare, so then fitted samples join them. `same` is the validator of an earlier attempt, or null.
  absl::StatusOr<Validation> Validate(std::shared_ptr<const Validator> same = nullptr);

  // Applies the methods that were kept to all samples. Changes nothing unless the candidate is
  // accepted.
  absl::StatusOr<bool> Refit(const std::function<bool(const Candidate&)>& accept);

  // Once all is decided, applies the methods that were kept again, now to all samples. That doubles
  // their time, so it is left out where the held-out samples would add little. The
  // earlier fit stays if the new one is clearly worse on all of them together.
  absl::Status RefitOnAllSamples();

 private:
  enum class Verdict { kIdle, kKept, kUndone };

  const Workbench& plain() const { return plain_ ? *plain_ : state_.bench; }
  absl::Status RewriteOnce(const GraphRewrite& rewrite);
  // Returns the names of those that applied.
  absl::StatusOr<std::vector<std::string>> Apply(std::span<const Method> methods,
                                                 Workbench& bench) const;
  absl::StatusOr<Verdict> TryTogether(std::span<const Method> methods, Gain::Prior prior);
  absl::StatusOr<Candidate> BuildWithoutLosingFits(Workbench& bench) const;
  absl::StatusOr<bool> IsWorthKeeping(const Candidate& candidate, Gain::Prior prior);
  absl::Status MeasureHeldOut();
  bool HeldOutSamplesMatter() const;
  bool HoldsUp(const Candidate& refitted);
  absl::Status Show(std::string_view pass, const Model& model) const;

  PipelineState& state_;
  RewriteContext context_;
  // Since RewriteAndProbe last reset them.
  int rewrites_applied_ = 0;
  bool rounding_changed_ = false;
  // The workbench before the first method, and the methods that have been kept since.
  std::optional<Workbench> plain_;
  std::vector<Method> kept_;
  // Of the current candidate by the state's validator, where it has been measured.
  std::optional<Comparison> held_out_;
  // The same on fitted samples as well.
  std::optional<Validation> joined_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_DRIVER_H_
