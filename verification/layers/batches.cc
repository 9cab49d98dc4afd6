#include "verification/layers/batches.h"

#include <algorithm>

#include "calibration/tensor_bytes.h"

namespace tflq {
namespace {

// The bytes of the two models' tensors, on the largest sample.
class TraceSizes {
 public:
  TraceSizes(const Correspondence& models, TensorBytes reference)
      : models_(models), reference_(std::move(reference)) {}

  int64_t OfReference(TensorKey key) const { return reference_[key.first][key.second]; }

  // A tensor has as many elements as its counterpart, whatever shape the file states.
  int64_t OfCandidate(TensorKey key) const {
    const Tensor& tensor = models_.pair.candidate().subgraphs[key.first].tensors[key.second];
    const TensorKey other = models_.Counterpart(key);
    if (other.second == kNoTensor) return ByteSize(tensor.type, tensor.size());
    const DType type = models_.pair.reference().subgraphs[other.first].tensors[other.second].type;
    return ByteSize(tensor.type, OfReference(other) / std::max<int64_t>(ByteSize(type, 1), 1));
  }

  // Of those in `more` that are not in `traced` yet: the reference's, and the candidate's.
  std::pair<int64_t, int64_t> Added(const TracedTensors& traced, const TracedTensors& more) const {
    std::pair<int64_t, int64_t> bytes;
    for (const TensorKey& key : more.reference)
      bytes.first += traced.reference.contains(key) ? 0 : OfReference(key);
    for (const TensorKey& key : more.candidate)
      bytes.second += traced.candidate.contains(key) ? 0 : OfCandidate(key);
    return bytes;
  }

 private:
  const Correspondence& models_;
  TensorBytes reference_;
};

// Whether it may be computed many times for one sample.
bool IsCalled(const Correspondence& models, const Layer& layer) {
  return std::ranges::none_of(models.pair.entries, [&](const EntryPair& entries) {
    return entries.candidate.subgraph == layer.subgraph;
  });
}

// Each batch runs both models again, so turns are given up before they make for more batches.
int64_t AffordableTurns(const Correspondence& models, const TraceSizes& sizes,
                        std::span<const Layer> layers, int64_t most_bytes) {
  // The first turn alone often starts from an empty state.
  constexpr int64_t kFewestTurns = 2;
  TracedTensors called;
  for (const Layer& layer : layers) {
    if (!IsCalled(models, layer)) continue;
    TracedTensors more = TensorsToTrace(models, {layer.subgraph, layer.tensor}, layer.node);
    called.reference.merge(more.reference);
    called.candidate.merge(more.candidate);
  }
  const auto [reference, candidate] = sizes.Added({}, called);
  return std::clamp(most_bytes / std::max<int64_t>(reference + candidate, 1), kFewestTurns,
                    kMostTurns);
}

}  // namespace

absl::StatusOr<std::vector<LayerBatch>> SplitIntoBatches(const Correspondence& models,
                                                         std::span<Layer> layers,
                                                         std::span<const Feed> feeds,
                                                         const RunSettings& settings,
                                                         int64_t most_bytes) {
  // The three Readings, and an operator's input.
  constexpr int64_t kFloatCopies = 4;
  TFLQ_ASSIGN_OR_RETURN(TensorBytes bytes, TensorBytesOn(models.pair.reference(), feeds, settings));
  const TraceSizes sizes(models, std::move(bytes));
  const int64_t turns = AffordableTurns(models, sizes, layers, most_bytes);
  std::vector<LayerBatch> batches;
  int64_t largest = 0;
  for (Layer& layer : layers) {
    TracedTensors more = TensorsToTrace(models, {layer.subgraph, layer.tensor}, layer.node);
    const int64_t values = IsCalled(models, layer) ? turns : 1;
    const auto fits = [&](const LayerBatch& batch) {
      const auto [reference, candidate] = sizes.Added(batch.traced, more);
      return batch.trace_bytes + values * (reference + candidate) <= most_bytes;
    };
    if (batches.empty() || !fits(batches.back())) {
      batches.push_back(
          {.layers = {&layer, size_t{0}}, .traced = {.turns = static_cast<size_t>(turns)}});
      largest = 0;
    }
    LayerBatch& batch = batches.back();
    const auto [reference, candidate] = sizes.Added(batch.traced, more);
    const int64_t before = largest;
    for (const TensorKey& key : more.reference) largest = std::max(largest, sizes.OfReference(key));
    batch.layers = {batch.layers.data(), batch.layers.size() + 1};
    batch.trace_bytes += values * (reference + candidate);
    batch.probe_bytes += candidate + kFloatCopies * (largest - before);
    batch.traced.reference.merge(more.reference);
    batch.traced.candidate.merge(more.candidate);
  }
  return batches;
}

}  // namespace tflq
