#ifndef TFLQ_CONVERTER_PIPELINE_REWRITE_PROBE_H_
#define TFLQ_CONVERTER_PIPELINE_REWRITE_PROBE_H_

#include <optional>
#include <span>

#include "calibration/sample_loop.h"

// A rewrite must hold wherever the float model runs, and calibration data shows only a corner of
// that. Rewrites prove their conditions from the graph. This is the net under those proofs: it
// holds a rewritten float model against the original on a sample, on a batch of two, at other
// extents, on other masks and numbers, and on zeros.

namespace tflq {

class RewriteProbe {
 public:
  // A change that only holds within the calibrated ranges is tried on a sample alone.
  enum class Scope { kAllInputs, kSampleAlone };

  // Runs the model as it is before the rewrites. Inputs on which it fails are left out. Without
  // feeds, the inputs are made up.
  static absl::StatusOr<RewriteProbe> Of(const Model& reference, std::span<const Feed> feeds,
                                         const RunSettings& settings,
                                         Scope scope = Scope::kAllInputs);

  // How a rewritten model departs from the reference, such as "on a batch of two, output 'y' has
  // an SQNR of 3 dB", or "" if it does not. With `roughly`, it may round differently.
  absl::StatusOr<std::string> Departure(const Model& rewritten, bool roughly) const;

 private:
  struct Trial {
    std::string signature;
    std::string_view description;
    Sample inputs;
    // A rewritten model may fail here, since an app then learns that it cannot use this size.
    bool may_fail = false;
    // Empty for outputs that are not compared.
    std::vector<std::vector<float>> outputs = {};
    // For each output, the noise that counts as 0 dB.
    std::vector<double> signals = {};
  };

  RewriteProbe(RunSettings settings, Scope scope) : settings_(std::move(settings)), scope_(scope) {}
  absl::Status AddTrials(const Model& model, const Entry& entry, const SampleSource& samples);

  RunSettings settings_;
  Scope scope_;
  std::vector<Trial> trials_;
};

// For the note on a rewrite that a probe has failed.
std::string LeftOutNote(std::string_view rewrite, std::string_view departure);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_PIPELINE_REWRITE_PROBE_H_
