#include "calibration/calibrate.h"

#include <numeric>

#include "calibration/padding.h"
#include "kernels/statistics.h"

namespace tflq {
namespace {

// Histograms shape a range and do not bound it, so a part of a large tensor is enough.
constexpr size_t kMostHistogramValues = 1 << 13;
constexpr int32_t kMostChannels = 1 << 14;
// A row whose maximum lies below this is masked whole, and says nothing about the logits.
constexpr float kMaskedRow = -5000;
// From this length on, a softmax's probe holds the largest output of each row.
constexpr int32_t kLongRow = 256;

struct SampleId {
  size_t feed = 0;
  int64_t index = -1;
  friend bool operator==(const SampleId&, const SampleId&) = default;
};

// It shares no factor with the tensor's size, so that every channel and column is visited.
size_t HistogramStride(size_t size) {
  size_t stride = (size + kMostHistogramValues - 1) / kMostHistogramValues;
  while (std::gcd(stride, size) != 1) ++stride;
  return stride;
}

int64_t BytesOfHistograms(const Model& model) {
  int64_t nodes = 0;
  for (const Subgraph& graph : model.subgraphs) nodes += std::ssize(graph.nodes);
  return nodes * Histogram::kBins * static_cast<int64_t>(sizeof(uint32_t));
}

class Collector : public PaddingObserver {
 public:
  Collector(const Program& program, Detail detail)
      : program_(program), detail_(detail), statistics_(program.model()) {
    for (const auto& tensors : statistics_.tensors) peak_samples_.emplace_back(tensors.size());
  }

  void Begin(SampleId sample, const SampleSource& source, int32_t subgraph, PaddedSample padding) {
    sample_ = sample;
    samples_in_feed_ = source.size();
    Enter(subgraph, std::move(padding));
    name_ = source.Name(sample.index);
    ++statistics_.samples;
    statistics_.entered[subgraph] = true;
  }

  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    statistics_.entered[subgraph] = true;
    if (view.type != DType::kFloat32) return;
    TensorStatistics& seen = statistics_.tensors[subgraph][tensor];
    const bool first = !seen.seen;
    seen.seen = true;
    if (detail_.channels && first && view.rank() > 0 &&
        HasFixedChannels(*view.tensor, view.dim(-1))) {
      seen.channel_lo.assign(view.dim(-1), kInfinity);
      seen.channel_hi.assign(view.dim(-1), -kInfinity);
    }
    const std::span<const float> values = RealValues(subgraph, tensor, view, scratch_[0]);
    if (values.empty()) return;

    if (view.rank() == 0 || view.dim(-1) != seen.channel_lo.size() ||
        (subgraph == entered_ && !padding_.KeepsRows(tensor))) {
      seen.channel_lo.clear();
      seen.channel_hi.clear();
    }
    const Extent extent = seen.channel_lo.empty()
                              ? FindExtent(values)
                              : UpdateChannelExtents(values, seen.channel_lo, seen.channel_hi);
    seen.finite = Hull(seen.finite, extent.finite);
    seen.has_nan |= extent.has_nan;
    seen.has_positive_infinity |= extent.has_positive_infinity;
    seen.has_negative_infinity |= extent.has_negative_infinity;
    UpdatePeaks(extent.finite.magnitude(), seen.peaks, peak_samples_[subgraph][tensor]);
    if (detail_.histograms) AddToHistogram({subgraph, tensor}, values, seen);
  }

  void OnNode(int32_t subgraph, int32_t node, std::span<const Slot> slots) override {
    statistics_.entered[subgraph] = true;
    if (program_.graph(subgraph).nodes[node].def->flow != Flow::kSoftmax) return;
    const Node& softmax = program_.model().subgraphs[subgraph].nodes[node];
    const int32_t input = softmax.inputs[0];
    const TensorView& logits = slots[input].view;
    if (logits.type != DType::kFloat32 || logits.rank() == 0) return;
    float& floor = statistics_.tensors[subgraph][input].row_floor;
    const int32_t output = softmax.outputs[0];
    const std::span<const float> values = RealValues(subgraph, input, logits, scratch_[0]);
    const std::span<const float> shares =
        RealValues(subgraph, output, slots[output].view, scratch_[1]);
    for (size_t at = 0; at < values.size(); at += logits.dim(-1)) {
      const float top = FindExtent(values.subspan(at, logits.dim(-1))).finite.hi;
      if (top > kMaskedRow) floor = std::min(floor, top);
      if (logits.dim(-1) < kLongRow) continue;
      const float largest = FindExtent(shares.subspan(at, logits.dim(-1))).finite.hi;
      OnProbe(subgraph, softmax, 0, {&largest, 1});
    }
  }

  void OnProbe(int32_t subgraph, const Node& node, int probe,
               std::span<const float> values) override {
    std::vector<Range>& probes = statistics_.tensors[subgraph][node.outputs[0]].probes;
    if (probe >= probes.size()) probes.resize(probe + 1);
    probes[probe] = Hull(probes[probe], FindExtent(values).finite);
  }

  Statistics Finish() { return std::move(statistics_); }

 private:
  std::span<const float> RealValues(int32_t subgraph, int32_t tensor, const TensorView& view,
                                    std::vector<float>& scratch) const {
    const std::span<const float> all = view.Span<const float>();
    return subgraph == entered_ ? padding_.RealValues(tensor, all, scratch) : all;
  }

  void AddToHistogram(TensorId id, std::span<const float> values, TensorStatistics& seen) {
    const size_t stride = HistogramStride(values.size());
    std::vector<float>& taken = scratch_[1];
    taken.resize((values.size() + stride - 1) / stride);
    for (size_t i = 0; i < taken.size(); ++i) taken[i] = values[i * stride];
    seen.histogram.Add(taken);
    // Nothing bounds how often a loop's body runs.
    if (detail_.kept != nullptr && id.subgraph == entered_)
      detail_.kept->Offer(id, taken, stride, sample_.index, samples_in_feed_);
  }

  static bool HasFixedChannels(const Tensor& tensor, int32_t channels) {
    return channels <= kMostChannels && !tensor.shape.empty() && tensor.shape.back() == channels &&
           (tensor.shape_signature.empty() || tensor.shape_signature.back() >= 0);
  }

  // Names settle ties, as in TensorStatistics::Merge, so that the split of the work cannot matter.
  bool Outranks(float magnitude, const Peak& peak) const {
    return magnitude != peak.magnitude ? magnitude > peak.magnitude : name_ < peak.sample;
  }

  // A tensor in a loop is seen many times for one sample, which must still give one peak.
  void UpdatePeaks(float magnitude, std::array<Peak, 2>& peaks,
                   std::array<SampleId, 2>& ids) const {
    const int place = ids[0] == sample_ ? 0 : 1;
    if (!Outranks(magnitude, peaks[place])) return;
    peaks[place].magnitude = magnitude;
    peaks[place].sample = name_;
    ids[place] = sample_;
    if (place == 1 && Outranks(magnitude, peaks[0])) {
      std::swap(peaks[0], peaks[1]);
      std::swap(ids[0], ids[1]);
    }
  }

  const Program& program_;
  Detail detail_;
  Statistics statistics_;
  std::vector<std::vector<std::array<SampleId, 2>>> peak_samples_;
  SampleId sample_;
  int64_t samples_in_feed_ = 0;
  std::string name_;
  std::array<std::vector<float>, 2> scratch_;
};

}  // namespace

absl::StatusOr<Statistics> Calibrate(const Model& model, std::span<const Feed> feeds, Detail detail,
                                     const RunSettings& settings, const SampleBody& after_run) {
  TFLQ_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program,
                        Program::Create(model, settings.runtime));
  std::vector<std::unique_ptr<Collector>> collectors(std::max(settings.job.threads, 1));
  const std::vector<PaddingFinder> paddings = PaddingFindersFor(model, feeds, settings.runtime);
  const auto observe = [&](const SampleStep& step) {
    std::unique_ptr<Collector>& collector = collectors[step.worker];
    if (collector == nullptr) collector = std::make_unique<Collector>(*program, detail);
    collector->Begin({step.feed, step.index}, *feeds[step.feed].samples, step.entries[0].subgraph,
                     paddings[step.feed].Of(step.sample));
    step.sessions[0]->SetObserver(collector.get());
    TFLQ_RETURN_IF_ERROR(step.Run(0));
    return after_run ? after_run(step) : absl::OkStatus();
  };
  TFLQ_RETURN_IF_ERROR(ForEachSample({&program, 1}, feeds, settings, "calibrating", observe,
                                     detail.histograms ? BytesOfHistograms(model) : 0));
  Statistics statistics(model);
  for (const auto& collector : collectors) {
    if (collector != nullptr) statistics.Merge(collector->Finish());
  }
  return statistics;
}

}  // namespace tflq
