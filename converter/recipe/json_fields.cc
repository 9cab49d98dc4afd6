#include "converter/recipe/json_fields.h"

#include <limits>

namespace tflq {

JsonFields::JsonFields(const Json& object) : object_(object) {
  if (!object.is_object()) status_ = Misuse("expected a JSON object, not ", object.type_name());
}

const Json* JsonFields::Find(const std::string& key) {
  asked_.insert(key);
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

void JsonFields::Require(std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (Find(key) == nullptr) status_.Update(Misuse("the key '", key, "' is missing"));
  }
}

const Json* JsonFields::Typed(const std::string& key, Json::value_t type, std::string_view what) {
  const Json* value = Find(key);
  if (value == nullptr || value->type() == type) return value;
  status_.Update(Misuse("'", key, "' must be ", what));
  return nullptr;
}

bool JsonFields::Bool(const std::string& key, bool absent) {
  const Json* value = Typed(key, Json::value_t::boolean, "true or false");
  return value != nullptr ? value->get<bool>() : absent;
}

int32_t JsonFields::Count(const std::string& key, int32_t absent) {
  const Json* value = Typed(key, Json::value_t::number_unsigned, "a whole number, 0 or more");
  if (value == nullptr) return absent;
  if (value->get<uint64_t>() <= std::numeric_limits<int32_t>::max()) return value->get<int32_t>();
  status_.Update(Misuse("'", key, "' is too large"));
  return absent;
}

std::string JsonFields::Text(const std::string& key, std::string_view absent) {
  const Json* value = Typed(key, Json::value_t::string, "a string");
  return value != nullptr ? value->get<std::string>() : std::string(absent);
}

size_t JsonFields::OneOf(const std::string& key, std::span<const std::string_view> names,
                         size_t absent) {
  const std::string text = Text(key, names[absent]);
  std::string known;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == text) return i;
    known += Cat(i > 0 ? ", " : "", names[i]);
  }
  status_.Update(Misuse("'", key, "' is '", text, "', which tflq does not have; it has ", known));
  return absent;
}

std::span<const Json> JsonFields::List(const std::string& key) {
  const Json* value = Typed(key, Json::value_t::array, "a list");
  if (value == nullptr) return {};
  return value->get_ref<const Json::array_t&>();
}

absl::Status JsonFields::Finish() const {
  TFLQ_RETURN_IF_ERROR(status_);
  for (auto field = object_.begin(); field != object_.end(); ++field) {
    if (!asked_.contains(field.key())) return Misuse("unknown key '", field.key(), "'");
  }
  return absl::OkStatus();
}

}  // namespace tflq
