#ifndef TFLQ_API_C_HANDLES_H_
#define TFLQ_API_C_HANDLES_H_

#include <algorithm>
#include <cstring>
#include <new>

#include "tflq/c_api.h"
#include "tflq/tflq.h"

struct tflq_options {
  tflq::api::Options options;
  // The first setter that failed.
  tflq::api::Status failure;
};

namespace tflq::api::c {

static_assert(TFLQ_INTERNAL == static_cast<int>(Code::kInternal));

inline tflq_code CodeOf(const Status& status) { return static_cast<tflq_code>(status.code); }
inline Status Usage(std::string message) { return {Code::kUsage, std::move(message)}; }
inline std::string TextOf(const char* text) { return text == nullptr ? "" : text; }

// The C++ interface throws nothing, so an exception here means that this layer ran out of memory.
template <typename Call>
Status Guarded(const Call& call) {
  try {
    return call();
  } catch (const std::exception&) {
    return {Code::kOverLimit, "out of memory"};  // short enough to need no allocation
  }
}

// Copies a caller's struct, which may come from a later header. A struct that grows must pass the
// size that it first had as `least`.
template <typename Struct>
Status ReadStruct(const Struct* given, const char* name, Struct& copy,
                  size_t least = sizeof(Struct)) {
  if (given == nullptr) return Usage(TextOf(name) + " is null");
  if (given->struct_size < least) return Usage(TextOf(name) + " has too small a struct_size");
  const size_t known = std::min(given->struct_size, sizeof(Struct));
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + known, bytes + given->struct_size, [](char byte) { return byte != 0; })) {
    return Usage(TextOf(name) + " has fields that tflq " + Version() + " does not know");
  }
  copy = {};
  std::memcpy(&copy, given, known);
  return {};
}

}  // namespace tflq::api::c

#endif  // TFLQ_API_C_HANDLES_H_
