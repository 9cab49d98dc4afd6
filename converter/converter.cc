#include "converter/converter.h"

namespace tflq {

absl::StatusOr<Conversion> Convert(const Model&, std::span<const Feed>,
                                   std::span<const StatisticsFile>, const ConverterOptions&) {
  return Unsupported("conversion is not built yet");
}

absl::StatusOr<std::string> GatherStatisticsFile(const Model&, std::span<const Feed>,
                                                 const RunSettings&) {
  return Unsupported("calibration is not built yet");
}

}  // namespace tflq
