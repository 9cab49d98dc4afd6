#ifndef TFLQ_API_CALLER_DATA_H_
#define TFLQ_API_CALLER_DATA_H_

#include "data/open.h"
#include "tflq/types.h"

namespace tflq::api {

// What OpenData is for a path, for a caller's data set. Of the options, only those that choose
// samples apply.
absl::StatusOr<DataSet> OpenCallerData(std::shared_ptr<const Dataset> dataset, const Model& model,
                                       const Entry& entry, const DataOptions& options,
                                       const Job& job);

}  // namespace tflq::api

#endif  // TFLQ_API_CALLER_DATA_H_
