#include "runtime/decoding/generate.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "runtime/decoding/scan.h"
#include "runtime/session.h"

namespace tflq {
namespace {

// By the inverse of the cumulative distribution, at a point that the three numbers determine.
absl::StatusOr<int32_t> DrawToken(std::span<float> logits, uint64_t seed, int64_t sequence,
                                  int64_t position) {
  const float top = std::ranges::max(logits);
  double total = 0;
  for (float& logit : logits) total += logit = std::exp(logit - top);
  TFLQ_ENSURE(std::isfinite(total), "the model gives logits that are not finite");
  std::seed_seq seeds = {seed, seed >> 32, static_cast<uint64_t>(sequence),
                         static_cast<uint64_t>(position)};
  double left = total * std::ldexp(static_cast<double>(std::mt19937_64(seeds)() >> 11), -53);
  int32_t token = 0;
  while (token + 1 < std::ssize(logits) && (left -= logits[token]) >= 0) ++token;
  return token;
}

class Generator {
 public:
  Generator(const Decoder& decoder, const Generation& generation, int64_t limit, const Job& job)
      : decoder_(decoder), generation_(generation), limit_(limit), job_(job) {}

  // Extends the sequences, of which the first has this number.
  absl::Status Run(Scan scan, int64_t first, std::span<std::vector<int32_t>> sequences) const {
    std::vector<std::vector<Array>> raw(sequences.size());
    std::vector<Scan::Part> parts(sequences.size());
    // A decoder without state takes the whole sequence again for each token.
    const bool rereads = decoder_.decode.states.empty();
    for (int64_t s = 0; s < std::ssize(sequences); ++s) {
      if (decoder_.encoder) TFLQ_RETURN_IF_ERROR(generation_.read_raw(first + s, raw[s]));
      parts[s] = {sequences[s], 0, std::ssize(sequences[s]) < limit_, raw[s]};
    }
    for (int64_t step = 0; std::ranges::any_of(parts, &Scan::Part::calls); ++step) {
      const int64_t total = std::ssize(generation_.prompts) * limit_;
      TFLQ_RETURN_IF_ERROR(
          job_.Report(generation_.stage, first * limit_ + step * std::ssize(parts), total));
      TFLQ_RETURN_IF_ERROR(scan.Begin(parts, /*is_last=*/false));
      TFLQ_RETURN_IF_ERROR(scan.Finish());
      const std::vector<TensorView> logits = scan.Logits();
      const auto extend = [&](int, int64_t s) -> absl::Status {
        Scan::Part& part = parts[s];
        std::vector<int32_t>& tokens = sequences[s];
        if (part.calls == 0 || (!rereads && ++part.start < std::ssize(tokens)))
          return absl::OkStatus();
        TFLQ_ASSIGN_OR_RETURN(
            const int32_t token,
            Choose(logits[s], rereads ? std::ssize(tokens) - 1 : 0, first + s, std::ssize(tokens)));
        if (token != generation_.stop_token) tokens.push_back(token);
        part.tokens = tokens;
        part.calls = token != generation_.stop_token && std::ssize(tokens) < limit_;
        return absl::OkStatus();
      };
      TFLQ_RETURN_IF_ERROR(ParallelFor(job_, "", std::ssize(parts), extend));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<int32_t> Choose(TensorView view, int64_t row, int64_t sequence,
                                 int64_t position) const {
    TFLQ_ENSURE(view.size() == int64_t{decoder_.decode.length} * decoder_.vocabulary,
                "decoding gave ", view.size(), " logits");
    view.shape = {decoder_.vocabulary};
    view.data = view.As<uint8_t>() + row * view.bytes();
    std::vector<float> logits;
    ToReal(view, logits);
    if (generation_.seed) return DrawToken(logits, *generation_.seed, sequence, position);
    return static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
  }

  const Decoder& decoder_;
  const Generation& generation_;
  int64_t limit_;
  const Job& job_;
};

}  // namespace

absl::StatusOr<std::vector<std::vector<int32_t>>> Generate(const Model& model,
                                                           const Decoder& decoder,
                                                           const Generation& generation,
                                                           const RuntimeOptions& runtime,
                                                           const Job& job) {
  const int64_t limit = std::min<int64_t>(generation.most_tokens, decoder.decode.capacity);
  TFLQ_ASSIGN_OR_RETURN(
      const Scan scan,
      Scan::Create(model, decoder.decode, {.positions = limit, .runtime = runtime, .job = job}));
  const CallGraph& call = scan.call();
  int64_t bytes = scan.schedule().bytes_per_call + scan.schedule().bytes_per_sequence +
                  call.BytesOf(call.logits);
  for (const CallGraph::State& state : call.states) bytes += call.BytesOf(state.output);
  // Nothing else of any size is in memory meanwhile.
  const int64_t count = std::ssize(generation.prompts);
  const int64_t groups = std::min(count, count * bytes / job.memory_budget + 1);
  std::vector<std::vector<int32_t>> sequences = generation.prompts;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = count * group / groups, end = count * (group + 1) / groups;
    TFLQ_RETURN_IF_ERROR(Generator(decoder, generation, limit, job)
                             .Run(scan, first, std::span(sequences).subspan(first, end - first)));
  }
  TFLQ_RETURN_IF_ERROR(job.Report(generation.stage, count * limit, count * limit));
  return sequences;
}

}  // namespace tflq
