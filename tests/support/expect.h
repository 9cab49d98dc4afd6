#ifndef TFLQ_TESTS_SUPPORT_EXPECT_H_
#define TFLQ_TESTS_SUPPORT_EXPECT_H_

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/status.h"

namespace tflq::testing {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value of a result; a failed one ends the test with its message.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

inline ::testing::AssertionResult Contains(std::string_view text, std::string_view words) {
  if (text.find(words) != std::string_view::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << words << '"';
}

// EXPECT_TRUE(FailsWith(result, "words of the message"))
template <typename Result>
::testing::AssertionResult FailsWith(const Result& result, std::string_view words) {
  if (StatusOf(result).ok()) return ::testing::AssertionFailure() << "it succeeded";
  return Contains(std::string(StatusOf(result).message()), words);
}

}  // namespace tflq::testing

#endif  // TFLQ_TESTS_SUPPORT_EXPECT_H_
