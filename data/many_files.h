#ifndef TFLQ_DATA_MANY_FILES_H_
#define TFLQ_DATA_MANY_FILES_H_

#include "base/job.h"
#include "data/folder.h"

namespace tflq::data_io {

// The samples of all the files. No file stays open, apart from the last few stacks that were read.
absl::StatusOr<Opened> OpenListing(Listing listing, Request request, const Job& job);

}  // namespace tflq::data_io

#endif  // TFLQ_DATA_MANY_FILES_H_
