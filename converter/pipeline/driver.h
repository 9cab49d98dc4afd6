#ifndef TFLQ_CONVERTER_PIPELINE_DRIVER_H_
#define TFLQ_CONVERTER_PIPELINE_DRIVER_H_

#include <span>
#include <string_view>

#include "converter/graph_rewrite.h"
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

// Fitting a draft takes most of a conversion's time, so methods are judged in groups.
struct MethodGroup {
  std::span<const Method> methods;
  // The group is kept only if it gains. Otherwise it is kept unless it clearly loses.
  bool must_gain = false;
  // For the summary if the group is undone; may be empty.
  std::string_view note;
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

  // Applies the methods, builds a draft, and scores it against the current one on held-out samples.
  absl::Status Try(const MethodGroup& group);

  // Once all is decided, applies the methods that were kept again, now to all samples. That doubles
  // their time, so it is left out where the held-out samples would add little.
  absl::Status RefitOnAllSamples();

 private:
  absl::Status RewriteOnce(const GraphRewrite& rewrite);
  // Returns the names of those that applied.
  absl::StatusOr<std::vector<std::string>> Apply(std::span<const Method> methods,
                                                 Workbench& bench) const;
  absl::StatusOr<bool> IsWorthKeeping(const Draft& draft, bool must_gain) const;
  bool HeldOutSamplesMatter() const;
  absl::Status Show(std::string_view pass, const Model& model) const;

  PipelineState& state_;
  RewriteContext context_;
  // The workbench before the first method, and the groups that have been kept since.
  std::optional<Workbench> plain_;
  std::vector<std::span<const Method>> kept_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_DRIVER_H_
