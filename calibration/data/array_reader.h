#ifndef TFLQ_CALIBRATION_DATA_ARRAY_READER_H_
#define TFLQ_CALIBRATION_DATA_ARRAY_READER_H_

#include <string>

#include "calibration/data/formats/npy.h"
#include "calibration/data/reader.h"

namespace tflq {

// The samples in one array, for the request's only input. Samples are named after `path`.
// `stack_first` is as for CutIntoSamples; with `whole`, the array is known to be one sample.
struct ArrayUse {
  bool stack_first = false;
  bool whole = false;
};
absl::StatusOr<Opened> OpenArraySamples(StoredArray array, const std::string& path,
                                        const RequestPtr& request, ArrayUse use = {});

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_DATA_ARRAY_READER_H_
