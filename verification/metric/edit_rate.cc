#include "verification/metric/edit_rate.h"

#include <algorithm>
#include <numeric>

#include "verification/metric/bootstrap.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// An observation's quality is minus its edits, and its data the number of the reference's tokens.
Statistic PoolUnchanged(std::span<const Observation> observations) {
  return [observations](std::span<const int32_t> weights) {
    double edits = 0, tokens = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      edits -= weights[i] * observations[i].quality;
      tokens += weights[i] * std::any_cast<double>(observations[i].data);
    }
    return 100 - 100 * edits / std::max(tokens, 1.0);
  };
}

class EditRate : public Metric {
 public:
  EditRate(TokenLists reference, std::function<absl::StatusOr<TokenLists>(const Bytes&)> decode)
      : reference_(std::move(reference)), decode_(std::move(decode)) {}

  MetricInput input() const override { return MetricInput::kModelFile; }

  absl::StatusOr<Observations> ObserveFile(const Bytes& candidate) const override {
    TFLQ_ASSIGN_OR_RETURN(const TokenLists decoded, decode_(candidate));
    Observations seen;
    for (size_t i = 0; i < reference_.size(); ++i) {
      const auto tokens = static_cast<double>(reference_[i].size());
      seen.reference.push_back({0, tokens});
      seen.candidate.push_back(
          {-static_cast<double>(EditDistance(reference_[i], decoded[i])), tokens});
    }
    return seen;
  }

  absl::StatusOr<MetricResult> Summarize(const Observations& seen,
                                         Intervals intervals) const override {
    const PairedFigure figure = MeasureFigure(
        {"unchanged_tokens", "decoded", FigureScale::kPercent}, seen, PoolUnchanged, intervals);
    const int64_t same = std::ranges::count(seen.candidate, 0.0, &Observation::quality);
    return MetricResult{
        .figures = {figure},
        .joint = {{"edits_per_100_tokens", figure.drop,
                   Cat(Fixed(figure.drop, 1), " edits per 100 tokens")},
                  {"unchanged_sequences", static_cast<double>(same),
                   Cat(same, " of ", Counted(std::ssize(reference_), "sequence"), " unchanged")}},
        .truth = "the reference's tokens",
        .subject = "greedy decoding",
        .samples = std::ssize(reference_)};
  }

 private:
  TokenLists reference_;
  std::function<absl::StatusOr<TokenLists>(const Bytes&)> decode_;
};

}  // namespace

int64_t EditDistance(std::span<const int32_t> first, std::span<const int32_t> second) {
  // From the start of `first` that has been read, to each start of `second`.
  std::vector<int64_t> row(second.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const int32_t token : first) {
    int64_t diagonal = row[0]++;
    for (size_t j = 0; j < second.size(); ++j) {
      const int64_t least = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (token != second[j])});
      diagonal = std::exchange(row[j + 1], least);
    }
  }
  return row.back();
}

MetricPtr MakeEditRate(TokenLists reference,
                       std::function<absl::StatusOr<TokenLists>(const Bytes&)> decode) {
  return std::make_shared<const EditRate>(std::move(reference), std::move(decode));
}

}  // namespace tflq
