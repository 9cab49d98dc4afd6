#ifndef TFLQ_CONVERTER_RECIPE_JSON_FIELDS_H_
#define TFLQ_CONVERTER_RECIPE_JSON_FIELDS_H_

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"

namespace tflq {

using Json = nlohmann::json;

// Reads a JSON object strictly. A getter that fails gives a harmless value, and Finish reports the
// first failure, or else a key that nobody asked for.
class JsonFields {
 public:
  explicit JsonFields(const Json& object);

  // Null for a key that is absent or null.
  const Json* Find(const std::string& key);
  void Require(std::initializer_list<const char*> keys);

  bool Bool(const std::string& key, bool absent);
  // A whole number from 0 to 2^31 - 1.
  int32_t Count(const std::string& key, int32_t absent);
  std::string Text(const std::string& key, std::string_view absent = "");
  // The index of the key's text in `names`.
  size_t OneOf(const std::string& key, std::span<const std::string_view> names, size_t absent = 0);
  std::span<const Json> List(const std::string& key);

  absl::Status Finish() const;

 private:
  const Json* Typed(const std::string& key, Json::value_t type, std::string_view what);

  const Json& object_;
  std::set<std::string> asked_;
  absl::Status status_;
};

}  // namespace tflq

#endif  // TFLQ_CONVERTER_RECIPE_JSON_FIELDS_H_
