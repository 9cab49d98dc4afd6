#ifndef TFLQ_CONVERTER_TRANSFORMS_CHANNEL_CLASSES_H_
#define TFLQ_CONVERTER_TRANSFORMS_CHANNEL_CLASSES_H_

#include <set>
#include <vector>

#include "base/disjoint_sets.h"
#include "calibration/statistics.h"
#include "converter/core/choice.h"
#include "runtime/kernel.h"

namespace tflq {

// Sorts the channels (last-axis indices) of a subgraph's tensors into classes. Multiplying all
// channels of a class by one positive factor changes no result, if the weights that write them are
// multiplied too and those that read them are divided.
struct ChannelClasses {
  // For each tensor, the member that is its channel 0, or -1 if it has no channels.
  std::vector<int32_t> first;
  DisjointSets sets;
  // The class of channels that must stay as they are.
  static constexpr int32_t kFixed = 0;

  // Nodes whose weights take up the factors of their input and output.
  std::vector<int32_t> layers;
  // Constants that are added to a class or compared with it, and so are scaled along.
  struct Follower {
    int32_t node = 0;
    int32_t operand = 0;
  };
  std::vector<Follower> followers;
  // Tensors that an activation clamps from above, and where. Scaling is exact only below that.
  std::vector<std::pair<int32_t, float>> ceilings;

  int32_t ClassOf(int32_t tensor, int64_t channel) {
    return first[tensor] < 0 ? kFixed : sets.Find(first[tensor] + static_cast<int32_t>(channel));
  }
};

// For each subgraph.
std::vector<ChannelClasses> FindChannelClasses(const Model& model, const Statistics& statistics,
                                               const Choices& choices,
                                               const RuntimeOptions& runtime);

// Before calibration: the tensors that may turn out to have a channel which is not fixed.
std::set<TensorId> RescalableTensors(const Model& model, const Choices& choices,
                                     const RuntimeOptions& runtime);

}  // namespace tflq

#endif  // TFLQ_CONVERTER_TRANSFORMS_CHANNEL_CLASSES_H_
