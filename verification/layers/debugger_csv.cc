#include "absl/strings/str_format.h"
#include "verification/escape.h"
#include "verification/layers.h"

namespace tflq {

std::string RenderDebuggerCsv(const LayerAnalysis& analysis) {
  std::string csv =
      "op_name,tensor_idx,num_elements,stddev,mean_error,max_abs_error,mean_squared_error,scale,"
      "zero_point,tensor_name\n";
  for (const Layer& layer : analysis.layers) {
    if (!layer.isolated || layer.params.scale == 0) continue;
    const ErrorSums& error = *layer.isolated;
    absl::StrAppendFormat(&csv, "%s,%d,%d,%.9g,%.9g,%.9g,%.9g,%.9g,%d,%s\n",
                          EscapeForCsv(layer.type), layer.tensor, layer.elements,
                          error.ErrorDeviation(), error.MeanError(), error.max_error,
                          error.MeanSquaredError(), layer.params.scale, layer.params.zero_point,
                          EscapeForCsv(layer.tensor_name));
  }
  return csv;
}

}  // namespace tflq
