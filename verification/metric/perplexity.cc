// The perplexity of a language model: exp(-mean(log q(next token))), over all tokens of all
// samples. Beside it go two figures that need no labels, as means over the positions: the KL
// divergence sum(p * (log p - log q)) of the candidate's distribution q from the reference's p, and
// how often both have the same best token.
//
// Where the next tokens are not known, p stands in for them, and the loss is -sum(p * log q).

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "verification/classifier.h"
#include "verification/metric/bootstrap.h"
#include "verification/model_pair.h"
#include "verification/wording.h"

namespace tflq {
namespace {

// Stands in for the logarithm of a probability that is zero or NaN, so that sums stay finite.
constexpr double kLeastLogProbability = -100;
constexpr size_t kTokensShown = 24;

struct TokenSums {
  double loss = 0;
  int64_t scored = 0;
  double divergence = 0;
  Share agreement;

  TokenSums& Merge(const TokenSums& other) {
    loss += other.loss;
    scored += other.scored;
    divergence += other.divergence;
    agreement.Merge(other.agreement);
    return *this;
  }
  Observation Observed() const {
    return {-divergence / static_cast<double>(std::max<int64_t>(agreement.total, 1)), *this};
  }
};

const TokenSums& SumsOf(const Observation& seen) {
  return std::any_cast<const TokenSums&>(seen.data);
}

Statistic PoolPerplexity(std::span<const Observation> observations) {
  return [observations](std::span<const int32_t> weights) {
    double loss = 0;
    double tokens = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      loss += weights[i] * SumsOf(observations[i]).loss;
      tokens += static_cast<double>(weights[i] * SumsOf(observations[i]).scored);
    }
    return tokens == 0 ? NAN : std::exp(loss / tokens);
  };
}

void LogProbabilities(std::span<const float> scores, ScoreKind kind, std::vector<double>& logs) {
  logs.assign(scores.begin(), scores.end());
  if (kind == ScoreKind::kProbabilities) {
    for (double& value : logs) value = std::log(value);
  }
  const double largest = logs[TopClass(scores)];
  double sum = 0;
  for (const double value : logs) sum += std::exp(value - largest);
  const double log_total = largest + std::log(sum);
  for (double& value : logs) value = std::fmax(value - log_total, kLeastLogProbability);
}

bool NameHas(const NamedTensor& input, std::initializer_list<const char*> words) {
  const std::string name = absl::AsciiStrToLower(input.name);
  return std::ranges::any_of(
      words, [&](const char* word) { return name.find(word) != std::string::npos; });
}

class Perplexity : public Metric {
 public:
  Perplexity(const MetricSetup& setup, size_t output)
      : output_(output),
        vocabulary_(setup.output(output).shape.back()),
        kind_(KindOfScores(setup.graph(), setup.entry.outputs[output].tensor)),
        labels_(setup.labels),
        options_(setup.options),
        subject_(Cat("output ", Quoted(setup.entry.outputs[output].name))) {
    FindInputs(setup);
    const auto name = [&](size_t i) { return Quoted(setup.entry.inputs[i].name); };
    truth_ = setup.Truth(token_input_ ? Cat("the next tokens of input ", name(*token_input_))
                                      : "the reference's distributions, for lack of labels");
    if (mask_input_) truth_ += Cat(", where ", name(*mask_input_), " is not 0");
    if (options_.ignored_class) truth_ += Cat(", ignoring token ", *options_.ignored_class);
  }

  // Hugging Face's labels are the tokens themselves, which its models shift. Labels that name the
  // next token soon differ from the input, so mostly only the first sample is read.
  absl::Status FindWhetherLabelsAreTheTokens(const SampleSource& samples) {
    if (labels_.kind == LabelKind::kNone || !token_input_) return absl::OkStatus();
    bool any_counts = false;
    Sample sample;
    for (int64_t i = 0; i < samples.size(); ++i) {
      TFLQ_RETURN_IF_ERROR(samples.Read(i, sample));
      TFLQ_ASSIGN_OR_RETURN(const Annotation labels, labels_.read(i));
      const std::vector<float> tokens = RealValues(sample[*token_input_]);
      std::vector<float> present(tokens.size(), 1);
      if (mask_input_) present = RealValues(sample[*mask_input_]);
      if (labels.values.size() != tokens.size() || present.size() != tokens.size())
        return absl::OkStatus();
      for (size_t at = 0; at < tokens.size(); ++at) {
        if (present[at] == 0 || !Counts(labels.values[at])) continue;
        if (int64_t{labels.values[at]} + options_.label_offset != std::llround(tokens[at]))
          return absl::OkStatus();
        any_counts = true;
      }
    }
    labels_are_tokens_ = any_counts;
    if (labels_are_tokens_) truth_ += ", which equal the tokens and were shifted by one";
    return absl::OkStatus();
  }

  MetricInput input() const override { return MetricInput::kBothOutputs; }

  absl::StatusOr<Observation> Observe(const MetricSample& sample) const override {
    const std::span<const float> got = sample.outputs[output_].values;
    const std::span<const float> want = sample.reference[output_].values;
    TFLQ_ENSURE(got.size() == want.size() && got.size() % vocabulary_ == 0, subject_, " has ",
                got.size(), " values, which are not the reference's rows of ", vocabulary_);
    const size_t first = sample.rows.first, end = first + got.size() / vocabulary_;
    const size_t positions = std::max(end, sample.rows.all);
    std::vector<float> present(positions, 1);
    if (mask_input_) present = RealValues(sample.inputs[*mask_input_]);
    TFLQ_ENSURE(present.size() == positions, "the attention mask has ", present.size(),
                " values for ", Counted(positions, "position"));
    TFLQ_ASSIGN_OR_RETURN(const std::vector<int64_t> next, NextTokens(sample, present));

    TokenSums sums;
    std::vector<double> log_p, log_q;
    for (size_t at = first; at < end; ++at) {
      if (present[at] == 0) continue;
      const std::span p = want.subspan((at - first) * vocabulary_, vocabulary_);
      const std::span q = got.subspan((at - first) * vocabulary_, vocabulary_);
      LogProbabilities(q, kind_, log_q);
      const bool is_reference = p.data() == q.data();
      if (!is_reference) LogProbabilities(p, kind_, log_p);
      double cross_entropy = 0;
      for (size_t t = 0; t < vocabulary_ && (!is_reference || next.empty()); ++t) {
        const double log_want = is_reference ? log_q[t] : log_p[t];
        const double probability = std::exp(log_want);
        cross_entropy -= probability * log_q[t];
        sums.divergence += probability * (log_want - log_q[t]);
      }
      sums.agreement.Add(TopClass(p) == TopClass(q));
      if (!next.empty() && next[at] < 0) continue;
      sums.loss += next.empty() ? cross_entropy : -log_q[next[at]];
      ++sums.scored;
    }
    return sums.Observed();
  }

  Observation Join(const Observation& earlier, const Observation& next) const override {
    return TokenSums(SumsOf(earlier)).Merge(SumsOf(next)).Observed();
  }

  absl::StatusOr<MetricResult> Summarize(const Observations& seen,
                                         Intervals intervals) const override {
    const PairedFigure figure = MeasureFigure({"perplexity", "perplexity", FigureScale::kLoss},
                                              seen, PoolPerplexity, intervals);
    TFLQ_ENSURE(!std::isnan(figure.reference), "no token is left to count among ", truth_);
    TokenSums total;
    for (const Observation& one : seen.candidate) total.Merge(SumsOf(one));
    const double divergence = total.divergence / static_cast<double>(total.agreement.total);
    const double agreement = total.agreement.Percent();
    MetricResult result = {
        .figures = {figure},
        .joint = {{"kl_divergence", divergence,
                   Cat("KL divergence ", Brief(divergence), " nats per token")},
                  {"token_agreement_percent", agreement,
                   Cat("the same best token at ", Percentage(agreement), " of the positions")}},
        .truth = truth_,
        .subject = subject_,
        .labelled = labels_.kind != LabelKind::kNone || token_input_,
        .samples = std::ssize(seen.reference)};
    if (figure.reference > static_cast<double>(vocabulary_)) {
      result.warnings.push_back(Cat("the reference's perplexity of ", Brief(figure.reference),
                                    " is worse than guessing among ", vocabulary_, " tokens; each ",
                                    "label must be the token that follows its position."));
    }
    return result;
  }

  Prediction Show(const MetricSample& sample) const override {
    const std::span<const float> scores = sample.outputs[output_].values;
    const size_t positions = scores.size() / vocabulary_;
    std::string line = "best tokens:";
    for (size_t at = 0; at < std::min(positions, kTokensShown); ++at) {
      line += Cat(" ", TopClass(scores.subspan(at * vocabulary_, vocabulary_)));
    }
    return {.lines = {positions > kTokensShown ? line + " ..." : line}};
  }

 private:
  // Both have one value for each position. Other such inputs are known by their usual names.
  void FindInputs(const MetricSetup& setup) {
    const int64_t positions = setup.output(output_).size() / static_cast<int64_t>(vocabulary_);
    for (size_t i = 0; i < setup.entry.inputs.size(); ++i) {
      const NamedTensor& input = setup.entry.inputs[i];
      const Tensor& tensor = setup.graph().tensors[input.tensor];
      const bool may_grow = std::ranges::count(tensor.shape_signature, -1) > 0 &&
                            tensor.shape.size() + 1 == setup.output(output_).shape.size();
      if (tensor.size() != positions || (positions == 1 && !may_grow) || HoldsReals(tensor))
        continue;
      if (NameHas(input, {"mask"})) {
        mask_input_ = i;
      } else if (!token_input_ && !NameHas(input, {"pos", "type", "segment"})) {
        token_input_ = i;
      }
    }
  }

  bool Counts(int64_t label) const { return label >= 0 && label != options_.ignored_class; }

  // For each position its next token, or -1 where it has none that counts. Empty if none is known.
  absl::StatusOr<std::vector<int64_t>> NextTokens(const MetricSample& sample,
                                                  std::span<const float> present) const {
    std::vector<int64_t> next;
    if (labels_.kind != LabelKind::kNone) {
      TFLQ_ASSIGN_OR_RETURN(const Annotation tokens, labels_.read(sample.index));
      next.assign(tokens.values.begin(), tokens.values.end());
    } else if (token_input_) {
      for (const float token : RealValues(sample.inputs[*token_input_]))
        next.push_back(std::llround(token));
    } else {
      return next;
    }
    TFLQ_ENSURE(next.size() == present.size(), "it has ", Counted(next.size(), "next token"),
                ", but ", subject_, " has ", Counted(present.size(), "position"));
    if (labels_.kind == LabelKind::kNone || labels_are_tokens_) {
      const Shape& shape = sample.inputs[*token_input_].shape;
      const size_t length = shape.empty() ? 1 : shape.back();
      for (size_t at = 1; at <= next.size(); ++at)
        next[at - 1] = at % length != 0 && present[at] != 0 ? next[at] : -1;
    }
    for (int64_t& token : next) {
      token = Counts(token) ? token + options_.label_offset : -1;
      TFLQ_ENSURE(token < static_cast<int64_t>(vocabulary_), "it has the token ", token, ", but ",
                  subject_, " has the tokens 0 to ", vocabulary_ - 1,
                  "; if that is padding, give " TFLQ_OPTION(ignore_class));
    }
    return next;
  }

  size_t output_;
  size_t vocabulary_;
  ScoreKind kind_;
  Labels labels_;
  MetricOptions options_;
  std::string subject_;
  std::string truth_;
  std::optional<size_t> token_input_;
  std::optional<size_t> mask_input_;
  bool labels_are_tokens_ = false;
};

// Beside the logits there may be caches, whose last axis is shorter than a vocabulary.
absl::StatusOr<MetricPtr> MakePerplexity(const MetricSetup& setup) {
  TFLQ_ASSIGN_OR_RETURN(const std::vector<size_t> outputs, setup.EligibleOutputs());
  const auto row = [&](size_t i) {
    const Tensor& tensor = setup.output(i);
    return HoldsReals(tensor) && !tensor.shape.empty() ? tensor.shape.back() : 0;
  };
  const auto logits = std::ranges::max_element(outputs, {}, row);
  if (logits != outputs.end() && row(*logits) > 1) {
    const auto metric = std::make_shared<Perplexity>(setup, *logits);
    TFLQ_RETURN_IF_ERROR(metric->FindWhetherLabelsAreTheTokens(*setup.samples));
    return metric;
  }
  return Misuse(TFLQ_OPTION(metric) " perplexity needs an output whose last axis has a score for ",
                "each token of the vocabulary");
}

}  // namespace

const MetricDef kPerplexityMetric = {"perplexity", LabelKind::kTokens, MakePerplexity};

}  // namespace tflq
