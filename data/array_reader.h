#ifndef TFLQ_DATA_ARRAY_READER_H_
#define TFLQ_DATA_ARRAY_READER_H_

#include "data/formats/npy.h"
#include "data/reader.h"

namespace tflq::data_io {

struct ArrayUse {
  // As for CutIntoSamples.
  bool stack_first = false;
  // An array of exactly the input's shape is one sample, even where it could be a stack.
  bool whole = false;
  // What follows the name of a sample in an error.
  std::string context;
};

// The samples in one array, for the request's only input. They are named after `path`.
absl::StatusOr<Opened> OpenArraySamples(StoredArray array, const std::string& path,
                                        const RequestPtr& request, ArrayUse use = {});

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_ARRAY_READER_H_
