#include "graph/attributes.h"

namespace tflq {
namespace {

template <typename T>
T ValueOr(const Attributes::Value* value, T absent) {
  const T* held = std::get_if<T>(value);
  return held != nullptr ? *held : absent;
}

}  // namespace

const Attributes::Value* Attributes::Find(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (key == name) return &value;
  }
  return nullptr;
}

int64_t Attributes::Int(std::string_view name, int64_t absent) const {
  return ValueOr(Find(name), absent);
}

float Attributes::Float(std::string_view name, float absent) const {
  const Value* value = Find(name);
  if (const auto* whole = std::get_if<int64_t>(value)) return static_cast<float>(*whole);
  return static_cast<float>(ValueOr<double>(value, absent));
}

std::string Attributes::Text(std::string_view name) const {
  return ValueOr<std::string>(Find(name), {});
}

std::vector<int64_t> Attributes::Ints(std::string_view name) const {
  return ValueOr<std::vector<int64_t>>(Find(name), {});
}

std::vector<float> Attributes::Floats(std::string_view name) const {
  return ValueOr<std::vector<float>>(Find(name), {});
}

Attributes& Attributes::Set(std::string_view name, Value value) {
  for (auto& [key, held] : fields_) {
    if (key != name) continue;
    held = std::move(value);
    return *this;
  }
  fields_.emplace_back(name, std::move(value));
  return *this;
}

}  // namespace tflq
