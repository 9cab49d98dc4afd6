#include "calibration/tensor_bytes.h"

#include <algorithm>

#include "calibration/sample_workers.h"
#include "runtime/decoder.h"

namespace tflq {
namespace {

// If so many samples have the shapes that the file states, the others are taken to have them too.
constexpr int64_t kShapeProbes = 16;

struct SizeRecorder : Observer {
  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    bytes[subgraph][tensor] = std::max<int64_t>(bytes[subgraph][tensor], view.bytes());
  }
  TensorBytes bytes;
};

int64_t ElementsOf(const Sample& sample) {
  int64_t elements = 0;
  for (const Array& array : sample) elements += NumElements(array.shape);
  return elements;
}

// Empty if none of these samples has more than `stated` elements.
absl::StatusOr<Sample> LargestSample(const SampleSource& source, int64_t count, int64_t stated) {
  Sample largest;
  Sample sample;
  for (const int64_t index : EvenSubset(source.size(), count)) {
    TFLQ_RETURN_IF_ERROR(source.Read(index, sample));
    if (ElementsOf(sample) > std::max(stated, ElementsOf(largest))) std::swap(largest, sample);
  }
  return largest;
}

// Empty if the shapes in the file are large enough for all samples.
absl::StatusOr<Sample> LargestOversizeSample(const Model& model, const Entry& entry,
                                             const SampleSource& source) {
  if (!HasFreeExtents(model, entry)) return Sample();
  int64_t stated = 0;
  for (const NamedTensor& input : entry.inputs)
    stated += model.subgraphs[entry.subgraph].tensors[input.tensor].size();
  TFLQ_ASSIGN_OR_RETURN(const Sample probed, LargestSample(source, kShapeProbes, stated));
  return probed.empty() ? probed : LargestSample(source, source.size(), stated);
}

}  // namespace

bool HasFreeExtents(const Model& model, const Entry& entry) {
  return std::ranges::any_of(entry.inputs, [&](const NamedTensor& input) {
    const Tensor& tensor = model.subgraphs[entry.subgraph].tensors[input.tensor];
    return std::ranges::count(tensor.shape_signature, -1) > 0 ||
           (tensor.shape.empty() && !tensor.has_rank);
  });
}

absl::StatusOr<TensorBytes> TensorBytesOn(const Model& model, std::span<const Feed> feeds,
                                          const RunSettings& settings) {
  SizeRecorder sizes;
  for (const Subgraph& graph : model.subgraphs) {
    std::vector<int64_t>& bytes = sizes.bytes.emplace_back();
    for (const Tensor& tensor : graph.tensors)
      bytes.push_back(ByteSize(tensor.type, tensor.size()));
  }
  std::shared_ptr<const Program> program;
  int64_t held = 0;
  for (const Feed& feed : feeds) {
    // A longer sequence takes more calls, and no larger tensors.
    if (feed.signature == kSequenceKey) continue;
    TFLQ_ASSIGN_OR_RETURN(const Entry entry, FindEntry(model, feed.signature));
    TFLQ_ASSIGN_OR_RETURN(const Sample largest, LargestOversizeSample(model, entry, *feed.samples));
    if (largest.empty()) continue;
    if (!program) {
      TFLQ_ASSIGN_OR_RETURN(program, Program::Create(model, settings.runtime));
    }
    Session session(program);
    session.SetObserver(&sizes);
    // A sample that cannot be run fails again, under its name, when it is used.
    session.Run(entry, largest).IgnoreError();
    held = std::max(held, session.HeldBytes());
  }
  ReturnMemoryAfter(held, settings.job);
  return std::move(sizes.bytes);
}

}  // namespace tflq
