#ifndef TFLQ_API_BRIDGE_H_
#define TFLQ_API_BRIDGE_H_

#include <exception>
#include <new>

#include "api/spelling.h"
#include "calibration/sample_loop.h"
#include "converter/core/options.h"
#include "graph/signature_repair.h"
#include "tflq/tflq.h"

// Between the public types and the internal ones. In this namespace a name that both have, such as
// Tensor, is the public one, and the other is spelled tflq::Tensor.

namespace tflq::api {

Status ToPublic(const absl::Status& status);
// For what a caller's callback returns.
absl::Status ToInternal(const Status& status);

// Turns whatever `call` throws into a status.
template <typename Call>
auto Caught(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return OverLimit("out of memory; lower --memory-budget or --threads");
  } catch (const std::exception& error) {
    return absl::InternalError(Cat("exception: ", error.what()));
  } catch (...) {
    return absl::InternalError("unknown exception");
  }
}

// Every public function runs its body through one of these, so no mention of an option gets
// out unspelled.
template <typename T, typename Call>
Result<T> PublicResult(const Call& call) {
  absl::StatusOr<T> result = Caught([&]() -> absl::StatusOr<T> { return call(); });
  if (!result.ok()) return ToPublic(result.status());
  if constexpr (std::is_same_v<T, Report>) SpellOptions(*result);
  return *std::move(result);
}
template <typename Call>
Status PublicStatus(const Call& call) {
  return ToPublic(Caught(call));
}

inline Bytes ToBytes(const Blob& blob) { return {blob.owner, blob.bytes}; }
Blob ToBlob(Bytes bytes, std::string name);
inline std::string NameOf(const Blob& blob) { return blob.name.empty() ? "the model" : blob.name; }
absl::StatusOr<Model> ReadBlob(const Blob& blob, const Limits& limits,
                               std::vector<SignatureRepair>* repairs = nullptr);

// Unset for a type that Tensor cannot hold.
std::optional<Type> ToPublic(DType type);
// Checks the type, the shape and the number of bytes.
absl::Status CheckTensor(const Tensor& tensor);

tflq::Target ToInternal(Target target);
absl::StatusOr<RunSettings> SettingsOf(const Options& options);

}  // namespace tflq::api

#endif  // TFLQ_API_BRIDGE_H_
