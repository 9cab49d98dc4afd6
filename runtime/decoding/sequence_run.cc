#include "runtime/decoding/sequence_run.h"

#include <algorithm>

#include "runtime/session.h"

namespace tflq {
namespace {

// Enough rows that reading a layer's weights takes less time than multiplying by them.
constexpr int64_t kWindow = 64;

int64_t CallsFor(const DecoderCall& call, int64_t tokens) {
  return std::min<int64_t>((tokens + call.length - 1) / call.length, call.capacity / call.length);
}

}  // namespace

absl::StatusOr<Scan> SequenceRun::MakeScan(const DecoderCall& call, int64_t calls,
                                           bool gives_logits) const {
  const bool traces = runtime_.most_decode_steps != INT64_MAX;
  return Scan::Create(model_, call,
                      {.positions = traces ? call.capacity : calls * call.length,
                       .gives_logits = gives_logits,
                       .runtime = runtime_,
                       .host = &host_});
}

absl::Status SequenceRun::Call(Scan& scan, int64_t first, int64_t count, bool is_last) const {
  const Scan::Part part = {tokens_, first * scan.call().length, count, sample_};
  TFLQ_RETURN_IF_ERROR(scan.Begin({&part, 1}, is_last));
  return scan.Finish();
}

absl::Status SequenceRun::Start() {
  TFLQ_ASSIGN_OR_RETURN(tokens_, UnpaddedTokens(decoder_, sample_.back().As<int32_t>()));
  tokens_ = tokens_.first(std::min(std::ssize(tokens_), runtime_.most_decode_steps));
  const int64_t count = std::ssize(tokens_);
  const bool hides_filling = std::ranges::all_of(
      decoder_.decode.states, [](const DecoderState& state) { return state.axis && !state.local; });
  // The shortest that reaches the middle in one call, or else the longest that can be used.
  for (const DecoderCall& prefill : decoder_.prefills) {
    const int64_t whole = CallsFor(prefill, count / 2) * prefill.length;
    if (!hides_filling && whole >= count) break;
    prefill_ = &prefill;
    handover_ = hides_filling ? std::min(whole, count / 2) : whole;
    if (prefill.length >= count / 2) break;
  }
  for (const DecoderCall* call : decoder_.Calls()) {
    if (host_.observer() == nullptr || call == &decoder_.decode ||
        (call == prefill_ && handover_ > 0))
      continue;
    const int64_t calls = CallsFor(*call, count),
                  together = std::max<int64_t>(kWindow / call->length, 1);
    TFLQ_ASSIGN_OR_RETURN(Scan scan, MakeScan(*call, calls, /*gives_logits=*/false));
    for (int64_t first = 0; first < calls; first += together)
      TFLQ_RETURN_IF_ERROR(
          Call(scan, first, std::min(together, calls - first), first + together >= calls));
  }
  TFLQ_ASSIGN_OR_RETURN(Scan decode,
                        MakeScan(decoder_.decode, CallsFor(decoder_.decode, count), true));
  decode_.emplace(std::move(decode));
  return absl::OkStatus();
}

absl::Status SequenceRun::Prefill() {
  const int64_t calls = CallsFor(*prefill_, handover_);
  const int64_t all =
      host_.observer() != nullptr ? CallsFor(*prefill_, std::ssize(tokens_)) : calls;
  TFLQ_ASSIGN_OR_RETURN(Scan scan, MakeScan(*prefill_, all, /*gives_logits=*/false));
  for (int64_t call = 0; call < all; ++call) {
    TFLQ_RETURN_IF_ERROR(Call(scan, call, 1, /*is_last=*/call >= calls && call + 1 == all));
    if (call + 1 == calls) decode_->CopyStates(scan);
  }
  return absl::OkStatus();
}

absl::Status SequenceRun::Next(std::vector<float>& logits) {
  if (!decode_) TFLQ_RETURN_IF_ERROR(Start());
  const int64_t count = std::ssize(tokens_), length = decoder_.decode.length;
  logits.clear();
  if (position_ >= count) return absl::OkStatus();
  if (position_ == handover_ && position_ > 0) TFLQ_RETURN_IF_ERROR(Prefill());
  const int64_t end =
      length > 1 ? count : std::min(position_ + kWindow, position_ < handover_ ? handover_ : count);
  TFLQ_RETURN_IF_ERROR(
      Call(*decode_, position_, (end - position_ + length - 1) / length, end == count));
  ToReal(decode_->Logits()[0], logits);
  TFLQ_ENSURE(std::ssize(logits) == std::max(end - position_, length) * decoder_.vocabulary,
              "decoding gave ", logits.size(), " logits");
  logits.resize((end - position_) * decoder_.vocabulary);
  position_ = end;
  return absl::OkStatus();
}

}  // namespace tflq
