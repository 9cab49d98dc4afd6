#ifndef TFLQ_API_OPTION_VALUES_H_
#define TFLQ_API_OPTION_VALUES_H_

#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "absl/strings/numbers.h"
#include "api/option_table.h"
#include "base/status.h"

// How the text of an option becomes the value of its field, and the bindings that the rows of
// api/option_table.cc are written with.

namespace tflq::api {

absl::StatusOr<int> ParseWord(const std::string& text, std::span<const Word> words);
absl::StatusOr<int64_t> ParseSize(const std::string& text);

absl::Status Parse(const std::string& text, bool& value);
absl::Status Parse(const std::string& text, std::string& value);
absl::Status Parse(const std::string& path, Data& data);
// Reads the file.
absl::Status Parse(const std::string& path, Blob& blob);
// NAME=SCALE,ZERO_POINT, where the name may hold either separator.
absl::Status Parse(const std::string& text, Pin& pin);
// OUTPUT=INPUT
absl::Status Parse(const std::string& text, State& state);
// With commas between them. They replace the earlier values.
absl::Status Parse(const std::string& text, std::vector<float>& values);
absl::Status Parse(const std::string& text, std::vector<int32_t>& values);

template <typename T>
requires std::is_arithmetic_v<T> absl::Status Parse(const std::string& text, T& value) {
  if constexpr (std::is_integral_v<T>) {
    T number = 0;
    if (!absl::SimpleAtoi(text, &number)) return Misuse("'", text, "' is no whole number in range");
    value = number;
  } else {
    double number = 0;
    if (!absl::SimpleAtod(text, &number) || !(std::abs(number) <= std::numeric_limits<T>::max())) {
      return Misuse("'", text, "' is not a finite number");
    }
    value = static_cast<T>(number);
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status Parse(const std::string& text, std::optional<T>& value) {
  T parsed{};
  TFLQ_RETURN_IF_ERROR(Parse(text, parsed));
  value = std::move(parsed);
  return absl::OkStatus();
}

template <typename T>
absl::Status Parse(const std::string& text, std::vector<T>& values) {
  T parsed{};
  TFLQ_RETURN_IF_ERROR(Parse(text, parsed));
  values.push_back(std::move(parsed));
  return absl::OkStatus();
}

absl::Status SetRecipe(Options& options, const std::string& path);
absl::Status SetShard(Options& options, const std::string& text);
absl::Status SetLimit(Options& options, const std::string& text);
absl::Status AddDocument(Options& options, const std::string& name);

// The type of one value of a field: T, where the field is a T, an optional T or a list of them.
template <typename T>
T OneValue(T Options::*);
template <typename T>
T OneValue(std::optional<T> Options::*);
template <typename T>
T OneValue(std::vector<T> Options::*);

template <typename T>
constexpr ValueKind KindOf() {
  if (std::is_same_v<T, bool>) return ValueKind::kBoolean;
  if (std::is_integral_v<T>) return ValueKind::kInteger;
  return std::is_floating_point_v<T> ? ValueKind::kNumber : ValueKind::kText;
}

// A field that is parsed as its type suggests.
template <auto field>
constexpr Binding Field(ValueKind kind = KindOf<decltype(OneValue(field))>()) {
  return {kind,
          [](Options& options, const std::string& text) { return Parse(text, options.*field); }};
}

// An enumeration.
template <auto field, const auto& words>
constexpr Binding OneOf() {
  const auto set = [](Options& options, const std::string& text) -> absl::Status {
    TFLQ_ASSIGN_OR_RETURN(const int value, ParseWord(text, words));
    options.*field = static_cast<decltype(OneValue(field))>(value);
    return absl::OkStatus();
  };
  return {ValueKind::kWord, set, words};
}

template <auto field>
constexpr Binding ByteSizeField() {
  return {ValueKind::kSize, [](Options& options, const std::string& text) -> absl::Status {
            TFLQ_ASSIGN_OR_RETURN(options.*field, ParseSize(text));
            return absl::OkStatus();
          }};
}

// A --no-... switch for a field that is true by default.
template <auto field>
constexpr Binding TurnsOff() {
  return {ValueKind::kBoolean, [](Options& options, const std::string& text) -> absl::Status {
            bool off = false;
            TFLQ_RETURN_IF_ERROR(Parse(text, off));
            options.*field = !off;
            return absl::OkStatus();
          }};
}

constexpr Binding Writes(Document document) {
  return {.kind = ValueKind::kOutputPath, .document = document};
}

constexpr Binding CommandLineOnly(ValueKind kind) { return {kind}; }

}  // namespace tflq::api

#endif  // TFLQ_API_OPTION_VALUES_H_
