#include "verification/logit_windows.h"

#include <deque>

#include "runtime/decoding/sequence_run.h"

namespace tflq {

absl::Status ForEachLogitWindow(const SampleStep& step, const WindowVisitor& visit) {
  std::array<Decoder, 2> decoders;
  std::deque<SequenceRun> runs;
  for (size_t side = 0; side < decoders.size(); ++side) {
    Session& session = *step.sessions[side];
    const Program& program = session.program();
    TFLQ_ASSIGN_OR_RETURN(decoders[side], FindDecoder(program.model()));
    runs.emplace_back(program.model(), decoders[side], step.sample, program.options(),
                      session.host());
  }
  const int32_t vocabulary = decoders[0].vocabulary;
  const Tensor& logits = step.sessions[0]
                             ->program()
                             .model()
                             .subgraphs[step.entries[0].subgraph]
                             .tensors[step.entries[0].outputs[0].tensor];
  // The two may cut their windows at different positions, if they have different prefills.
  std::array<std::vector<float>, 2> held;
  for (RowWindow rows = {0, step.sample.back().As<int32_t>().size()};;) {
    for (size_t side = 0; side < held.size(); ++side) {
      if (held[side].empty()) TFLQ_RETURN_IF_ERROR(runs[side].Next(held[side]));
    }
    const auto count = static_cast<int32_t>(std::min(held[0].size(), held[1].size()) / vocabulary);
    if (count == 0) return absl::OkStatus();
    const TensorView want = {&logits, logits.type, {1, count, vocabulary}, held[0].data()};
    const TensorView got = {&logits, logits.type, want.shape, held[1].data()};
    TFLQ_RETURN_IF_ERROR(visit({&want, 1}, {&got, 1}, rows));
    for (std::vector<float>& values : held)
      values.erase(values.begin(), values.begin() + want.size());
    rows.first += count;
  }
}

}  // namespace tflq
