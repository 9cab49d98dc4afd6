#include "calibration/stored_statistics.h"

namespace tflq {

void StoredStatistics::Complete(const Statistics& statistics, const Model& model) {
  samples = statistics.samples;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    if (statistics.entered[s]) entered.insert(graph.origin);
    for (size_t t = 0; t < graph.tensors.size(); ++t) {
      const TensorStatistics& seen = statistics.tensors[s][t];
      if (seen.seen) tensors.try_emplace(graph.tensors[t].origin, seen);
    }
  }
}

void StoredStatistics::Merge(const StoredStatistics& other) {
  std::erase_if(tensors, [&](const auto& item) {
    return other.entered.contains(item.first.subgraph) && !other.tensors.contains(item.first);
  });
  for (const auto& [origin, seen] : other.tensors) {
    if (tensors.contains(origin) || !entered.contains(origin.subgraph)) tensors[origin].Merge(seen);
  }
  samples += other.samples;
  entered.insert(other.entered.begin(), other.entered.end());
}

int64_t StoredStatistics::CountMissing(const Model& model) const {
  int64_t missing = 0;
  for (const Subgraph& graph : model.subgraphs) {
    if (!entered.contains(graph.origin)) continue;
    for (const Node& node : graph.nodes) {
      for (const int32_t output : node.outputs) {
        const Tensor& tensor = graph.tensors[output];
        missing += tensor.type == DType::kFloat32 && !tensors.contains(tensor.origin) ? 1 : 0;
      }
    }
  }
  return missing;
}

Statistics StoredStatistics::For(const Model& model) const {
  Statistics statistics(model);
  statistics.samples = samples;
  for (size_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    statistics.entered[s] = entered.contains(graph.origin);
    for (size_t t = 0; t < graph.tensors.size(); ++t) {
      const Tensor& tensor = graph.tensors[t];
      const auto found = tensors.find(tensor.origin);
      if (found != tensors.end() && tensor.type == DType::kFloat32 && !tensor.is_constant()) {
        statistics.tensors[s][t] = found->second;
      }
    }
  }
  return statistics;
}

}  // namespace tflq
