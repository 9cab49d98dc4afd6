#ifndef TFLQ_CALIBRATION_STORED_STATISTICS_H_
#define TFLQ_CALIBRATION_STORED_STATISTICS_H_

#include <map>
#include <set>

#include "calibration/statistics.h"

namespace tflq {

// Statistics by origin, as files hold them. They serve any graph that was made from the same model.
struct StoredStatistics {
  int64_t samples = 0;
  // The subgraphs of the user's file that ran.
  std::set<int32_t> entered;
  std::map<Origin, TensorStatistics> tensors;

  // Takes what is still missing from a pass over the same data with this graph.
  void Complete(const Statistics& statistics, const Model& model);
  // Adds what was gathered on other data. A tensor that only one side knows, although both entered
  // its subgraph, is dropped, since its range would cover only a part of the data.
  void Merge(const StoredStatistics& other);

  // How many tensors that nodes compute in the subgraphs that ran have no statistics here.
  int64_t CountMissing(const Model& model) const;
  Statistics For(const Model& model) const;
};

}  // namespace tflq

#endif  // TFLQ_CALIBRATION_STORED_STATISTICS_H_
