#ifndef TFLQ_SCHEMA_LINKED_MODEL_H_
#define TFLQ_SCHEMA_LINKED_MODEL_H_

#include <map>
#include <string>
#include <vector>

#include "base/limits.h"
#include "graph/model.h"
#include "schema/engine_settings.h"
#include "schema/litertlm.h"

// A language model may be spread over several models of a .litertlm: the main one, embedders that
// feed it, and "aux", which makes its masks and updates its caches. tflq links them into one Model,
// so that they are run, fitted and verified together, a table that two of them hold is rounded
// alike, and a cache has one scale. The signatures of these helpers get keys such as
// "embedder/decode_embedder".

namespace tflq {

// The places of the sections that are linked. The main model comes first: the one for prefill and
// decode, or else the largest.
absl::StatusOr<std::vector<size_t>> LinkedSections(const std::vector<Section>& sections);

absl::StatusOr<Model> ReadLinkedModel(const Bytes& container, const Limits& limits);

bool IsLinked(const Model& model);
// "embedder" for a helper's signature. Empty for the main model's, and if the model is not linked.
std::string_view HelperRole(const Model& model, std::string_view key);
// Empty unless the model is linked, and its container has them.
absl::StatusOr<ExecutorSettings> ExecutorSettingsOf(const Model& model);

// The models that were linked, by the roles that HelperRole gives. One that is not linked comes
// back as it is.
std::map<std::string, Model> Unlink(const Model& model);

}  // namespace tflq

#endif  // TFLQ_SCHEMA_LINKED_MODEL_H_
