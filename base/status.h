#ifndef TFLQ_BASE_STATUS_H_
#define TFLQ_BASE_STATUS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/option_mention.h"

// Status codes and what they mean to a user:
//   kInvalidArgument     a model, sample or other input is malformed
//   kUnimplemented       valid input that tflq or the target cannot handle
//   kResourceExhausted   a limit in base/limits.h was passed
//   kFailedPrecondition  wrong usage: options that are missing, unknown or in conflict
//   kCancelled           the progress callback asked to stop
// File errors keep the code of their errno, except that none is kFailedPrecondition.

namespace tflq {

// Older Abseil has a string_view of its own, which StrCat insists on.
inline absl::string_view Piece(std::string_view text) { return {text.data(), text.size()}; }
inline const std::string& Piece(const std::string& text) { return text; }
inline const char* Piece(const char* text) { return text; }
template <typename T>
requires std::is_arithmetic_v<T>
auto Piece(T number) { return +number; }

template <typename... Args>
std::string Cat(const Args&... args) {
  return absl::StrCat(Piece(args)...);
}

template <typename... Args>
[[gnu::cold]] absl::Status Invalid(const Args&... args) {
  return absl::InvalidArgumentError(Cat(args...));
}
template <typename... Args>
[[gnu::cold]] absl::Status Unsupported(const Args&... args) {
  return absl::UnimplementedError(Cat(args...));
}
template <typename... Args>
[[gnu::cold]] absl::Status OverLimit(const Args&... args) {
  return absl::ResourceExhaustedError(Cat(args...));
}
template <typename... Args>
[[gnu::cold]] absl::Status Misuse(const Args&... args) {
  return absl::FailedPreconditionError(Cat(args...));
}

// Puts "context: " before the message of a failed status.
absl::Status Annotate(const absl::Status& status, std::string_view context);

}  // namespace tflq

#define TFLQ_RETURN_IF_ERROR(expression)                                                \
  do {                                                                                  \
    if (absl::Status tflq_status = (expression); !tflq_status.ok()) return tflq_status; \
  } while (false)

// Returns Invalid(message...) unless the condition holds.
#define TFLQ_ENSURE(condition, ...)                        \
  do {                                                     \
    if (!(condition)) return ::tflq::Invalid(__VA_ARGS__); \
  } while (false)

#define TFLQ_JOIN_INNER(a, b) a##b
#define TFLQ_JOIN(a, b) TFLQ_JOIN_INNER(a, b)
#define TFLQ_ASSIGN_OR_RETURN_INNER(result, target, expression) \
  auto result = (expression);                                   \
  if (!result.ok()) return std::move(result).status();          \
  target = *std::move(result)
#define TFLQ_ASSIGN_OR_RETURN(target, expression) \
  TFLQ_ASSIGN_OR_RETURN_INNER(TFLQ_JOIN(tflq_result_, __COUNTER__), target, expression)

#endif  // TFLQ_BASE_STATUS_H_
