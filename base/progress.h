#ifndef TFLQ_BASE_PROGRESS_H_
#define TFLQ_BASE_PROGRESS_H_

#include "base/job.h"

namespace tflq {

// A job for one of several loops that make up a stage. Its steps are reported as those after
// `before` among `total`, so that the time left is that of the whole stage.
inline Job AsPartOfStage(Job job, int64_t before, int64_t total) {
  if (!job.progress) return job;
  job.progress = [whole = job.progress, before, total](std::string_view stage, int64_t done,
                                                       int64_t) {
    return whole(stage, before + done, total);
  };
  return job;
}

}  // namespace tflq

#endif  // TFLQ_BASE_PROGRESS_H_
