#include "converter/fitting/capture.h"

#include <map>

namespace tflq {
namespace {

// Of one tensor in one sample, so that a long loop leaves room for other samples.
constexpr size_t kMostVisits = 64;

class Recorder : public Observer {
 public:
  void OnTensor(int32_t subgraph, int32_t tensor, const TensorView& view) override {
    const auto found = visits.find({subgraph, tensor});
    if (found == visits.end() || found->second.size() == kMostVisits || view.bytes() > *room)
      return;
    *room -= view.bytes();
    found->second.push_back(&copies->emplace_back(view).view);
  }

  std::map<TensorId, std::vector<const TensorView*>> visits;
  std::deque<Capture::Copy>* copies = nullptr;
  int64_t* room = nullptr;
};

}  // namespace

absl::Status RunAndCapture(const Model& exact, const Model& actual, std::span<const Tap> taps,
                           std::span<const Feed> feeds, const RunSettings& settings,
                           Capture& capture) {
  for (const Model* model : {&exact, &actual}) {
    TFLQ_ASSIGN_OR_RETURN(capture.programs.emplace_back(),
                          Program::Create(*model, settings.runtime));
  }
  capture.pairs.resize(taps.size());
  int64_t room = settings.job.memory_budget / 2;
  // What fits the budget must not depend on which thread comes first.
  RunSettings in_order = settings;
  in_order.job.threads = 1;
  return ForEachSample(capture.programs, feeds, in_order, "", [&](const SampleStep& step) {
    std::array<Recorder, 2> recorders;
    for (size_t p = 0; p < recorders.size(); ++p) {
      for (const Tap& tap : taps) recorders[p].visits[p == 0 ? tap.exact : tap.actual] = {};
      recorders[p].copies = &capture.copies;
      recorders[p].room = &room;
      step.sessions[p]->SetObserver(&recorders[p]);
      TFLQ_RETURN_IF_ERROR(step.Run(p));
    }
    for (size_t t = 0; t < taps.size(); ++t) {
      const auto& wanted = recorders[0].visits[taps[t].exact];
      const auto& got = recorders[1].visits[taps[t].actual];
      // Where the two took different branches, the visits do not correspond.
      for (size_t i = 0; wanted.size() == got.size() && i < got.size(); ++i)
        capture.pairs[t].push_back({wanted[i], got[i]});
    }
    return absl::OkStatus();
  });
}

}  // namespace tflq
