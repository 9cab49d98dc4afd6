#ifndef TFLQ_CONVERTER_CONVERTER_H_
#define TFLQ_CONVERTER_CONVERTER_H_

#include <span>
#include <string>
#include <vector>

#include "calibration/provenance.h"
#include "converter/core/options.h"
#include "converter/core/sample_sets.h"
#include "converter/synthesis/synthesize.h"
#include "verification/conversion_record.h"
#include "verification/output_kind.h"

namespace tflq {

struct Conversion {
  Model quantized;
  // The float model as it was quantized: normalized and equalized. Its outputs are the original's,
  // and its inner tensors are the ones to hold against those of `quantized`, by name.
  Model prepared;
  ConversionRecord record;
  // JSON that reproduces the choice of precisions.
  std::string recipe;
  // Empty where there were too few samples, or ranges came from statistics files.
  std::optional<HeldOutTrial> held_out;
  OutputMeanings meanings;
  // Under a limit on the arena: `quantized` with its layers still whole.
  std::optional<Model> unbanded;
};

// The content of a statistics file, and its name for messages.
struct StatisticsFile {
  std::string name;
  Bytes content;
};

// The whole pipeline between reading a model and writing one.
absl::StatusOr<Conversion> Convert(const Model& model, std::span<const Feed> calibration,
                                   std::span<const StatisticsFile> statistics,
                                   const ConverterOptions& options);

// The content of a statistics file for this model and data.
absl::StatusOr<std::string> GatherStatisticsFile(const Model& model,
                                                 std::span<const Feed> calibration,
                                                 const std::vector<std::string>& signatures,
                                                 const Provenance& provenance,
                                                 const RunSettings& settings);

// Calibration images for a model as it was read.
absl::StatusOr<Synthesis> GenerateImages(const Model& model, const SynthesisRequest& request,
                                         const RunSettings& settings);

// The model with its operators in the regions of a transformer that a conversion would find. One
// that cannot be converted has none.
Model WithRegions(const Model& model, const RunSettings& settings);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_CONVERTER_H_
