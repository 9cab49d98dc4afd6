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

// Runs the passes of one conversion, and does what is common to them: scoring, undoing, checking
// and showing the graph.
class Driver {
 public:
  explicit Driver(PipelineState& state);

  absl::Status Run(std::span<const Step> steps);

  // Changes the float model. A rewrite is undone if it makes tensors of which the statistics files
  // know nothing.
  absl::Status Rewrite(std::span<const GraphRewrite> rewrites);

  // Applies the methods, builds a draft, and keeps both unless the draft is worse than the current
  // one on held-out samples. Fitting a draft takes most of a conversion's time, which is why
  // methods are judged in groups. If they are undone, the note says so, unless it is empty.
  absl::Status Try(std::span<const Method> methods, std::string_view note);

 private:
  absl::Status RewriteOnce(const GraphRewrite& rewrite);
  absl::StatusOr<bool> LosesOnHeldOutSamples(const Draft& draft) const;
  absl::Status Show(std::string_view pass, const Model& model) const;

  PipelineState& state_;
  RewriteContext context_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_DRIVER_H_
