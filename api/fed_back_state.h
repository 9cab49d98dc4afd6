#ifndef TFLQ_API_FED_BACK_STATE_H_
#define TFLQ_API_FED_BACK_STATE_H_

#include <functional>

#include "api/bridge.h"
#include "data/open.h"

namespace tflq::api {

// The options' states by the names that the model's entries use. Fails for a pair that is not in
// the model, or whose output does not fit its input.
absl::StatusOr<std::vector<FedBackState>> ResolveStates(const Model& model, const Options& options);

// Opens data that may or may not hold the entry's state inputs. Its samples have zeros for them,
// which a session takes in its first run only.
absl::StatusOr<DataSet> OpenWithZeroState(
    const Model& model, const Entry& entry, std::span<const FedBackState> states,
    const std::function<absl::StatusOr<DataSet>(const Entry&)>& open);

}  // namespace tflq::api

#endif  // TFLQ_API_FED_BACK_STATE_H_
