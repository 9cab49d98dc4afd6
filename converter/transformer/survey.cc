#include "converter/transformer/survey.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/padding.h"
#include "converter/transformer/nodes.h"
#include "kernels/statistics.h"
#include "verification/in_order.h"

namespace tflq {
namespace {

// Wider layers give logits.
constexpr int32_t kWidestSurveyedLayer = 1 << 15;
constexpr size_t kLongestRowsKept = 4;
constexpr size_t kSoftmaxRowsSeen = 256;

struct Watch {
  bool channels = false;
  bool lengths = false;
  bool longest_rows = false;
  bool shares = false;
};

// Of one sample or of many. The means and the lost share are still sums.
struct RowTallies {
  struct Tally {
    RowSurvey sums;
    int64_t rows = 0;
  };
  std::map<TensorId, Tally> tensors;

  void Merge(const RowTallies& other) {
    const auto append = [](auto& to, const auto& more) {
      to.insert(to.end(), more.begin(), more.end());
    };
    for (const auto& [id, more] : other.tensors) {
      const auto [found, added] = tensors.try_emplace(id, more);
      if (added) continue;
      RowSurvey& sums = found->second.sums;
      found->second.rows += more.rows;
      for (size_t c = 0; c < sums.channel_means.size(); ++c) {
        sums.channel_means[c] += more.sums.channel_means[c];
        sums.channel_lo[c] = std::min(sums.channel_lo[c], more.sums.channel_lo[c]);
        sums.channel_hi[c] = std::max(sums.channel_hi[c], more.sums.channel_hi[c]);
      }
      append(sums.lengths, more.sums.lengths);
      append(sums.row_means, more.sums.row_means);
      append(sums.longest_rows, more.sums.longest_rows);
      sums.lost_share += more.sums.lost_share;
    }
  }
};

std::map<TensorId, Watch> TensorsToWatch(const Model& model, const std::set<int32_t>& widths,
                                         bool keeps_longest_rows) {
  std::map<TensorId, Watch> watched;
  for (int32_t s = 0; s < model.subgraphs.size(); ++s) {
    const Subgraph& graph = model.subgraphs[s];
    for (int32_t t = 0; t < graph.tensors.size(); ++t) {
      if (widths.contains(WidthOf(graph.tensors[t]))) watched[{s, t}].lengths = true;
    }
    for (const Node& node : graph.nodes) {
      if (node.outputs.empty()) continue;
      Watch& output = watched[{s, node.outputs[0]}];
      output.shares = node.code == OpCode::kSoftmax;
      output.longest_rows = keeps_longest_rows && output.lengths &&
                            (node.code == OpCode::kAdd || IsReshape(node.code));
      if (node.code != OpCode::kFullyConnected || !graph.tensors[node.inputs[1]].is_constant())
        continue;
      for (const int32_t end : {node.inputs[0], node.outputs[0]})
        watched[{s, end}].channels = WidthOf(graph.tensors[end]) <= kWidestSurveyedLayer;
    }
  }
  return watched;
}

class RowObserver : public PaddingObserver {
 public:
  explicit RowObserver(const std::map<TensorId, Watch>& watched) : watched_(watched) {}

  RowTallies Take() { return std::move(tallies_); }

  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    const auto found = watched_.find({subgraph, tensor});
    if (found == watched_.end() || view.type != DType::kFloat32 || view.rank() == 0 ||
        view.size() == 0)
      return;
    const Watch& watch = found->second;
    const size_t width = view.dim(-1);
    const bool has_width = width == WidthOf(*view.tensor);
    if (!watch.shares && !(has_width && (watch.channels || watch.lengths))) return;
    std::span<const float> values = view.Span<const float>();
    if (subgraph == entered_ && padding_.KeepsRows(tensor))
      values = padding_.RealValues(tensor, values, scratch_);

    RowTallies::Tally& tally = tallies_.tensors[{subgraph, tensor}];
    RowSurvey& sums = tally.sums;
    tally.rows += static_cast<int64_t>(values.size() / width);
    if (watch.shares) return AddLostShare(values, width, sums);
    if (watch.channels) {
      sums.channel_means.resize(width);
      sums.channel_lo.resize(width, kInfinity);
      sums.channel_hi.resize(width, -kInfinity);
      AddChannelSums(values, sums.channel_means);
      UpdateChannelExtents(values, sums.channel_lo, sums.channel_hi);
    }
    if (watch.lengths) AddLengths(values, width, watch.longest_rows, sums);
  }

 private:
  static void AddLostShare(std::span<const float> shares, size_t width, RowSurvey& sums) {
    const size_t rows = shares.size() / width;
    const size_t seen = std::min(rows, kSoftmaxRowsSeen);
    for (size_t i = 0; i < seen; ++i) {
      const Eigen::Map<const Eigen::ArrayXf> row(&shares[i * rows / seen * width],
                                                 static_cast<int64_t>(width));
      const float steps = (256 * row).rint().sum();
      sums.lost_share +=
          std::abs(steps / 256 - 1) * static_cast<float>(rows) / static_cast<float>(seen);
    }
  }

  static void AddLengths(std::span<const float> values, size_t width, bool keeps_longest,
                         RowSurvey& sums) {
    const size_t first = sums.lengths.size();
    for (size_t at = 0; at < values.size(); at += width) {
      const Eigen::Map<const Eigen::VectorXf> row(&values[at], static_cast<int64_t>(width));
      sums.lengths.push_back(row.norm());
      sums.row_means.push_back(row.mean());
    }
    if (!keeps_longest) return;
    std::vector<float> left(sums.lengths.begin() + static_cast<int64_t>(first), sums.lengths.end());
    for (size_t i = 0; i < std::min(kLongestRowsKept, left.size()); ++i) {
      const auto longest = std::ranges::max_element(left);
      const std::span<const float> row = values.subspan((longest - left.begin()) * width, width);
      sums.longest_rows.emplace_back(row.begin(), row.end());
      *longest = -1;
    }
  }

  const std::map<TensorId, Watch>& watched_;
  RowTallies tallies_;
  std::vector<float> scratch_;
};

}  // namespace

absl::StatusOr<Survey> Survey::Of(const Model& model, std::span<const Feed> feeds,
                                  const std::set<int32_t>& widths, bool keeps_longest_rows,
                                  const RunSettings& settings) {
  TFLQ_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program,
                        Program::Create(model, settings.runtime));
  const std::map<TensorId, Watch> watched = TensorsToWatch(model, widths, keeps_longest_rows);
  const std::vector<PaddingFinder> paddings = PaddingFindersFor(model, feeds, settings.runtime);
  std::vector<InOrder<RowTallies>> tallies(feeds.size());
  const auto observe = [&](const SampleStep& step) {
    RowObserver observer(watched);
    observer.Enter(step.entries[0].subgraph, paddings[step.feed].Of(step.sample));
    step.sessions[0]->SetObserver(&observer);
    absl::Status status = step.Run(0);
    step.sessions[0]->SetObserver(nullptr);
    tallies[step.feed].Add(step.index, observer.Take());
    return status;
  };
  TFLQ_RETURN_IF_ERROR(ForEachSample({&program, 1}, feeds, settings, "surveying tokens", observe));

  RowTallies total = std::move(tallies[0].total());
  for (size_t feed = 1; feed < tallies.size(); ++feed) total.Merge(tallies[feed].total());
  Survey survey;
  const auto is_finite = [](float value) { return std::isfinite(value); };
  for (auto& [id, tally] : total.tensors) {
    RowSurvey& sums = tally.sums;
    for (float& mean : sums.channel_means) mean /= static_cast<float>(tally.rows);
    sums.lost_share /= static_cast<float>(tally.rows);
    if (std::ranges::all_of(sums.channel_means, is_finite) &&
        std::ranges::all_of(sums.lengths, is_finite))
      survey.tensors_[id] = std::move(sums);
  }
  return survey;
}

const RowSurvey& Survey::operator[](TensorId id) const {
  static const RowSurvey unseen;
  const auto found = tensors_.find(id);
  return found == tensors_.end() ? unseen : found->second;
}

float Median(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace tflq
