#ifndef TFLQ_RUNTIME_DECODING_SEQUENCE_RUN_H_
#define TFLQ_RUNTIME_DECODING_SEQUENCE_RUN_H_

#include "runtime/decoding/scan.h"

namespace tflq {

// Gives a decoder's logits on one known sequence, a window of positions at a time.
//
// All of them come from decode. Up to the middle it reads the states that it wrote itself. There
// it takes over those that prefill gives for the same tokens, as the first step after a prompt
// does. Recurrent state and rings are handed over only after whole calls of prefill, since no mask
// hides a call's filling from them. For an observer, every call of the decoder is run.
class SequenceRun {
 public:
  // The sample is one for the entry of AddSequenceEntry. All arguments must outlive the run.
  SequenceRun(const Model& model, const Decoder& decoder, std::span<const Array> sample,
              const RuntimeOptions& runtime, Host& host)
      : model_(model), decoder_(decoder), sample_(sample), runtime_(runtime), host_(host) {}

  // Gives the rows of the next positions. There are none after the last.
  absl::Status Next(std::vector<float>& logits);

 private:
  absl::Status Start();
  absl::StatusOr<Scan> MakeScan(const DecoderCall& call, int64_t calls, bool gives_logits) const;
  absl::Status Call(Scan& scan, int64_t first, int64_t count, bool is_last) const;
  absl::Status Prefill();

  const Model& model_;
  const Decoder& decoder_;
  std::span<const Array> sample_;
  const RuntimeOptions& runtime_;
  Host& host_;
  std::span<const int32_t> tokens_;
  std::optional<Scan> decode_;
  int64_t position_ = 0;
  // The position at which prefill's states take over, or 0.
  int64_t handover_ = 0;
  const DecoderCall* prefill_ = nullptr;
};

}  // namespace tflq

#endif  // TFLQ_RUNTIME_DECODING_SEQUENCE_RUN_H_
